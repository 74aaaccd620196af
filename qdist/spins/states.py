"""What a simulation needs of a state, however it was prepared: a ground state, or one that the user gave."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from qdist.mps.state import Mps
from qdist.schema import pairs
from qdist.schema.pauli import PauliSum
from qdist.spins.ground_state import GroundState


class SimulatedState(Protocol):
    def parts(self) -> list[tuple[np.ndarray, Mps]]:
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
        energy = self.solved.energy
        if kept != 1:
            energy = sum(
                w * kept ** len(string) * self.solved.expectation(string) for w, string in self.hamiltonian.terms
            )
        return {"energy": np.array(energy)} | _pair_labels(self.solved.pair_paulis(), kept)


@dataclass(frozen=True)
class Given:
    state: Mps

    def parts(self) -> list[tuple[np.ndarray, Mps]]:
        return [(np.arange(self.state.sites), self.state)]

    def labels(self, kept: float) -> dict[str, np.ndarray]:
        return _pair_labels(self.state.pair_paulis(), kept)


def _pair_labels(paulis: np.ndarray, kept: float) -> dict[str, np.ndarray]:
    damping = [1, kept, kept, kept]
    paulis = paulis * np.outer(damping, damping)
    return {
        "correlation": pairs.correlation(paulis),
        "renyi2": -np.log(pairs.purity(paulis)),
        "density": pairs.density_matrices(paulis).astype(np.complex64),
    }
