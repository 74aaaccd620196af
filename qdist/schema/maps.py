"""What Wigner maps mean. They are indexed [p, q], with q = √2 Re α, and integrate to 1."""

from dataclasses import dataclass
from typing import Annotated, Self

import numpy as np
from pydantic import AfterValidator, Field, model_validator

from qdist.schema.estimate import Estimate, Estimates
from qdist.settings import Settings

MAX_POINTS = 512
MAX_RATES = 12
Axis = tuple[float, float, int]
"""The first value, the last, and how many."""


def _rising(rates: tuple[float, ...]) -> tuple[float, ...]:
    if len(set(rates)) < len(rates) or min(rates, default=1) <= 0 or len(rates) > MAX_RATES:
        raise ValueError(f"give up to {MAX_RATES} different positive loss rates")
    return tuple(sorted(rates))


Rates = Annotated[tuple[float, ...], AfterValidator(_rising)]


class Grid(Settings):
    q: Axis = (-4, 4, 48)
    p: Axis = (-4, 4, 48)

    @model_validator(mode="after")
    def _ascends(self) -> Self:
        if not all(low < high and 8 <= points <= MAX_POINTS for low, high, points in (self.q, self.p)):
            raise ValueError(f"an axis is [low, high, points], with low below high and 8 to {MAX_POINTS} points")
        return self

    @property
    def axes(self) -> tuple[np.ndarray, np.ndarray]:
        """q, then p."""
        return np.linspace(*self.q), np.linspace(*self.p)

    @property
    def shape(self) -> tuple[int, int]:
        return self.p[2], self.q[2]

    @property
    def steps(self) -> np.ndarray:
        return np.array([(high - low) / (points - 1) for low, high, points in (self.q, self.p)])

    def integral(self, maps: np.ndarray) -> np.ndarray:
        return maps.sum((-1, -2), dtype=np.float64) * self.steps.prod()

    def matches(self, other: "Grid") -> bool:
        return bool(np.allclose([self.q, self.p], [other.q, other.p], rtol=0, atol=1e-3 * self.steps.min()))

    def __str__(self) -> str:
        return f"{self.p[2]}×{self.q[2]} over q {self.q[0]:g} to {self.q[1]:g} and p {self.p[0]:g} to {self.p[1]:g}"


class MapSpace(Settings):
    grid: Grid
    rates: Rates
    """Total loss rates, in inverse units of time. There are none for maps that came without."""
    hamiltonian: str | None = None
    shots: int | None = Field(None, ge=1)
    """A pixel; none for noiseless maps, or where it is not known."""
    contrast: float | None = Field(None, gt=0, exclude_if=lambda value: value is None)
    offset: float | None = Field(None, exclude_if=lambda value: value is None)
    """Those that were stated, in parity, and have been taken out of the maps."""
    echo: bool = Field(True, exclude_if=lambda value: value)
    """Whether H ran backwards for the second half of each fiducial sequence."""

    def __str__(self) -> str:
        rates = f"loss rates {', '.join(f'{rate:g}' for rate in self.rates)}" if self.rates else "no loss rates"
        shots = f"; {self.shots:,} shots a pixel" if self.shots else ""
        return f"Wigner maps of {self.grid}; {rates}{shots}{'' if self.echo else '; no echo'}"


@dataclass(frozen=True)
class Maps:
    """B states, each measured at R loss rates after the noise has acted for `time`."""

    space: MapSpace
    wigner: np.ndarray
    """(B, R, P, Q)"""
    time: np.ndarray
    """(B,)"""
    fiducial: bool = False
    """Whether that time was a fiducial sequence, and the clean map is its reference."""


def as_measured(
    contrast: Estimate, offset: Estimate, space: MapSpace, taken_contrast: float = 1, taken_offset: float = 0
) -> Estimates:
    """The apparatus's own contrast and offset, in parity, from those that are left in maps.

    The `space` holds what was stated of them, and more may have been taken out since.
    """
    stated = space.contrast or 1
    scale = stated * taken_contrast
    in_parity = np.pi * (scale * offset.value + stated * taken_offset) + (space.offset or 0)
    return {
        "contrast": Estimate(scale * contrast.value, scale * contrast.error),
        "offset": Estimate(in_parity, np.pi * scale * offset.error),
    }


def with_shot_noise(maps: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    """Each pixel as a binomial estimate of the displaced parity πW."""
    even = rng.binomial(shots, ((1 + np.pi * maps) / 2).clip(0, 1))
    return ((2 * even / shots - 1) / np.pi).astype(maps.dtype)


def pixel_noise(maps: np.ndarray, shots: int | None) -> np.ndarray:
    """A pixel's standard error (B,) in maps (B, …, P, Q).

    Without `shots` it is read from the finest checkerboard pattern, which a well-sampled map does not hold.
    """
    if shots:
        return np.full(len(maps), 1 / (np.pi * shots**0.5))
    order = min(14, min(maps.shape[-2:]) // 2)
    gain = np.square(np.diff(np.eye(order + 1), order)).sum()
    finest = np.diff(np.diff(maps.astype(np.float64), order, -1), order, -2) / gain
    return np.sqrt(np.square(finest).reshape(len(maps), -1).mean(1)).clip(1e-9)


def similarity(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The paper's Eq. 7: the cosine between maps (…, P, Q). It is blind to their scale."""
    dot = lambda a, b: np.einsum("...pq,...pq->...", a, b, dtype=np.float64)  # noqa: E731
    return dot(first, second) / np.sqrt(dot(first, first) * dot(second, second)).clip(1e-300)
