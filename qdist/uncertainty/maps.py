"""Which maps no model should be trusted on."""

from dataclasses import dataclass

import numpy as np

from qdist.schema.maps import Grid, Maps, pixel_noise

_FEATURES = 16  # a side


@dataclass(frozen=True)
class Familiar:
    """Outlines of some training maps, and how far a held-out one lay from the nearest of them."""

    outlines: np.ndarray
    distance: np.ndarray
    horizon: np.ndarray

    @classmethod
    def of(cls, trained: np.ndarray, held: np.ndarray, grid: Grid, horizon: float) -> "Familiar":
        """From maps (B, P, Q)."""
        known = _outlines(trained, grid, grid)
        return cls(
            known.astype(np.float32), 1 - (_outlines(held, grid, grid) @ known.T).max(1).min(), np.array(horizon)
        )

    def lacks(self, maps: Maps, trained_on: Grid) -> np.ndarray:
        """Whether each state's least noisy map (B,) is unlike all of them."""
        nearest = (_outlines(maps.wigner[:, 0], maps.space.grid, trained_on) @ self.outlines.T).max(1)
        return 1 - nearest > max(2 * self.distance, 0.45)


def _outlines(maps: np.ndarray, grid: Grid, window: Grid) -> np.ndarray:
    """Maps blurred over coarse cells of the `window`, which removes shot noise; of unit length."""
    blurs = []
    for axis, (low, high, _) in zip(grid.axes, (window.q, window.p), strict=True):
        centres, spacing = np.linspace(low, high, _FEATURES, retstep=True)
        blurs.append(np.exp(-2 * ((centres[:, None] - axis) / spacing) ** 2))
    coarse = (blurs[1] @ maps @ blurs[0].T).reshape(len(maps), -1)
    return coarse / np.linalg.norm(coarse, axis=1, keepdims=True).clip(1e-300)


def fringes_lost(maps: Maps) -> np.ndarray:
    """Whether a state of this size (B,) could have had fringes that are now below the shot noise.

    Those of a cat with n̄ photons fade as exp(−2 n̄ (1 − e^{−κt})). Nothing in such maps tells if they were there.
    """
    grid, rates = maps.space.grid, np.array(maps.space.rates)
    q, p = grid.axes
    noise = pixel_noise(maps.wigner, maps.space.shots)
    photons = (grid.integral(maps.wigner[:, 0] * (q**2 + p[:, None] ** 2) / 2) - 0.5).clip(0)
    kept = np.exp(-np.outer(maps.time, rates).clip(max=30))
    contrast = np.exp(-2 * photons[:, None] / kept[:, :1] * (1 - kept))
    # Fringes of full contrast have ∫W² = 1/4π.
    signal = np.sqrt(np.square(contrast).sum(1) / (4 * np.pi * grid.steps.prod()))
    return signal < 3 * noise
