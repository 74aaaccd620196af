"""Conditions that vary along few directions, so that a state has measured neighbours."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from qdist.schema.conditions import FEW_CONDITIONS
from qdist.uncertainty.process import Kernel, constant

MOST_DIRECTIONS = 3
_NEAR = 0.04
"""Of a sweep's length. So small a gap is unlikely to hide a feature that all the rest lacks."""
_ASIDE = 0.1
_UNCHECKED = 2.5  # spacings from the nearest measured condition


def directions(conditions: np.ndarray) -> int:
    """Along how many independent directions these rows (N, p) vary."""
    varying = conditions[:, np.ptp(conditions, axis=0) > 0]
    if not varying.size:
        return 0
    sizes = np.linalg.svd((varying - varying.mean(0)) / varying.std(0), compute_uv=False)
    rank = int((sizes > 1e-4 * sizes[0]).sum())
    return rank if 2 * rank < len(conditions) else varying.shape[1]  # few rows always lie in a plane


@dataclass(frozen=True, eq=False)
class Sweep:
    conditions: np.ndarray
    """(N, p): those that were measured."""
    frequencies: Sequence[tuple[int, float]] = ()
    """Of the fringes that the shots show, each with its column."""

    def coordinates(self, rows: np.ndarray) -> np.ndarray:
        """(Q, d): along each condition that varies, in steps between its distinct values."""
        return np.transpose([axis(rows[:, column]) for column, axis in self._axes.items()])

    def nearest(self, rows: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
        """The distances (Q, count) to so many measured conditions, and which those are."""
        return KDTree(self._points).query(self.coordinates(rows), range(1, 1 + min(count, len(self._points))))

    @cached_property
    def spacings(self) -> np.ndarray:
        """(N,): from each measured condition to the next."""
        return self.nearest(self.conditions, 2)[0][:, 1]

    @cached_property
    def left_out(self) -> np.ndarray:
        """(N, N): from values to how far each lies from a cubic spline through the others (Rippa, 1999)."""
        points, count = self._points / np.median(self.spacings), len(self._points)
        linear = np.column_stack([np.ones(count), points - points.mean(0)])
        cubes = cdist(points, points) ** 3 + 0.01 * np.eye(count)  # a little smoothing, for points that nearly coincide
        system = np.block([[cubes, linear], [linear.T, np.zeros([linear.shape[1]] * 2)]])
        inverse = np.linalg.pinv(system, 1e-14, hermitian=True)[:count, :count]
        return inverse / inverse.diagonal().clip(1e-12)[:, None]

    def near(self, rows: np.ndarray, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values (N, J) of the measured conditions, averaged around each row; and its distance (Q, 1) in spacings."""
        distances, nearest = self.nearest(rows, 4)
        weights = 1 / (distances + 0.3 * self.spacings[nearest[:, :1]]) ** 3
        weights /= weights.sum(1, keepdims=True)
        found = np.einsum("qk,qkj->qj", weights, values[nearest])
        return found, distances[:, :1] / (weights * self.spacings[nearest]).sum(1, keepdims=True)

    def novelty(self, rows: np.ndarray) -> np.ndarray:
        """(Q,): 0 as near to a measured condition as those are to each other, and 1 where no shot speaks."""
        # Points drawn at random fall in close pairs, so the second nearest says more of how far apart they are.
        usual = max(np.quantile(self.spacings, 0.9), 1.5 * np.median(self.nearest(self.conditions, 3)[0][:, 2]))
        spacing = max(usual, _NEAR * np.ptp(self._points, axis=0).min())
        found = (self.nearest(rows, 1)[0][:, 0] / spacing - 1) / (_UNCHECKED - 1)
        for measured, asked in zip(self.conditions.T, rows.T, strict=True):
            if len(values := np.unique(measured)) < FEW_CONDITIONS:  # nothing has shown what lies between so few
                found[~np.isclose(asked[:, None], values, 1e-6, 0).any(1)] = 1
        return np.maximum(found, self._aside(rows) / _ASIDE).clip(0, 1)

    def _aside(self, rows: np.ndarray) -> np.ndarray:
        """(Q,), in standard deviations: how far each lies off the line or plane of conditions that moved together."""
        swept, count = list(self._axes), directions(self.conditions)
        middle, unit = self.conditions[:, swept].mean(0), self.conditions[:, swept].std(0)
        within = np.linalg.svd((self.conditions[:, swept] - middle) / unit, full_matrices=False)[2][:count]
        offsets = (rows[:, swept] - middle) / unit
        return (np.abs(offsets - offsets @ within.T @ within).max(1) - 1e-3).clip(0)

    @cached_property
    def kernels(self) -> list[Kernel]:
        """Smooth ones of many lengths, a rough one, and damped oscillations."""
        extent, step = np.ptp(self._points, axis=0), np.median(self.spacings)
        lengths = np.geomspace(1.2 * step, 1.5 * np.linalg.norm(extent), 3 + int(np.log2(extent.max() / step)) // 2 * 2)
        found: list[Kernel] = [constant, partial(self._decaying, _rough, np.linalg.norm(extent) / 3)]
        found += [partial(self._decaying, _smooth, length) for length in lengths]
        if extent.min() < extent.max() / 2:  # a grid that is finer along one axis need not be smoother along it
            found += [partial(self._decaying, _smooth, share * extent) for share in (0.2, 0.5, 1.2)]
        for tones in [[tone] for tone in self.frequencies] + [list(self.frequencies)] * (len(self.frequencies) > 1):
            found += [partial(self._oscillating, tones, share * extent) for share in (0.12, 0.5, 3)]
        return found

    @cached_property
    def _axes(self) -> dict[int, "_Axis"]:
        distinct = enumerate(map(np.unique, self.conditions.T))
        return {column: _Axis.of(values) for column, values in distinct if len(values) > 1}

    @cached_property
    def _points(self) -> np.ndarray:
        return self.coordinates(self.conditions)

    def _decaying(
        self,
        shape: Callable[[np.ndarray], np.ndarray],
        length: float | np.ndarray,
        first: np.ndarray,
        second: np.ndarray,
    ) -> np.ndarray:
        return shape(cdist(self.coordinates(first) / length, self.coordinates(second) / length))

    def _oscillating(
        self, tones: Sequence[tuple[int, float]], length: np.ndarray, first: np.ndarray, second: np.ndarray
    ) -> np.ndarray:
        waves = [np.cos(frequency * (first[:, column, None] - second[:, column])) for column, frequency in tones]
        return (0.05 + 0.95 * np.mean(waves, 0)) * self._decaying(_smooth, length, first, second)


@dataclass(frozen=True)
class _Axis:
    start: float
    step: float
    is_logarithmic: bool

    @classmethod
    def of(cls, values: np.ndarray) -> "_Axis":
        """Logarithmic where that makes these rising values much more even."""
        is_logarithmic = values[0] > 0 and _unevenness(np.log(values)) < 0.4 * _unevenness(values)
        places = np.log(values) if is_logarithmic else values
        return cls(places[0], np.ptp(places) / (len(places) - 1), is_logarithmic)

    def __call__(self, values: np.ndarray) -> np.ndarray:
        return ((np.log(values.clip(1e-300)) if self.is_logarithmic else values) - self.start) / self.step


def _unevenness(values: np.ndarray) -> float:
    return np.diff(values).std() / np.ptp(values)


def _smooth(distances: np.ndarray) -> np.ndarray:
    """Matérn's, of order 5/2."""
    scaled = np.sqrt(5) * distances
    return (1 + scaled + scaled**2 / 3) * np.exp(-scaled)


def _rough(distances: np.ndarray) -> np.ndarray:
    return np.exp(-distances)
