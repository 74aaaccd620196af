"""The Wigner transform, as one real matrix that all states share."""

from functools import lru_cache

import numpy as np
from scipy.special import eval_genlaguerre, gammaln

from qdist.errors import QdistError
from qdist.schema.maps import Grid

_MAX_ENTRIES = 3 * 10**8


@lru_cache(maxsize=6)
def wigner_matrix(grid: Grid, levels: int) -> np.ndarray:
    """(N², P·Q): the map of each entry of a state's real vector.

    |m⟩⟨n| with n ≥ m gives (−1)^m √(m!/n!) (2α)^{n−m} e^{−2|α|²} L_m^{n−m}(4|α|²) / π.
    """
    if levels**2 * np.prod(grid.shape) > _MAX_ENTRIES:
        raise QdistError(f"{levels} levels on a grid of {grid} are past the limit; use fewer levels or points.")
    q, p = grid.axes
    doubled = 2**0.5 * (q + 1j * p[:, None]).ravel()
    radii, ring = np.unique(np.round(np.abs(doubled) ** 2, 12), return_inverse=True)
    matrix = np.empty((levels, levels, len(doubled)))
    for gap in range(levels):
        m = np.arange(levels - gap)[:, None]
        radial = (
            (-1) ** m * np.exp((gammaln(m + 1) - gammaln(m + gap + 1) - radii) / 2) * eval_genlaguerre(m, gap, radii)
        )
        kernel = radial[:, ring] * doubled**gap / np.pi
        matrix[m[:, 0], m[:, 0] + gap], matrix[m[:, 0] + gap, m[:, 0]] = (
            kernel.real - kernel.imag,
            kernel.real + kernel.imag,
        )
    return matrix.reshape(levels**2, -1)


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
