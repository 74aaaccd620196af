"""What a map shows at a glance: how many Fock levels it asks for, and the level of its background."""

import numpy as np

from qdist.schema.maps import Grid, pixel_noise

CUTOFFS = (6, 9, 12, 16, 20, 25, 31, 38, 46, 55, 64)
"""Maps that share one of these share much of the work."""
MAX_LEVELS = CUTOFFS[-1]


def cutoff_for(levels: float) -> int:
    return next((cutoff for cutoff in CUTOFFS if cutoff >= levels), MAX_LEVELS)


def husimi(maps: np.ndarray, grid: Grid) -> np.ndarray:
    """Maps (…, P, Q) blurred by the vacuum's. No state's is negative, and little noise is left in it."""
    along_q, along_p = _blurs(grid)
    return along_p @ maps @ along_q.T


def reach(maps: np.ndarray, grid: Grid) -> np.ndarray:
    """The photon number (B,) up to which each map (B, P, Q) has something to show: far out, or in fine fringes."""
    (q, p), (along_q, along_p) = grid.axes, _blurs(grid)
    noise = np.minimum(pixel_noise(maps, None), maps.std((1, 2)))[:, None, None]
    blurred = husimi(maps, grid)
    blurred -= np.quantile(blurred, 0.2, axis=(1, 2), keepdims=True)
    gain = np.outer(np.linalg.norm(along_p, axis=1), np.linalg.norm(along_q, axis=1))
    far = _clear(blurred, 6 * noise * gain, 0.03) * (q**2 + p[:, None] ** 2) / 2

    # The fringes of a cat of n photons have the wave number √(8n), also in a window that shows nothing else of it.
    taper = np.outer(np.hanning(len(p)), np.hanning(len(q)))
    spectrum = np.abs(np.fft.fft2(taper * (maps - maps.mean((1, 2), keepdims=True))))
    k_q, k_p = (2 * np.pi * np.fft.fftfreq(len(axis), step) for axis, step in zip((q, p), grid.steps, strict=True))
    fine = _clear(spectrum, 5 * noise * np.linalg.norm(taper), 0.2) * (k_q**2 + k_p[:, None] ** 2) / 8
    return np.maximum(far, fine).max((1, 2))


def shows_anything(wigner: np.ndarray, grid: Grid) -> bool:
    """Whether a map (P, Q) is more than a constant with white noise, whose spectrum is flat."""
    power = np.square(np.abs(np.fft.fft2(wigner - wigner.mean(dtype=float))))
    is_coarse = grid.steps.max() > 0.6  # a state may then fill all frequencies too
    return bool(np.ptp(wigner) > 0 and (is_coarse or power.max() > 20 * np.median(power)))


def _clear(signal: np.ndarray, noise: np.ndarray, share: float) -> np.ndarray:
    return signal > np.maximum(noise, share * signal.max((1, 2), keepdims=True))


def _blurs(grid: Grid) -> list[np.ndarray]:
    kernels = [np.exp(-((axis[:, None] - axis) ** 2)) for axis in grid.axes]
    return [kernel / kernel.sum(1, keepdims=True) for kernel in kernels]
