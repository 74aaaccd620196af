"""H within the span of a few matrix product states (Rayleigh–Ritz), which tells one level from two close ones."""

from dataclasses import dataclass

import numpy as np

from qdist.mps.combining import compressed, image, overlaps, stacked
from qdist.mps.state import Mps
from qdist.schema.pauli import PauliString

_INDEPENDENT = 0.1
"""A direction with less weight among the states would magnify their errors too much."""


@dataclass(frozen=True)
class Subspace:
    energies: np.ndarray
    """Ascending, in the MPO's unit."""
    states: Mps
    """The even mixture over the orthonormal states that have those energies, listed on its left leg."""

    @classmethod
    def spanned_by(cls, states: Mps, mpo: list[np.ndarray]) -> "Subspace":
        first, *rest = states.tensors
        _, lengths, rows = np.linalg.svd(first.reshape(len(first), -1), full_matrices=False)
        basis = rows[len(first) * lengths**2 > _INDEPENDENT].reshape(-1, *first.shape[1:])
        energies, vectors = np.linalg.eigh(_matrix_elements([basis, *rest], mpo))
        return cls(energies, Mps([np.tensordot(vectors.T, basis, 1) / np.sqrt(len(basis)), *rest]))

    def __len__(self) -> int:
        return len(self.energies)

    def extended(self, states: Mps, mpo: list[np.ndarray]) -> "Subspace":
        return Subspace.spanned_by(stacked(self.states, states), mpo)

    def with_image(self, symmetry: PauliString, mpo: list[np.ndarray]) -> "Subspace":
        flipped = image(self.states, symmetry)
        retained = len(self) * np.linalg.norm(overlaps(self.states, flipped)) ** 2
        return self if retained > 1 - 1e-10 else self.extended(flipped, mpo)

    def lowest(self, width: float) -> "Subspace":
        """The states within `width` of the lowest."""
        kept = self.energies <= self.energies[0] + width
        if kept.all():
            return self
        first, *rest = self.states.tensors
        return Subspace(self.energies[kept], compressed([first[kept], *rest]))

    def nearest(self, state: Mps) -> Mps:
        """The member that is most like a pure `state`."""
        first, *rest = self.states.tensors
        amplitudes = np.linalg.svd(overlaps(self.states, state))[0][:, :1]  # of norm 1 even where there is no overlap
        return Mps([np.sqrt(len(self)) * np.tensordot(amplitudes.T, first, 1), *rest])


def _matrix_elements(tensors: list[np.ndarray], mpo: list[np.ndarray]) -> np.ndarray:
    """⟨a|H|b⟩ between the vectors on the left leg."""
    environment = np.eye(mpo[-1].shape[1])[-1][None, :, None]  # (ket, channel, bra)
    for tensor, operator in zip(tensors[::-1], mpo[::-1], strict=True):
        with_ket = np.tensordot(tensor, environment, 1)
        with_operator = np.tensordot(with_ket, operator, ((1, 2), (3, 1)))
        environment = np.tensordot(with_operator, tensor.conj(), ((3, 1), (1, 2)))
    return environment[:, 0].T
