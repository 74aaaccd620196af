"""What a simulation needs of a state, however it was prepared: a ground state, an evolved one, or the user's."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from qdist.mps.density_chain import DensityChain
from qdist.mps.state import Mps
from qdist.schema import pairs
from qdist.schema.pauli import PauliString, PauliSum
from qdist.spins.ground_state import GroundState


class SimulatedState(Protocol):
    def parts(self) -> Sequence[tuple[np.ndarray, Mps | DensityChain]]:
        """For its shots: the sites of each independent part, in the order of that part's matrix product state."""

    def labels(self, kept: float) -> dict[str, np.ndarray]:
        """Exact values, once each qubit has kept only that share of its Bloch vector."""


@dataclass(frozen=True)
class Ground:
    hamiltonian: PauliSum
    solved: GroundState

    def parts(self) -> list[tuple[np.ndarray, Mps]]:
        return [(sites, solution.state) for sites, solution in self.solved.parts]

    def labels(self, kept: float) -> dict[str, np.ndarray]:
        energy = self.solved.energy if kept == 1 else _energy(self.hamiltonian, self.solved, kept)
        return {"energy": np.array(energy)} | _pair_labels(self.solved.pair_paulis(), kept)


@dataclass(frozen=True)
class Given:
    state: Mps

    def parts(self) -> list[tuple[np.ndarray, Mps]]:
        return [(np.arange(self.state.sites), self.state)]

    def labels(self, kept: float) -> dict[str, np.ndarray]:
        return _pair_labels(self.state.pair_paulis(), kept)


@dataclass(frozen=True)
class Evolved:
    state: Mps | DensityChain
    paulis: np.ndarray
    """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4)"""
    hamiltonian: PauliSum | None = None
    """A circuit has none, and so no energy."""

    def parts(self) -> list[tuple[np.ndarray, Mps | DensityChain]]:
        return [(np.arange(len(self.paulis)), self.state)]

    def expectation(self, string: PauliString) -> float:
        match string:
            case ((i, a),):
                return self.paulis[i, 0, a, 0]
            case ((i, a), (j, b)):
                return self.paulis[i, j, a, b]
        return self.state.expectation(string)

    def labels(self, kept: float) -> dict[str, np.ndarray]:
        energy = {"energy": np.array(_energy(self.hamiltonian, self, kept))} if self.hamiltonian else {}
        return energy | _pair_labels(self.paulis, kept)


def _energy(hamiltonian: PauliSum, state: GroundState | Evolved, kept: float) -> float:
    return sum((weight * kept ** len(string) * state.expectation(string) for weight, string in hamiltonian.terms), 0.0)


def _pair_labels(paulis: np.ndarray, kept: float) -> dict[str, np.ndarray]:
    damping = [1, kept, kept, kept]
    paulis = paulis * np.outer(damping, damping)
    return {
        "correlation": pairs.correlation(paulis),
        "renyi2": -np.log(pairs.purity(paulis)),
        "density": pairs.density_matrices(paulis).astype(np.complex64),
    }
