"""DMRG for any sum of Pauli strings."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dsyevd, zheevd

from qdist.mps.state import Mps
from qdist.spins.dmrg import Dmrg

_START_BOND = 4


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

    def grow(self, kept: np.ndarray, tensor: np.ndarray) -> "Block":
        """`tensor` is the new site's, from `operator_tensors`."""
        back, size = kept.conj().T, kept.shape[1]
        old = np.concatenate([[np.eye(size)], back @ self.operators @ kept, [(back * self.energies) @ kept]])
        fused = tensor[:, 1:].reshape(len(old), -1).T @ old.reshape(len(old), -1)
        fused = fused.reshape(-1, 2, 2, size, size).transpose(0, 3, 1, 4, 2).reshape(-1, 2 * size, 2 * size)
        energies, basis = _eigh(fused[-1])
        return Block(kept, basis, energies, basis.conj().T @ fused[:-1] @ basis)


class Joined:
    """The `Superblock` of two such blocks."""

    def __init__(self, left: Block, right: Block) -> None:
        self.shape = len(left.energies), len(right.energies)
        self.own = (left.energies[:, None] + right.energies).ravel()
        first, second = (block.operators.diagonal(0, 1, 2) for block in (left, right))
        self.diagonal = self.own + (first.T @ second[::-1]).real.ravel()
        self.left = left.operators.transpose(1, 2, 0).reshape(self.shape[0], -1)
        self.right = right.operators[::-1].reshape(-1, self.shape[1]).T  # it numbers the channels from its own end

    def flatten(self, matrix: np.ndarray) -> np.ndarray:
        return matrix.ravel()

    def unflatten(self, state: np.ndarray) -> np.ndarray:
        return state.reshape(self.shape)

    def apply(self, state: np.ndarray) -> np.ndarray:
        spread = (state.reshape(self.shape) @ self.right).reshape(-1, self.shape[1])
        return (self.left @ spread).ravel() + self.own * state


class PlainDmrg(Dmrg):
    def __init__(self, tensors: list[np.ndarray], unit: float, rng: np.random.Generator) -> None:
        """It starts from a random state."""
        self.tensors = tensors, [tensor[::-1, ::-1].swapaxes(0, 1) for tensor in tensors[::-1]]
        end = Block(np.eye(1), np.eye(1), np.zeros(1), np.zeros((0, 1, 1)))
        super().__init__(len(tensors), unit, (end, end))
        while len(self.blocks[1]) < self.sites:
            kept = np.linalg.qr(rng.standard_normal((len(self.blocks[1][-1].energies), _START_BOND)))[0]
            self.grow(1, kept, np.arange(kept.shape[1]))

    def join(self, block: Block, other: Block) -> Joined:
        return Joined(block, other)

    def natural_states(self, density: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        return _eigh(density)

    def grow(self, side: int, kept: np.ndarray, chosen: np.ndarray) -> None:
        blocks = self.blocks[side]
        blocks.append(blocks[-1].grow(kept, self.tensors[side][len(blocks) - 1]))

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
