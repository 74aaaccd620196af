"""Weighted sums over all pairs of sites, held as arrays: a thousand sites have half a million pairs."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

_GROUPS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class Waves:
    wavevectors: np.ndarray
    """(C, 2)"""
    points: np.ndarray
    """(L, 2)"""
    displacements: np.ndarray
    """(G, 2), of each group of pairs."""

    @cached_property
    def at_sites(self) -> np.ndarray:
        """cos k·r and sin k·r (2, C, L)"""
        phases = self.wavevectors @ self.points.T
        return np.array([np.cos(phases), np.sin(phases)])

    def of_products(self, values: np.ndarray) -> np.ndarray:
        """Σ_{i<j} cos k·(r_i − r_j) x_i x_j (C, n), for values x (L, n)."""
        amplitudes = self.at_sites.astype(values.dtype) @ values
        return (np.square(amplitudes).sum(0) - np.square(values).sum(0)) / 2


@dataclass(frozen=True, eq=False)
class PairSums:
    """C sums of the values of P pairs. The pairs fall into G groups, and each group is one sum, or a term of each.

    The site numbered L stands for the identity, so that its pair with site i is that site alone.
    """

    pairs: np.ndarray
    """(P, 2), one group after another."""
    weights: np.ndarray
    """(P,)"""
    starts: np.ndarray
    """(G + 1,): where each group's pairs begin."""
    constant: float = 0
    waves: Waves | None = None
    """If each group adds to each sum, with cos k·d. All `weights` are then the same."""

    @classmethod
    def of_one_group(cls, pairs: np.ndarray, weights: np.ndarray, constant: float = 0) -> "PairSums":
        return cls(pairs, weights, np.array([0, len(pairs)]), constant)

    @property
    def groups(self) -> int:
        return len(self.starts) - 1

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(C,), from the pairs' values (P,)."""
        if self.waves is None:
            return self.constant + np.add.reduceat(self.weights * values, self.starts[:-1])
        matrix, waves = np.zeros([len(self.waves.points)] * 2), self.waves.at_sites
        matrix[*self.pairs.T] = self.weights * values
        return self.constant + (waves @ matrix * waves).sum((0, 2))

    def mixed(self, of_groups: Callable[[int, int], np.ndarray]) -> np.ndarray:
        """(C, …), from the sums (stop − first, …) that `of_groups` gives for a range of groups."""
        if self.waves is None:
            return of_groups(0, self.groups)
        total = np.zeros(())
        for first in range(0, self.groups, _GROUPS_AT_ONCE):
            stop = min(first + _GROUPS_AT_ONCE, self.groups)
            sums = of_groups(first, stop)
            phases = self.waves.wavevectors @ self.waves.displacements[first:stop].T
            total = total + np.cos(phases, dtype=np.float32) @ sums.astype(np.float32, copy=False)
        return total

    def independent_variance(self, variances: np.ndarray) -> np.ndarray:
        """Of each sum, at most, from independent errors of the pairs (P,)."""
        of_groups = np.add.reduceat(self.weights**2 * variances, self.starts[:-1])
        return of_groups if self.waves is None else of_groups.sum(keepdims=True)

    def by_site(self, values: np.ndarray, sites: int) -> np.ndarray:
        """(C, L): each sum over the pairs that hold each site. `values` (P, 2) may differ for a pair's two sites."""
        group = np.repeat(np.arange(self.groups), np.diff(self.starts))

        def of_groups(first: int, stop: int) -> np.ndarray:
            own = slice(self.starts[first], self.starts[stop])
            cells = (group[own, None] - first) * (sites + 1) + self.pairs[own]
            terms = self.weights[own, None] * values[own]
            return np.bincount(cells.ravel(), terms.ravel(), (stop - first) * (sites + 1)).reshape(-1, sites + 1)

        return self.mixed(of_groups)[:, :sites]
