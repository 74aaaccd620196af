"""How far to trust maps that were cleaned without finding a state."""

import numpy as np

from qdist.schema.maps import Grid, Maps, pixel_noise

_MOST_RELATIVE_ERROR = 0.3  # a cosine similarity of about 0.95
_NEIGHBOURHOOD = 0.7  # in q and p: the vacuum's width


def error_beside(wigner: np.ndarray, other: np.ndarray, error: np.ndarray, grid: Grid) -> np.ndarray:
    """The error of maps (B, P, Q) that have none of their own, from `other` estimates of them that have one."""
    return np.sqrt(error**2 + _local_mean(np.square(wigner - other), grid))


def error_unmitigated(maps: Maps) -> np.ndarray:
    """About how far (B, P, Q) the least noisy maps lie from the clean ones: as far as a photon is likely to be lost."""
    grid, noisy = maps.space.grid, maps.wigner[:, 0]
    lost = np.expm1(np.clip(_photons(maps) * maps.space.rates[0] * maps.time, 0, 1))
    noise = pixel_noise(maps.wigner, maps.space.shots)
    return np.sqrt(lost[:, None, None] ** 2 * _local_mean(noisy**2, grid) + noise[:, None, None] ** 2)


def is_poorly_known(wigner: np.ndarray, error: np.ndarray) -> np.ndarray:
    """(B,)"""
    return np.square(error).sum((1, 2)) > _MOST_RELATIVE_ERROR**2 * np.square(wigner).sum((1, 2))


def widened(error: np.ndarray, flagged: np.ndarray, grid: Grid) -> np.ndarray:
    """A flagged map may lack half of a pure state's ∫W² = 1/2π."""
    unknown = flagged / (4 * np.pi * grid.integral(np.ones(grid.shape)))
    return np.sqrt(error**2 + unknown[:, None, None]).astype(np.float32)


def fringes_lost(maps: Maps) -> np.ndarray:
    """Whether a state of this size (B,) could have had fringes that are now below the shot noise.

    Those of a cat with n̄ photons fade as exp(−2 n̄ (1 − e^{−κt})). Nothing in such maps tells if they were there.
    """
    kept = np.exp(-np.outer(maps.time, maps.space.rates).clip(max=30))
    contrast = np.exp(-2 * _photons(maps)[:, None] * (1 - kept))
    # Fringes of full contrast have ∫W² = 1/4π.
    signal = np.sqrt(np.square(contrast).sum(1) / (4 * np.pi * maps.space.grid.steps.prod()))
    return signal < 3 * pixel_noise(maps.wigner, maps.space.shots)


def _photons(maps: Maps) -> np.ndarray:
    """The mean number (B,) before the loss."""
    grid, noisy = maps.space.grid, maps.wigner[:, 0]
    q, p = grid.axes
    # The corners show any offset, which would pass for many photons.
    energy = (q**2 + p[:, None] ** 2) / 2
    noisy = noisy - noisy[:, energy > np.quantile(energy, 0.9)].mean(1)[:, None, None]
    now = (grid.integral(noisy * energy) / grid.integral(noisy).clip(0.3) - 0.5).clip(0)
    return now * np.exp((maps.time * maps.space.rates[0]).clip(max=30))


def _local_mean(squares: np.ndarray, grid: Grid) -> np.ndarray:
    from scipy.ndimage import gaussian_filter

    return gaussian_filter(squares, _NEIGHBOURHOOD / grid.steps[::-1], axes=(-2, -1))
