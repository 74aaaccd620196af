"""Marginals and conditionals of the outcomes of a mixture of matrix product states, given any set of sites."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import logsumexp

from qdist.mps.state import Mps

Side = tuple[np.ndarray, np.ndarray]
"""A factor F (E, rank, bond) of the density matrix F†F on a bond, of norm 1, and the log of its scale (E,)."""


@dataclass(frozen=True)
class Mixture:
    """E states, each as in `Mps`, with their weights and their sites' effects. A token of K or more is unknown."""

    tensors: Sequence[np.ndarray]
    """For each site (E, left, physical, right)."""
    effects: np.ndarray
    """(E or 1, L, K, d, d)"""
    log_weights: np.ndarray

    @classmethod
    def even(cls, states: Sequence[Mps], effects: np.ndarray) -> "Mixture":
        stacked = []
        for tensors in zip(*(state.tensors for state in states), strict=True):
            shape = np.max([tensor.shape for tensor in tensors], 0)
            stacked.append(np.stack([np.pad(t, [(0, extra) for extra in shape - t.shape]) for t in tensors]))
        return cls(stacked, effects, np.full(len(states), -np.log(len(states))))

    @property
    def tokens(self) -> int:
        return self.effects.shape[2]

    def measured(self, site: int, token: int, member: int | slice = slice(None)) -> np.ndarray:
        """A site's tensors with √E applied to the physical leg, which then need not be larger than E's rank."""
        tensor = self.tensors[site][member]
        if token >= self.tokens:
            return tensor
        root = self._roots[member if len(self._roots) > 1 else 0, site, token][..., None, :, :]
        return (root @ tensor.reshape(*tensor.shape[:-2], root.shape[-1], -1)).reshape(
            *tensor.shape[:-2], -1, tensor.shape[-1]
        )

    def conditioned(self, member: int, record: np.ndarray) -> tuple[Mps, list[np.ndarray]]:
        """One state given the known tokens, with effects under which each of those sites repeats its token."""
        tensors = [self.measured(site, token, member) for site, token in enumerate(record)]
        effects, certain = self.effects[member % len(self.effects)], np.eye(self.tokens)[:, :, None, None]
        state = Mps.canonical(tensors) if (record < self.tokens).any() else Mps(tensors)
        return state, [certain[token] if token < self.tokens else effects[site] for site, token in enumerate(record)]

    @cached_property
    def _roots(self) -> np.ndarray:
        values, vectors = np.linalg.eigh(self.effects)
        roots = np.sqrt(values.clip(0))[..., None] * vectors.conj().mT
        roots = roots[..., (values > 1e-12).any((0, 1, 2)), :]
        return roots if roots.imag.any() else roots.real


class Evidence:
    """A record that is filled in, in any order. What lies to either side of a site is contracted once and kept."""

    def __init__(self, mixture: Mixture, record: np.ndarray) -> None:
        self.mixture, self.record = mixture, record.tolist()
        members, boundary = mixture.tensors[0].shape[:2]
        self._left: list[Side] = [(np.tile(np.eye(boundary), (members, 1, 1)), mixture.log_weights)]
        self._right: list[Side] = [(np.ones((members, 1, 1)), np.zeros(members))]

    def set(self, site: int, token: int) -> None:
        self.record[site] = token
        del self._left[site + 1 :], self._right[len(self.record) - site :]

    def member_log_probabilities(self) -> np.ndarray:
        """log p(member, the known tokens) (E,). The sites after the last known one are isometries, and drop out."""
        last = max((site for site, token in enumerate(self.record) if token < self.mixture.tokens), default=0)
        return self._side(self._left, last + 1, from_right=False)[1]

    def log_probabilities(self, sites: Sequence[int]) -> np.ndarray:
        """log p(these sites' tokens, and the known tokens elsewhere) (K, …, K)."""
        site, *others = sites
        if others:
            before, tables = self.record[site], []
            for token in range(self.mixture.tokens):
                self.set(site, token)
                tables.append(self.log_probabilities(others))
            self.set(site, before)
            return np.array(tables)
        left, left_log = self._side(self._left, site, from_right=False)
        right, right_log = self._side(self._right, len(self.record) - 1 - site, from_right=True)
        weights = [
            _squared_norms(_through(left, self.mixture.measured(site, token)) @ right.mT)
            for token in range(self.mixture.tokens)
        ]
        with np.errstate(divide="ignore"):
            return logsumexp(np.log(weights) + left_log + right_log, 1)

    def _side(self, known: list[Side], sites: int, *, from_right: bool) -> Side:
        while len(known) <= sites:
            site = len(self.record) - len(known) if from_right else len(known) - 1
            tensor, (factor, log) = self.mixture.measured(site, self.record[site]), known[-1]
            factor = _through(factor, tensor.swapaxes(1, 3) if from_right else tensor)
            if factor.shape[1] > factor.shape[2]:  # among known sites of rank one it stays a single vector
                factor = np.asarray(np.linalg.qr(factor, "r"))
            norms = _squared_norms(factor)
            with np.errstate(divide="ignore"):
                known.append((factor / np.sqrt(np.maximum(norms, 1e-300))[:, None, None], log + np.log(norms)))
        return known[sites]


def _through(factor: np.ndarray, tensor: np.ndarray) -> np.ndarray:
    members, left, _, right = tensor.shape
    return (factor @ tensor.reshape(members, left, -1)).reshape(members, -1, right)


def _squared_norms(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("eij,eij->e", matrices, matrices.conj()).real
