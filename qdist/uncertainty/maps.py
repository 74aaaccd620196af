"""How far to trust maps that were cleaned without finding a state."""

import numpy as np

from qdist.schema.maps import Grid, Maps, pixel_noise

_MOST_RELATIVE_ERROR = 0.3  # a cosine similarity of about 0.95
_TAIL_MARGIN = 1.3
_NEIGHBOURHOOD = 0.7  # in q and p: the vacuum's width


def error_beside(wigner: np.ndarray, other: np.ndarray, error: np.ndarray, grid: Grid) -> np.ndarray:
    """The error of maps (B, P, Q) that have none of their own, from `other` estimates of them that have one."""
    return np.sqrt(error**2 + _local_mean(np.square(wigner - other), grid))


def error_unmitigated(maps: Maps, noise_share: float = 1) -> np.ndarray:
    """About how far (B, P, Q) the least noisy maps lie from the clean ones: as far as a photon is likely to be lost."""
    of_loss = np.expm1(_lost(maps)) * np.sqrt(_local_mean(maps.wigner[:, 0] ** 2, maps.space.grid))
    return np.hypot(of_loss, noise_share * pixel_noise(maps.wigner, maps.space.shots)[:, None, None])


def error_of_extrapolation(wigner: np.ndarray, tail: np.ndarray, maps: Maps) -> np.ndarray:
    """From the `tail` (B, P, Q) that the kept orders suggest for the rest of the series.

    That cannot be more than the noise did. Nor does it see what had already faded at the lowest rate, which shows
    only as a lack of purity.
    """
    grid, rates = maps.space.grid, maps.space.rates
    most = np.mean(rates) / rates[0] * _size(error_unmitigated(maps, 0.5 / len(rates) ** 0.5), grid)
    seen = _TAIL_MARGIN * tail * np.minimum(1, most / _size(tail, grid))
    lacking = _lost(maps) ** 2 * (1 - np.sqrt(2 * np.pi) * _size(wigner, grid)).clip(0)
    shape = np.sqrt(_local_mean(np.square(wigner), grid))
    return np.hypot(seen, lacking * shape / (np.sqrt(2 * np.pi) * _size(shape, grid)))


def _lost(maps: Maps) -> np.ndarray:
    """How many photons (B, 1, 1) have been lost at the lowest rate, up to one."""
    return np.clip(_photons(maps) * maps.space.rates[0] * maps.time, 0, 1)[:, None, None]


def _size(maps: np.ndarray, grid: Grid) -> np.ndarray:
    return np.sqrt(grid.integral(np.square(maps))).clip(1e-30)[:, None, None]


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
