"""What a state must tell, for its properties to be read from it exactly."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce
from typing import Protocol, runtime_checkable

import numpy as np

from qdist.errors import QdistError
from qdist.mps.channels import depolarised
from qdist.mps.density_chain import DensityChain
from qdist.mps.pauli_chain import PauliChain, ReducedDensity
from qdist.mps.state import Mps
from qdist.schema.pauli import PauliString, PauliSum


class State(Protocol):
    def pair_paulis(self) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4)"""

    def expectations(self, observable: PauliSum) -> np.ndarray:
        """Of each term's string."""

    def pauli_values(self, sites: Sequence[int], /) -> np.ndarray:
        """Of every Pauli string on these sites (4, …, 4)."""


@dataclass(frozen=True)
class PairState:
    """A state of which only the pairs are known."""

    paulis: np.ndarray

    def pair_paulis(self) -> np.ndarray:
        return self.paulis

    def expectations(self, observable: PauliSum) -> np.ndarray:
        return np.array([self.expectation(string) for _, string in observable.terms])

    def expectation(self, string: PauliString) -> float:
        sites, axes = zip(*string, strict=True) if string else ((0,), (0,))
        return float(self.pauli_values(sites)[axes])

    def pauli_values(self, sites: Sequence[int]) -> np.ndarray:
        if len(sites) > 2:
            raise QdistError(f"a regressor knows one or two sites at a time, not {len(sites)}; use a generative model.")
        return self.paulis[sites[0], sites[1]] if len(sites) == 2 else self.paulis[sites[0], 0, :, 0]


@dataclass(frozen=True)
class Depolarised:
    """A state whose qubits have each kept only a share of their Bloch vector."""

    state: State
    kept: float = 1
    _known: dict[tuple[int, ...], np.ndarray] = field(default_factory=dict, init=False)

    def pair_paulis(self) -> np.ndarray:
        return self.state.pair_paulis() * self._damping(2)

    def expectations(self, observable: PauliSum) -> np.ndarray:
        lengths = np.array([len(string) for _, string in observable.terms])
        return self.kept**lengths * self.state.expectations(observable)

    def pauli_values(self, sites: Sequence[int]) -> np.ndarray:
        if tuple(sites) not in self._known:  # several properties may be of the same sites
            self._known[tuple(sites)] = self.state.pauli_values(sites) * self._damping(len(sites))
        return self._known[tuple(sites)]

    def _damping(self, sites: int) -> np.ndarray:
        return reduce(np.multiply.outer, [np.array([1, self.kept, self.kept, self.kept])] * sites)


class Reduced(Protocol):
    """The state of many sites."""

    def purity(self) -> float: ...

    def fidelity(self, target: Mps) -> float: ...


@runtime_checkable
class Reducible(Protocol):
    def reduced(self, sites: Sequence[int]) -> Reduced:
        """Of these rising sites."""


def reduced_state(state: State, sites: Sequence[int]) -> Reduced:
    """For a property of more sites than `pauli_values` could list the strings of."""
    kept = 1.0
    while isinstance(state, Depolarised):
        kept *= state.kept
        state = state.state
    if kept == 1 and isinstance(state, DensityChain | Reducible):
        return ReducedDensity(state, sorted(sites)) if isinstance(state, DensityChain) else state.reduced(sorted(sites))
    if not isinstance(state, Mps):
        raise QdistError(
            f"this model holds no quantum state, so it has no entropy or fidelity of {len(sites)} sites; train with "
            "--model born or tomography."
        )
    return PauliChain(depolarised(state, kept), sorted(sites))
