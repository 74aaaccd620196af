"""The two halves of an SU(2)-symmetric DMRG step, and their joint ground state."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg.lapack import dsyev

from qdist.mps.recoupling import Fusion, fuse
from qdist.mps.su2 import eigh_by_spin, sectors


@dataclass(frozen=True)
class Block:
    """The sites at one end, in a basis of n multiplets in which their own Hamiltonian is diagonal."""

    fusion: Fusion
    old_spins: np.ndarray
    """Of the kept multiplets of the block one site shorter."""
    kept: np.ndarray
    """Those multiplets in that block's basis."""
    basis: np.ndarray
    """(n, n): this block's multiplets in terms of `fusion`'s."""
    energies: np.ndarray
    open_sites: list[int]
    """Its sites with couplings to the rest."""
    operators: np.ndarray
    """(open sites, n, n): their σ."""

    @property
    def spins(self) -> np.ndarray:
        return self.fusion.spins

    @classmethod
    def end(cls, spin: int) -> "Block":
        """No sites. A free spin here binds a multiplet of the same spin into a singlet."""
        one = np.eye(1)
        fusion = Fusion(np.array([spin]), np.zeros(1, int), one, one, one, one)
        return cls(fusion, fusion.spins, one, one, np.zeros(1), [], np.zeros((0, 1, 1)))

    def grow(
        self, kept: np.ndarray, old_spins: np.ndarray, site: int, couplings: np.ndarray, outside: slice
    ) -> "Block":
        """Keep the multiplets `kept` (n, m), and add `site`. `outside` is what then remains of the system."""
        fusion = fuse(old_spins)
        operators = fusion.lift(kept.T @ self.operators @ kept)
        hamiltonian = fusion.lift((kept.T * self.energies) @ kept) * fusion.scalar
        hamiltonian += np.tensordot(couplings[site, self.open_sites], operators, 1) * fusion.product
        energies, basis = eigh_by_spin(hamiltonian, fusion.spins)
        new_spin = fusion.new_spin * (fusion.parents[:, None] == fusion.parents)
        sites = np.array([*self.open_sites, site])
        still_open = couplings[sites, outside].any(1)
        operators = np.concatenate([operators * fusion.vector, new_spin[None]])[still_open]
        return Block(fusion, old_spins, kept, basis, energies, sites[still_open].tolist(), basis.T @ operators @ basis)


class Superblock:
    """H on the singlets of two blocks. A state is a matrix (n_left, n_right) between equal spins, kept flat."""

    def __init__(self, left: Block, right: Block, couplings: np.ndarray) -> None:
        rows, columns = sectors(left.spins), sectors(right.spins)
        self.shape = len(left.spins), len(right.spins)
        # Both are (n, k, n), so that the sum over the k pairs of operators is part of a matrix product.
        self.left = np.ascontiguousarray(left.operators.transpose(1, 0, 2))
        joined = np.tensordot(couplings[np.ix_(left.open_sites, right.open_sites)], right.operators, 1)
        self.parts, diagonals, size = [], [], 0
        shared = [spin for spin in rows if spin in columns]
        for spin in shared:
            near = [other for other in shared if abs(other - spin) <= 2]
            near_rows = slice(rows[near[0]].start, rows[near[-1]].stop)
            near_columns = slice(columns[near[0]].start, columns[near[-1]].stop)
            diagonals.append(left.energies[rows[spin], None] + right.energies[columns[spin]])
            flat = slice(size, size := size + diagonals[-1].size)
            # σ reaches neighbouring spins only, so each sector costs two small products.
            spread = np.ascontiguousarray(left.operators[:, near_rows, rows[spin]].transpose(2, 0, 1))
            gather = joined[:, columns[spin], near_columns].transpose(2, 0, 1).reshape(-1, diagonals[-1].shape[1])
            self.parts.append((flat, rows[spin], columns[spin], near_rows, near_columns, spread, gather))
        self.diagonal = np.concatenate([diagonal.ravel() for diagonal in diagonals])
        self._spread = np.zeros((self.shape[1], len(joined), self.shape[0]))

    def flatten(self, matrix: np.ndarray) -> np.ndarray:
        return np.concatenate([matrix[rows, columns].ravel() for _, rows, columns, *_ in self.parts])

    def unflatten(self, state: np.ndarray) -> np.ndarray:
        matrix = np.zeros(self.shape)
        for flat, rows, columns, *_ in self.parts:
            matrix[rows, columns] = state[flat].reshape(rows.stop - rows.start, -1)
        return matrix

    def apply(self, state: np.ndarray) -> np.ndarray:
        result, pairs = self.diagonal * state, self._spread.shape[1]
        for flat, _, columns, near_rows, _, spread, _ in self.parts:
            product = state[flat].reshape(len(spread), -1).T @ spread.reshape(len(spread), -1)
            self._spread[columns, :, near_rows] = product.reshape(len(product), pairs, spread.shape[2])
        for flat, rows, _, _, near_columns, spread, gather in self.parts:
            result[flat] -= (self._spread[near_columns, :, rows].reshape(-1, len(spread)).T @ gather).ravel()
        return result

    def ground_state(self, guess: np.ndarray, residual: float, most: int) -> tuple[float, np.ndarray]:
        """Davidson's method. The blocks' energies precondition it, which is what resolves tiny gaps."""
        most = min(most, len(guess))
        basis, images, projected = np.empty((most, len(guess))), np.empty((most, len(guess))), np.empty((most, most))
        direction = guess
        for size in range(1, most + 1):
            basis[size - 1] = direction / np.sqrt(direction @ direction)
            images[size - 1] = self.apply(basis[size - 1])
            projected[:size, size - 1] = basis[:size] @ images[size - 1]
            values, vectors, _ = dsyev(projected[:size, :size])
            state = vectors[:, 0] @ basis[:size]
            error = vectors[:, 0] @ images[:size] - values[0] * state
            if error @ error < residual**2:
                break
            direction = error / np.maximum(self.diagonal - values[0], 1e-7)
            for _ in range(2):
                direction -= (basis[:size] @ direction) @ basis[:size]
            if direction @ direction < 1e-28:
                break
        return values[0], state
