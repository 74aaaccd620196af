"""The Wigner transform, by way of Hermite functions.

The map of a state on N levels is a sum of products ψ_k(√2 q) ψ_l(√2 p) with k + l < 2N − 1. A beam splitter's matrix
gives their coefficients, so a map costs N³ operations on any grid.
"""

from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np
from scipy.linalg import eigh_tridiagonal
from scipy.sparse import coo_array, csr_array

from qdist.errors import QdistError
from qdist.schema.maps import Grid

_MAX_ENTRIES = 3 * 10**8
_NUMBERS_AT_ONCE = 1 << 20
_BEYOND_THE_CUTOFF = 0.005  # of the mean variance: pixels that no level reaches are not known exactly either


class WignerTransform:
    """From the real vectors (…, N²) of states to their maps (…, P, Q), and back."""

    def __init__(self, grid: Grid, levels: int) -> None:
        self.grid, self.levels = grid, levels
        self._along_q, self._along_p = (_hermite_functions(2**0.5 * axis, 2 * levels - 1) for axis in grid.axes)

    def maps(self, vectors: np.ndarray) -> np.ndarray:
        parts = list(self._in_parts(vectors.reshape(-1, self.levels**2)))
        return np.concatenate(parts).reshape(*vectors.shape[:-1], *self.grid.shape)

    def spread(self, deviations: np.ndarray) -> np.ndarray:
        """Each pixel's standard error (P, Q), from independent changes (k, N²) of a state."""
        variance = np.sum([np.square(part).sum(0) for part in self._in_parts(deviations)], 0)
        return np.sqrt(variance + _BEYOND_THE_CUTOFF * variance.mean())

    def adjoint(self, maps: np.ndarray) -> np.ndarray:
        """Each map's sum over pixels with the map of each entry of a state."""
        return self._vectors(self._along_p @ maps @ self._along_q.T).reshape(*maps.shape[:-2], -1)

    @cached_property
    def gram(self) -> np.ndarray:
        """(N², N²): the adjoint of the map of each entry."""
        of_q, of_p = self._along_q @ self._along_q.T, self._along_p @ self._along_p.T
        splitter, size = _beam_splitter(self.levels), len(of_q)
        step = max(1, _NUMBERS_AT_ONCE // size**2)
        parts = (splitter[start : start + step].toarray() for start in range(0, self.levels**2, step))
        return np.concatenate([self._vectors(of_p @ part.reshape(-1, size, size) @ of_q) for part in parts])

    def _in_parts(self, vectors: np.ndarray) -> Iterator[np.ndarray]:
        size = len(self._along_q)
        step = max(1, _NUMBERS_AT_ONCE // max(size, *self.grid.shape) ** 2)
        for start in range(0, len(vectors), step):
            coefficients = np.ascontiguousarray(vectors[start : start + step] @ _beam_splitter(self.levels))
            yield self._along_p.T @ coefficients.reshape(-1, size, size) @ self._along_q

    def _vectors(self, coefficients: np.ndarray) -> np.ndarray:
        return coefficients.reshape(-1, len(self._along_q) ** 2) @ _beam_splitter(self.levels).T


wigner_transform = lru_cache(maxsize=3)(WignerTransform)


def _hermite_functions(points: np.ndarray, count: int) -> np.ndarray:
    """(count, points): the oscillator's wave functions, by their recurrence."""
    values = np.zeros((count + 1, len(points)))
    values[1] = np.exp(-(points**2) / 2) / np.pi**0.25
    for k in range(1, count):
        values[k + 1] = np.sqrt(2 / k) * points * values[k] - np.sqrt((k - 1) / k) * values[k - 1]
    return np.where(np.abs(values[1:]) < 1e-30, 0, values[1:])


@lru_cache(maxsize=8)
def _beam_splitter(levels: int) -> csr_array:
    """(N², (2N − 1)²): the coefficient of ψ_l(√2 p) ψ_k(√2 q) in the map of each entry (m, n), where k + l = m + n."""
    size, entries = 2 * levels - 1, []
    for total in range(size):
        k = np.arange(total + 1)
        # The split |m, n⟩ is the eigenvector of A†B + B†A with the eigenvalue m − n.
        kets = eigh_tridiagonal(np.zeros(total + 1), np.sqrt(k[1:] * (total - k[:-1])))[1]
        m = k[(k < levels) & (total - k < levels)]
        values = (kets * np.sign(kets[-1])).T[m] * (-1.0) ** ((total - k) // 2) / np.pi**0.5
        rows, columns = np.meshgrid(m * levels + total - m, (total - k) * size + k, indexing="ij")
        entries.append((values.ravel(), rows.ravel(), columns.ravel()))
    values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
    return coo_array((values, (rows, columns)), shape=(levels**2, size**2)).tocsr()


@lru_cache(maxsize=6)
def wigner_matrix(grid: Grid, levels: int) -> np.ndarray:
    """(N², P·Q): the map of each entry of a state's real vector. One product with it is quickest for many states."""
    if levels**2 * np.prod(grid.shape) > _MAX_ENTRIES:
        raise QdistError(f"{levels} levels on a grid of {grid} are past the limit; use fewer levels or points.")
    return WignerTransform(grid, levels).maps(np.eye(levels**2)).reshape(levels**2, -1)


def wigner_maps(vectors: np.ndarray, grid: Grid) -> np.ndarray:
    """(…, N²) → (…, P, Q), in the vectors' precision."""
    matrix = _in_precision(grid, round(vectors.shape[-1] ** 0.5), vectors.dtype)
    return (vectors.reshape(-1, len(matrix)) @ matrix).reshape(*vectors.shape[:-1], *grid.shape)


@lru_cache(maxsize=6)
def _in_precision(grid: Grid, levels: int, precision: np.dtype) -> np.ndarray:
    return flushed(wigner_matrix(grid, levels), precision)


def flushed(values: np.ndarray, precision: np.dtype | type) -> np.ndarray:
    """Without the tiniest entries, whose products would be subnormal numbers and very slow."""
    return np.where(np.abs(values) < 1e-15, 0, values).astype(precision)


def mass_outside(vectors: np.ndarray, grid: Grid) -> np.ndarray:
    """The share of each state (…, N²) beyond the grid's edges, by the midpoint rule on a fine grid of its own."""
    axes = [(low + (high - low) / 128, high - (high - low) / 128, 64) for low, high, _ in (grid.q, grid.p)]
    fine = Grid(q=axes[0], p=axes[1])
    return 1 - vectors @ (wigner_matrix(fine, round(vectors.shape[-1] ** 0.5)).sum(1) * fine.steps.prod())
