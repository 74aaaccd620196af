"""DMRG for any sum of Pauli strings."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dsyevd, dsyevr, zheevd, zheevr

from qdist.mps.state import Mps
from qdist.spins.dmrg import Dmrg
from qdist.spins.mean_fields import mean_fields

_START_BOND = 4
_STATES_A_FIELD = 2


@dataclass(frozen=True)
class Block:
    """The sites at one end, in a basis of n states in which their own Hamiltonian is diagonal."""

    kept: np.ndarray
    """The m states kept of the block one site shorter, in its basis."""
    basis: np.ndarray
    """(2m, n): this block's states in terms of those and the new site's."""
    energies: np.ndarray
    operators: np.ndarray
    """(channels, n, n): its halves of the terms that join it to the rest."""
    overlaps: np.ndarray | None
    """(states to avoid, n, their bond): with those states' parts on these sites. At the right end they share one."""

    @classmethod
    def end(cls, overlaps: np.ndarray | None) -> "Block":
        return cls(np.eye(1), np.eye(1), np.zeros(1), np.zeros((0, 1, 1)), overlaps)

    def grow(self, kept: np.ndarray, tensor: np.ndarray, avoided: np.ndarray | None) -> "Block":
        """`tensor` is the new site's from `operator_tensors`, and `avoided` is its tensor in the states to avoid."""
        back, size = kept.conj().T, kept.shape[1]
        old = np.concatenate([[np.eye(size)], back @ self.operators @ kept, [(back * self.energies) @ kept]])
        fused = tensor[:, 1:].reshape(len(old), -1).T @ old.reshape(len(old), -1)
        fused = fused.reshape(-1, 2, 2, size, size).transpose(0, 3, 1, 4, 2).reshape(-1, 2 * size, 2 * size)
        energies, basis = _eigh(fused[-1])
        overlaps = None
        if self.overlaps is not None and avoided is not None:
            opened = back @ self.overlaps @ avoided.reshape(len(avoided), -1)
            overlaps = basis.conj().T @ opened.reshape(len(opened), 2 * size, -1)
        return Block(kept, basis, energies, basis.conj().T @ fused[:-1] @ basis, overlaps)


class Joined:
    """The `Superblock` of two such blocks. Each state to avoid is raised by H's unit."""

    def __init__(self, left: Block, right: Block) -> None:
        self.shape = len(left.energies), len(right.energies)
        self.own = (left.energies[:, None] + right.energies).ravel()
        first, second = (block.operators.diagonal(0, 1, 2) for block in (left, right))
        self.diagonal = self.own + (first.T @ second[::-1]).real.ravel()
        self.left = left.operators.transpose(1, 2, 0).reshape(self.shape[0], -1)
        self.right = right.operators[::-1].reshape(-1, self.shape[1]).T  # it numbers the channels from its own end
        self.avoided = None
        if left.overlaps is not None and right.overlaps is not None:
            self.avoided = (left.overlaps @ right.overlaps.mT).reshape(-1, len(self.own))
            self.diagonal += (np.abs(self.avoided) ** 2).sum(0)

    def flatten(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.ravel()

    def unflatten(self, state: np.ndarray) -> np.ndarray:
        return state.reshape(self.shape)

    def apply(self, state: np.ndarray) -> np.ndarray:
        spread = (state.reshape(self.shape) @ self.right).reshape(-1, self.shape[1])
        image = (self.left @ spread).ravel() + self.own * state
        if self.avoided is None:
            return image
        return image + (self.avoided @ state.conj()).conj() @ self.avoided


class PlainDmrg(Dmrg):
    def __init__(
        self, mpo: list[np.ndarray], polarised: np.ndarray, rng: np.random.Generator, avoided: Mps | None = None
    ) -> None:
        """It starts from a random state. `polarised` is from `product_states`; `avoided` is an even mixture."""
        self.polarised = polarised
        super().__init__(len(mpo), 1.0, self._load(mpo, avoided), rng)
        while len(self.blocks[1]) < self.sites:
            kept = np.linalg.qr(rng.standard_normal((len(self.blocks[1][-1].energies), _START_BOND)))[0]
            self.grow(1, kept, np.arange(kept.shape[1]))

    def retune(self, mpo: list[np.ndarray]) -> None:
        """Go on from the present state under another H, with nothing to avoid."""
        self.rebuild(self._load(mpo, None))

    def _load(self, mpo: list[np.ndarray], avoided: Mps | None) -> tuple[Block, Block]:
        """Lay the problem out as seen from each end. Gives the blocks of no sites."""
        self.is_complex = any(map(np.iscomplexobj, mpo))
        self.tensors = mpo, [tensor[::-1, ::-1].swapaxes(0, 1) for tensor in mpo[::-1]]
        self.fields = mean_fields(mpo, self.polarised), mean_fields(self.tensors[1], self.polarised[:, ::-1])
        self.avoided: list[Sequence[np.ndarray | None]] = [[None] * len(mpo)] * 2
        if avoided is None:
            return Block.end(None), Block.end(None)
        self.avoided = [avoided.tensors, [tensor.T for tensor in avoided.tensors[::-1]]]
        count = len(avoided.tensors[0])
        return Block.end(np.sqrt(count) * np.eye(count)[:, None]), Block.end(np.ones((1, 1, 1)))

    def join(self, block: Block, other: Block) -> Joined:
        return Joined(block, other)

    def natural_states(self, density: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        return _eigh(density)

    def alternatives(self, side: int) -> np.ndarray:
        block, fields = self.blocks[side][-1], self.fields[side][len(self.blocks[side]) - 1]
        hamiltonians = np.tensordot(fields, block.operators, 1) + np.diag(block.energies)
        states = np.hstack([_lowest_states(hamiltonian) for hamiltonian in hamiltonians])
        projectors = states @ states.conj().T
        return projectors if self.is_complex else projectors.real

    def grow(self, side: int, kept: np.ndarray, chosen: np.ndarray) -> None:
        blocks = self.blocks[side]
        site = len(blocks) - 1
        blocks.append(blocks[-1].grow(kept, self.tensors[side][site], self.avoided[side][site]))

    def move_centre(self, state: np.ndarray, grown: Block, other: Block) -> np.ndarray:
        opened = (grown.kept.conj().T @ state @ other.basis.T).reshape(grown.kept.shape[1], -1, 2)
        return grown.basis.conj().T @ opened.swapaxes(1, 2).reshape(len(grown.basis), -1) @ other.kept.T

    def mps(self) -> Mps:
        """The state after a sweep that ended at the left."""
        assert self.side == 0 and self.state is not None
        tensors, rows = [np.eye(2)[None]], self.blocks[0][1].basis @ self.state.T
        for block in self.blocks[1][:0:-1]:
            tensors.append((rows @ block.basis.T).reshape(len(rows), -1, 2).swapaxes(1, 2))
            rows = block.kept.T
        return Mps.canonical(tensors)


def _eigh(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return (zheevd if np.iscomplexobj(matrix) else dsyevd)(matrix)[:2]


def _lowest_states(hamiltonian: np.ndarray) -> np.ndarray:
    if np.abs(hamiltonian.imag).max() < 1e-12:
        return dsyevr(hamiltonian.real, range="I", iu=_STATES_A_FIELD)[1]
    return zheevr(hamiltonian, range="I", iu=_STATES_A_FIELD)[1]
