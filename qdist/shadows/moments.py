"""Pauli expectation values and purities of a few sites, from a table of their joint token counts."""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from qdist.shadows.frames import Frame


def unseen_variance(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """What to add to a mean's plug-in variance so that it is not 0 when every shot agrees.

    It is the spread gained by shrinking the mean as if two more shots, one of each sign, had been seen.
    """
    return ((total / count) ** 2 - (total / (count + 2)) ** 2) / count


@dataclass(frozen=True)
class Moments:
    """Sums for every Pauli string of k sites, for B subsystems at once. Strings are in base-4 order.

    `table` is (B, T^k); `count`, `total` and `squares` are (B, 4^k).
    """

    frame: Frame
    sites: int
    table: np.ndarray
    count: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, frame: Frame) -> "Moments":
        """From counts (B, T, …, T)."""
        sites = table.ndim - 1
        flat = table.reshape(len(table), frame.values.shape[1] ** sites).astype(np.float64)
        sums = (_on_each_site(flat, m.T, sites) for m in (frame.weights, frame.values, frame.values**2))
        return cls(frame, sites, flat, *sums)

    def mean(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Σ_P weights_P ⟨P⟩ and its standard error (B,); NaN where no shot tells of a string that it needs."""
        value = (weights * self.total / np.maximum(self.count, 1)).sum(-1)
        known = ((self.count > 0) | (weights == 0)).all(-1)
        return np.where(known, value, np.nan), np.where(known, np.sqrt(self._variance(weights)), np.nan)

    def purity(self) -> tuple[np.ndarray, np.ndarray]:
        """tr ρ² = 2^−k Σ_P ⟨P⟩² and its standard error (B,). No shot is paired with itself, so it is unbiased."""
        dimension = 2**self.sites
        count = np.maximum(self.count, 2)
        means = self.total / count
        value = ((self.total**2 - self.squares) / (count * (count - 1))).sum(-1) / dimension
        noise = (self.squares / count - means**2) / count + unseen_variance(self.total, count)
        second_order = 2 * (noise[:, 1:] ** 2).sum(-1) / dimension**2
        gradient = 2 * means / dimension
        gradient[:, 0] = 0
        # The first-order term, taken at the noisy means, holds the second-order term twice over.
        variance = np.maximum(self._variance(gradient) - second_order, second_order)
        known = (self.count > 1).all(-1)
        return np.where(known, value, np.nan), np.where(known, np.sqrt(variance), np.nan)

    def _variance(self, weights: np.ndarray) -> np.ndarray:
        """Var Σ_P weights_P ⟨P⟩, with the covariance of strings that share shots."""
        count = np.maximum(self.count, 1)
        share = weights / count
        influence = _on_each_site(share, self.frame.values, self.sites)
        influence -= _on_each_site(share * self.total / count, self.frame.weights, self.sites)
        unseen = (weights**2 * unseen_variance(self.total, count)).sum(-1)
        return np.einsum("bt,bt,bt->b", self.table, influence, influence) + unseen


def renyi2(purity: np.ndarray, error: np.ndarray, sites: int) -> tuple[np.ndarray, np.ndarray]:
    """−ln tr ρ² and its standard error.

    Noise may take the purity below its physical minimum, and clipping there would bias the result. It is held
    at half that minimum, which only keeps the logarithm finite.
    """
    lowest = 0.5**sites
    return -np.log(np.maximum(purity, lowest / 2)), error / np.maximum(purity, lowest)


def _on_each_site(rows: np.ndarray, matrix: np.ndarray, sites: int) -> np.ndarray:
    """rows (B, m^k) times the k-fold Kronecker power of `matrix` (m, n)."""
    if sites <= 2:
        return rows @ reduce(np.kron, [matrix] * sites)
    tensor = rows.reshape(len(rows), *[len(matrix)] * sites)
    for _ in range(sites):
        tensor = np.tensordot(tensor, matrix, axes=(1, 0))
    return tensor.reshape(len(rows), -1)
