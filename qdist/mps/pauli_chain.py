"""A reduced state of any number of sites as a chain of real tensors, which gives its Pauli strings (an MPO).

Its bond is a Hermitian matrix on the state's own bond, kept as the sum of its real and imaginary parts.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qdist.errors import QdistError
from qdist.mps.density_chain import DensityChain
from qdist.mps.state import Mps
from qdist.schema.pauli import PAULI

MAX_BOND = 48


@dataclass(frozen=True, eq=False)
class PauliChain:
    state: Mps
    sites: Sequence[int]
    """Rising."""

    def purity(self) -> float:
        """tr ρ² = 2^−k Σ_P ⟨P⟩²"""
        tensors, sites = self.state.tensors, list(self.sites)
        if len(tensors[0]) == 1 and all(tensor.shape[1] == 2 for tensor in tensors):
            # A pure state's two parts have one purity, and that of a block at the end is its bond's.
            for part in (sites, sorted(set(range(len(tensors))) - set(sites))):
                if part == list(range(len(tensors) - len(part), len(tensors))):
                    return float(np.square(np.abs(self.state.environments[part[0]])).sum()) if part else 1.0
        return self._sum_of_squares()

    def _sum_of_squares(self) -> float:
        both = np.ones((1, 1))
        for tensor in self._each_tensor():
            both = np.tensordot(np.tensordot(both, tensor, 1), tensor, ((0, 1), (0, 1))) / 2
        return both.item()

    def fidelity(self, target: Mps) -> float:
        """⟨ψ|ρ|ψ⟩ for a pure state of these sites."""
        environment = np.ones((1, 1, 1))  # the target's bra, its ket, and this chain's bond
        for tensor, own in zip(self._each_tensor(), target.tensors, strict=True):
            density = np.tensordot(environment, np.einsum("xay,ast->xsty", tensor, PAULI / 2), 1)
            with_bra = np.tensordot(own.conj(), density, ((0, 1), (0, 2)))
            environment = np.tensordot(with_bra, own, ((1, 2), (0, 1))).swapaxes(1, 2)
        return environment.item().real

    def purity_by_weight(self) -> np.ndarray:
        """(k + 1,): the part of the purity that the strings on 0, 1, 2, … sites have."""
        both = np.ones((1, 1, 1))
        for tensor in self.tensors:
            without, with_site = (
                sum(part.T @ both @ part for part in parts) for parts in np.split(tensor.swapaxes(0, 1), [1])
            )
            both = (np.pad(without, ((0, 1), (0, 0), (0, 0))) + np.pad(with_site, ((1, 0), (0, 0), (0, 0)))) / 2
        return both.ravel()

    def parities(self, axes: np.ndarray) -> np.ndarray:
        """(S, 2^k): the mean product of the outcomes along `axes` (S, k, 3), on each set of sites."""
        middle, turned = len(self.tensors) // 2, [tensor.transpose(2, 1, 0) for tensor in self.tensors]
        left = _opened(self.tensors[:middle], axes[:, :middle], is_leading=False)
        right = _opened(turned[middle:][::-1], axes[:, middle:][:, ::-1], is_leading=True)
        return (left @ right.mT).reshape(len(axes), -1)

    @cached_property
    def tensors(self) -> list[np.ndarray]:
        return list(self._each_tensor())

    def _each_tensor(self) -> Iterator[np.ndarray]:
        """(left, 4, right) for each of its sites. The others are traced out."""
        first, last, kept = self.sites[0], self.sites[-1], set(self.sites)
        if (bond := max(len(tensor) for tensor in self.state.tensors[first : last + 2])) > MAX_BOND:
            raise QdistError(
                f"a property of {len(kept)} sites needs a state with a bond of up to {MAX_BOND}, and this has {bond}; "
                "ask for fewer sites."
            )
        start = self.state.environments[first]
        before: np.ndarray | None = (start.real + start.imag).reshape(1, -1)
        for site in range(first, last + 1):
            tensor = _transfer_matrices(self.state.tensors[site], 4 if site in kept else 1)
            tensor = tensor if before is None else np.tensordot(before, tensor, 1)
            before = None if site in kept else tensor[:, 0]
            if site == last:
                yield tensor @ np.eye(self.state.tensors[site].shape[2]).reshape(-1, 1)
            elif site in kept:
                yield tensor


@dataclass(frozen=True, eq=False)
class ReducedDensity(PauliChain):
    """The same, of a state that is such a chain already."""

    state: DensityChain  # type: ignore[assignment]

    def purity(self) -> float:
        return self._sum_of_squares()

    def _each_tensor(self) -> Iterator[np.ndarray]:
        return self.state.reduced_tensors(self.sites)


def _transfer_matrices(tensor: np.ndarray, axes: int) -> np.ndarray:
    """(left², axes, right²), for the first so many of I, X, Y and Z."""
    left, _, right = tensor.shape
    ket = tensor.reshape(left, 2, -1, right)
    transfer = np.einsum("pts,ashb,cthd->acpbd", PAULI[:axes], ket, ket.conj(), optimize=True)
    return (transfer.real + transfer.imag.swapaxes(0, 1)).reshape(left**2, axes, right**2)


def _opened(tensors: Sequence[np.ndarray], axes: np.ndarray, *, is_leading: bool) -> np.ndarray:
    """(S, 2^n, bond): each site left out or measured. A later site's choice `is_leading` in the index, or trailing."""
    rows = np.ones((len(axes), 1, 1))
    for tensor, own in zip(tensors, axes.swapaxes(0, 1), strict=True):
        choices = [rows @ tensor[:, 0], rows @ np.tensordot(own, tensor[:, 1:], (1, 1))]
        rows = np.stack(choices, 1 if is_leading else 2).reshape(len(axes), -1, tensor.shape[2])
    return rows
