"""A matrix product state, and what is read from it exactly."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qdist.mps.strings import Branches, cut_strings
from qdist.schema.pauli import PAULI, PauliString, PauliSum

# I, X, iY and Z are all real, which keeps the arithmetic of a real state real.
PHASES = np.array([1, 1, -1j, 1])
REAL_PAULI = (PAULI / PHASES[:, None, None]).real


@dataclass(frozen=True)
class Mps:
    """Tensors (left, physical, right). All but the first are right isometries, and the first has norm 1.

    The state is mixed where there is something to trace out: the first tensor's left leg, and for qubits
    whatever a physical leg holds beyond its leading factor of 2.
    """

    tensors: Sequence[np.ndarray]

    @classmethod
    def canonical(cls, tensors: Sequence[np.ndarray]) -> "Mps":
        """From tensors in any gauge and of any norm."""
        isometries, rest = [], np.eye(1)
        for tensor in tensors[:0:-1]:
            tensor = tensor @ rest
            q, r = np.linalg.qr(tensor.reshape(len(tensor), -1).T)
            isometries.append(q.T.reshape(-1, *tensor.shape[1:]))
            rest = r.T / np.linalg.norm(r)
        first = tensors[0] @ rest
        return cls([first / np.linalg.norm(first), *isometries[::-1]])

    @classmethod
    def of_vectors(cls, vectors: np.ndarray, physical: int = 2, smallest: float = 1e-12) -> "Mps":
        """The even mixture of orthonormal states (g, physical^L), without the Schmidt values below `smallest`."""
        isometries, rest = [], vectors.reshape(len(vectors), -1, 1) / np.sqrt(len(vectors))
        while rest.shape[1] > physical:
            bond = rest.shape[2]
            u, s, vh = np.linalg.svd(rest.reshape(-1, physical * bond), full_matrices=False)
            kept = s > smallest
            isometries.append(vh[kept].reshape(-1, physical, bond))
            rest = (u[:, kept] * s[kept]).reshape(len(vectors), -1, kept.sum())
        return cls([rest, *isometries[::-1]])

    @property
    def sites(self) -> int:
        return len(self.tensors)

    def expectation(self, string: PauliString) -> float:
        if not string:
            return 1.0
        axes, first, last = dict(string), string[0][0], string[-1][0]
        environment = self.environments[first]
        for site in range(first, last + 1):
            environment = _transfer(environment, self.tensors[site], axes.get(site, 0))
        return (np.trace(environment) * PHASES[list(axes.values())].prod()).real

    def expectations(self, observable: PauliSum) -> np.ndarray:
        """Of each term's string. Strings that begin alike, or end alike, share that part of the work."""
        values = np.ones(len(observable.terms))
        for cut in cut_strings(observable):
            from_left = self.tensors[cut.first : cut.middle]
            from_right = [tensor.transpose(2, 1, 0) for tensor in self.tensors[cut.middle : cut.stop][::-1]]
            left = _grown(self.environments[cut.first], from_left, cut.left)
            right = _grown(np.eye(len(from_right[0])), from_right, cut.right)
            closed = np.einsum("nab,nab->n", left[cut.left.leaves], right[cut.right.leaves])
            values[cut.terms] = (closed * PHASES[cut.axes].prod(1)).real
        return values

    def pauli_values(self, subsystem: Sequence[int]) -> np.ndarray:
        """⟨σ_a σ_b …⟩ for every Pauli string on a few sites (4, …, 4), in the order given."""
        order = sorted(subsystem)
        environment, phases = self.environments[order[0]], np.array(1)
        for site in range(order[0], order[-1]):
            axes = range(4) if site in order else [0]
            grown = [_transfer(environment, self.tensors[site], axis) for axis in axes]
            environment = np.stack(grown, -3) if site in order else grown[0]
        for _ in order:
            phases = np.multiply.outer(phases, PHASES)
        values = np.tensordot(environment, _closings(self.tensors[order[-1]]), ((-2, -1), (1, 2))) * phases
        return values.real.transpose([order.index(site) for site in subsystem])

    def pair_paulis(self) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4). For i = j only the entries with an identity are filled."""
        singles = np.empty((self.sites, 4), complex)
        values = np.zeros((self.sites, self.sites, 4, 4), complex)
        opened = np.zeros((0, 3, *self.environments[0].shape))
        for j, (tensor, environment) in enumerate(zip(self.tensors, self.environments, strict=True)):
            closings = _closings(tensor)
            singles[j] = np.tensordot(environment, closings, ((0, 1), (1, 2)))
            values[:j, j, 1:, 1:] = np.tensordot(opened, closings[1:], ((2, 3), (1, 2)))
            fresh = np.stack([_transfer(environment, tensor, axis) for axis in (1, 2, 3)])
            opened = np.concatenate([_transfer(opened, tensor, 0), fresh[None]])
        values += values.transpose(1, 0, 3, 2)
        values[:, :, :, 0], values[:, :, 0, :] = singles[:, None], singles[None]
        return (values * np.outer(PHASES, PHASES)).real

    @cached_property
    def environments(self) -> list[np.ndarray]:
        """The density matrix [ket, bra] of the bond to the left of each site."""
        environments = [np.eye(len(self.tensors[0]))]
        for tensor in self.tensors[:-1]:
            environments.append(_transfer(environments[-1], tensor, 0))
        return environments


def apply_pauli(tensor: np.ndarray, axis: int) -> np.ndarray:
    """X, iY or Z on a tensor's qubit."""
    return (REAL_PAULI[axis] @ tensor.reshape(len(tensor), 2, -1)).reshape(tensor.shape) if axis else tensor


def _transfer(environment: np.ndarray, tensor: np.ndarray, axis: int) -> np.ndarray:
    """Environments (…, ket, bra) moved one site to the right."""
    left, physical, right = tensor.shape
    half = environment.reshape(-1, left) @ tensor.conj().reshape(left, -1)
    half = half.reshape(*environment.shape[:-2], left * physical, right)
    return apply_pauli(tensor, axis).reshape(-1, right).T @ half


def _grown(environment: np.ndarray, tensors: Sequence[np.ndarray], branches: Branches) -> np.ndarray:
    """An environment moved through these sites along every branch (n, ket, bra)."""
    environments = environment[None]
    for tensor, step in zip(tensors, branches.steps, strict=True):
        environments = np.concatenate([_transfer(environments[parents], tensor, axis) for axis, parents in step])
    return environments


def _closings(tensor: np.ndarray) -> np.ndarray:
    """What an environment is contracted with (4, ket, bra) to end a string on this site."""
    bra = tensor.conj().reshape(len(tensor), -1).T
    return np.stack([apply_pauli(tensor, axis).reshape(len(tensor), -1) @ bra for axis in range(4)])
