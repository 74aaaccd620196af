"""State vectors under a Hamiltonian, with their derivatives: backwards for a gradient, forwards for the information."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from qdist.evolution.exact import chebyshev_weights
from qdist.models.records.dynamics.system import JUMPS, System
from qdist.schema.pauli import PauliString, X, Y

_OF_A_STATE, _OF_A_TANGENT = 1e-7, 1e-3
"""The terms that a series may leave out."""
_NUDGE = 1e-6
TURN = 0.8
"""Radians that a qubit turns from one node to the next, where something small is integrated over time."""


class SignedFlips:
    """Pauli strings as what they do to amplitudes: (Pψ)[x] = phase[x] ψ[x ^ flip]."""

    def __init__(self, strings: tuple[PauliString, ...], sites: int) -> None:
        def bits(keeps: Any) -> np.ndarray:
            return np.array([sum(1 << sites - 1 - i for i, axis in string if keeps(axis)) for string in strings])

        flips, signs = bits(lambda axis: axis in (X, Y)), bits(lambda axis: axis != X)
        outcomes, (masks, self.groups) = np.arange(2**sites), np.unique(flips, return_inverse=True)
        self.partners = (outcomes ^ masks[:, None]).astype(np.int32)
        """(G, 2^L), for each group of strings that flip the same sites."""
        turns = np.bitwise_count(flips & signs)[:, None] + 2 * np.bitwise_count(outcomes & signs[:, None])
        self.phases = np.array([1, -1j, -1, 1j], np.complex64)[turns % 4]

    def images(self, vector: np.ndarray) -> np.ndarray:
        """(K, 2^L)"""
        return self.phases * vector[self.partners][self.groups]

    def hamiltonian(self, coefficients: np.ndarray) -> csr_array:
        by_group = csr_array((coefficients.astype(np.float32), (self.groups, np.arange(len(self.groups)))))
        entries = by_group @ self.phases
        used, size = np.flatnonzero(entries.any(1)), entries.shape[1]
        rows = np.arange(size + 1, dtype=np.int32) * len(used)
        return csr_array((entries[used].T.ravel(), self.partners[used].T.ravel(), rows), (size, size))

    def slopes(self, by_entries: np.ndarray) -> np.ndarray:
        """Of the coefficients, where the loss moves by Re Σ by_entries[g, x] δH[x, partner]."""
        return np.einsum("kx,kx->k", self.phases, by_entries[self.groups]).real.astype(float)


signed_flips = lru_cache(maxsize=8)(SignedFlips)


class Propagator:
    """e^(−iHt) as a Chebyshev series."""

    def __init__(self, hamiltonian: csr_array) -> None:
        self.width = float(abs(hamiltonian).sum(1).max()) + 1e-3
        self.doubled = hamiltonian * np.float32(2 / self.width)

    def weights(self, times: Any, smallest: float) -> np.ndarray:
        """(T, orders)"""
        return chebyshev_weights(self.width * np.asarray(times), smallest).astype(np.complex64)

    def polynomials(self, vectors: np.ndarray) -> Iterator[np.ndarray]:
        previous, current = vectors, self.doubled @ vectors / 2
        yield previous
        while True:
            yield current
            following = self.doubled @ current
            following -= previous
            previous, current = current, following

    def __call__(self, vectors: np.ndarray, duration: float) -> np.ndarray:
        """Roughly, on columns (2^L, n)."""
        total = np.zeros_like(vectors)
        for weight, term in zip(self.weights([duration], _OF_A_TANGENT)[0], self.polynomials(vectors), strict=False):
            total += weight * term
        return total


def evolved_vectors(system: System, physical: Tensor, times: np.ndarray) -> Tensor:
    """(T, 2^L)"""
    parts, flips = system.parts(physical), signed_flips(system.strings, system.sites)
    return _Schroedinger.apply(parts.coefficients, system.initial_vector(parts).to(torch.complex64), flips, times)


class _Schroedinger(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, coefficients: Tensor, initial: Tensor, flips: SignedFlips, times: np.ndarray) -> Tensor:
        ctx.flips, ctx.propagator = flips, Propagator(flips.hamiltonian(coefficients.detach().numpy()))
        ctx.weights, terms = ctx.propagator.weights(times, _OF_A_STATE), ctx.propagator.polynomials
        ctx.terms = np.array([term for _, term in zip(ctx.weights.T, terms(initial.detach().numpy()), strict=False)])
        return torch.from_numpy(ctx.weights @ ctx.terms)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        """The recurrence, run backwards (Clenshaw, 1955)."""
        sources, partners = ctx.weights.T.conj() @ upstream.resolve_conj().numpy(), ctx.flips.partners
        by_entries, later, adjoint = np.zeros(partners.shape, np.complex64), 0 * sources[0], sources[-1]
        for order in range(len(sources) - 2, -1, -1):
            halved = adjoint if order else adjoint / 2
            by_entries += halved.conj() * ctx.terms[order][partners]
            later, adjoint = adjoint, sources[order] + ctx.propagator.doubled @ halved - later
        slopes = ctx.flips.slopes(by_entries) * 2 / ctx.propagator.width
        return torch.from_numpy(slopes), torch.from_numpy(adjoint), None, None


class Tangents(NamedTuple):
    """At one time. All but `weights` are columns of 2^L amplitudes."""

    vector: np.ndarray
    unitary: np.ndarray
    """∂ψ by each of `unitary_places`."""
    damped: np.ndarray
    """(2^L, J): the integral of −L†L/2, for each jump operator L on each of the noisy sites."""
    jumped: np.ndarray
    """(2^L, nodes, J): after that jump at each node. The first node is the start."""
    weights: np.ndarray
    """(nodes,): how long each stands for."""


def unitary_places(system: System) -> np.ndarray:
    """Of the values that decide the state vector."""
    places = system.places
    return np.concatenate([places.coefficients, places.tilts.ravel(), places.amplitudes.ravel()])


def tangents(system: System, physical: np.ndarray, times: np.ndarray, noisy: range = range(0)) -> Iterator[Tangents]:
    """By first-order perturbation theory, with the midpoint rule. Rising `times`."""
    parts, flips = system.parts(physical), signed_flips(system.strings, system.sites)
    propagator, pace = Propagator(flips.hamiltonian(parts.coefficients)), system.pace(parts)
    vector, by_initial = _initial_tangents(system, physical)
    strings, kinds = len(system.strings), len(JUMPS) * len(noisy)
    first, jumps = 1 + strings + len(by_initial), _OnSites(JUMPS, noisy)
    dampings = _OnSites(-JUMPS.conj().mT @ JUMPS / 2, noisy)
    zeros = np.zeros((strings + kinds, len(vector)), np.complex64)
    columns = np.vstack([vector, zeros[:strings], by_initial, zeros[:kinds], jumps(vector)]).T.copy()
    weights = [0.0]
    for duration in np.diff(times, prepend=0):
        nodes = int(np.ceil(duration * max(pace, 1) / TURN))
        for node in range(nodes):
            length = float(duration / nodes)
            columns = propagator(columns, length if node else length / 2)
            columns[:, 1 : 1 + strings] -= 1j * length * flips.images(columns[:, 0]).T
            columns[:, first : first + kinds] += length * dampings(columns[:, 0]).T
            columns = np.ascontiguousarray(np.hstack([columns, jumps(columns[:, 0]).T]))
            weights.append(length)
        if nodes:
            columns = propagator(columns, duration / nodes / 2)
        jumped = columns[:, first + kinds :].reshape(len(vector), len(weights), kinds)
        yield Tangents(columns[:, 0], columns[:, 1:first], columns[:, first : first + kinds], jumped, np.array(weights))


def _initial_tangents(system: System, physical: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    places = unitary_places(system)[len(system.strings) :]
    nudged = np.tile(physical, (1 + len(places), 1))
    nudged[1 + np.arange(len(places)), places] += _NUDGE
    vectors = system.initial_vector(system.parts(torch.from_numpy(nudged))).numpy()
    return vectors[0].astype(np.complex64), ((vectors[1:] - vectors[0]) / _NUDGE).astype(np.complex64)


@dataclass(frozen=True)
class _OnSites:
    operators: np.ndarray
    sites: range

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        """(sites × operators, 2^L)"""
        images = [self.operators[:, None] @ vector.reshape(2**site, 2, -1) for site in self.sites]
        return np.array([image.ravel() for image in images], np.complex64).reshape(-1, len(vector))
