"""The maps of one state, and how far they may lie from it: by white noise, and by errors that many pixels share."""

from dataclasses import dataclass

import numpy as np
from scipy.fft import dctn

from qdist.bosons.operators import to_densities
from qdist.bosons.tomography.measurements import Calibration, Design
from qdist.schema.maps import MapSpace

PATTERNS = 16
"""What a model gets wrong is not independent from pixel to pixel, but lies in about so many patterns."""
_LEAST_VARIANCE = 1e-10


@dataclass(frozen=True)
class Noise:
    white: float
    """A pixel's variance."""
    pixels: int
    expected: float = 0.0
    """The sum of squares that the channel is known to get wrong."""
    patterns: float = PATTERNS

    def excess(self, squares: float) -> float:
        """The part of a sum of squared residuals that white noise cannot be, even by chance."""
        return max(0.0, squares - self.white * (self.pixels + 4 * np.sqrt(2 * self.pixels)))

    def variance(self, squares: float) -> float:
        """By which to weigh a pixel, if the best fit leaves this sum of squared residuals."""
        return self.white + max(self.expected, self.excess(squares)) / self.patterns + _LEAST_VARIANCE


@dataclass(frozen=True)
class Observation:
    """The maps of one state."""

    design: Design
    values: np.ndarray
    energy: float
    """The sum of its squared pixels."""
    start: np.ndarray
    """From `Design.nearest_states`."""
    noise: Noise

    @property
    def beyond(self) -> float:
        """The sum of squared residuals that no matrix on these levels avoids."""
        return max(0.0, self.energy - self.values @ self.values)

    @property
    def squares(self) -> float:
        """The sum of squared residuals of `start`."""
        return self.beyond + float(np.square(self.design.matrix @ self.start - self.values).sum())

    @property
    def populations(self) -> np.ndarray:
        return self.start[: -1 : self.design.levels + 1]

    @property
    def purity(self) -> float:
        return float(np.square(self.start[:-1]).sum() / max(self.populations.sum() ** 2, 1e-30))


def observe(design: Design, maps: np.ndarray, space: MapSpace, calibration: Calibration) -> list[Observation]:
    """Of maps (B, R, P, Q). Their white noise is that of their shots, unless their residuals show more."""
    values = design.values(maps)
    starts = design.nearest_states(values, calibration)
    ranks = (np.linalg.eigvalsh(to_densities(starts[:, :-1])) > 1e-3).sum(1)
    fitted = np.minimum(ranks * (2 * design.levels - ranks), len(design.matrix)) / maps.shape[1]
    found = []
    for own, residuals, value, start, count in zip(
        maps, maps - design.maps(starts), values, starts, fitted, strict=True
    ):
        white, energy = white_variance(residuals, count), float(np.square(own).sum())
        if (spare := design.pixels - len(value)) > design.pixels / 4:  # it needs no converged fit
            white = min(white, 1.1 * max(energy - value @ value, 0) / spare)
        noise = Noise(max(white, shot_variance(own, space)), design.pixels)
        found.append(Observation(design, value, energy, start, noise))
    return found


def shot_variance(maps: np.ndarray, space: MapSpace) -> float:
    """The mean binomial variance of these pixels; 0 if their shots are not known."""
    if not space.shots:
        return 0.0
    parity = np.pi * (space.contrast or 1) * maps
    return float((1 - np.square(parity).clip(max=1)).mean() / (np.pi**2 * max(space.shots - 1, 1)))


def white_variance(residuals: np.ndarray, fitted: float = 0) -> float:
    """From the upper half of the spatial frequencies of residuals (…, P, Q), of a fit of so many numbers a map."""
    rows, columns = residuals.shape[-2:]
    frequency = np.hypot(np.arange(rows)[:, None] / rows, np.arange(columns) / columns)
    power = np.square(dctn(residuals, axes=(-2, -1), norm="ortho"))[..., frequency >= np.median(frequency)]
    # A fit takes from the high frequencies only as far as the grid is too coarse for it.
    share = min(0.9, fitted / frequency.size)
    return float(power.mean() / (1 - share * min(1, 4 * share)))
