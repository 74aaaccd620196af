"""Sums over all pairs of sites, from one state's shots.

Each pair's mean is over the shots that measure both of its sites, and matrix products give them all. Pairs share their
shots, so the variance of a sum is that of each shot's influence on it, added up over the pairs.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
from numba import njit

from qdist.errors import QdistError
from qdist.moments.base import StringSums
from qdist.moments.frames import Frame
from qdist.moments.settings import SettingShots
from qdist.properties.pair_sums import PairSums, Waves
from qdist.properties.spatial import SpatialProperty
from qdist.schema.estimate import Estimate
from qdist.schema.space import RecordSpace

_SHOTS_MULTIPLIED, _SHOTS_AT_ONCE = 4096, 256
_MOST_WORK, _FEWEST_SHOTS = 2 * 10**9, 256
"""Of a pair in a shot. Past it, an even share of the shots shows the scatter of them all."""
_TINY = 1e-150


class _Products(NamedTuple):
    """Sums over the shots (L + 1, L + 1), for the values v and the weights w of one axis."""

    weight: np.ndarray
    """Σ w_i w_j"""
    total: np.ndarray
    """Σ v_i v_j"""
    halves: np.ndarray
    """Σ v_i w_j"""
    products: np.ndarray
    """Σ v_i w_i v_j w_j"""
    weight_squares: np.ndarray


class _Pairs(NamedTuple):
    """Each field but the last is (P,)."""

    means: np.ndarray
    """0 where too few shots tell."""
    is_known: np.ndarray
    shares: np.ndarray
    """Of a unit of weight in the mean, enlarged by what the mean takes from the scatter about it."""
    unseen: np.ndarray
    shots: np.ndarray
    of_sites: np.ndarray
    """(L + 1,): each site's own mean."""


@dataclass(frozen=True, eq=False)
class SpatialShots:
    space: RecordSpace
    frame: Frame
    records: np.ndarray
    """(M, L)"""
    _known: dict[int, _Products] = field(default_factory=dict, init=False)

    def estimate(self, item: SpatialProperty) -> Estimate:
        """NaN where it needs a pair that too few shots measure."""
        sums, axes = item.sums, self._axes(item)
        means, shots = np.mean([own.means for own in axes], 0), np.mean([own.shots for own in axes])
        values = sums(np.where(np.all([own.is_known for own in axes], 0), means, np.nan))
        unseen = sums.independent_variance(np.mean([own.unseen for own in axes], 0) / len(axes))
        variance = self._variance(item, axes) + unseen + self._calibration_variance(item, axes)
        if item.is_connected:  # the product of two means errs in second order, even where each is 0
            variance += 2 * (values / max(shots, 1)) ** 2
        return Estimate(values, np.where(np.isnan(values), np.nan, np.sqrt(variance)))

    def by_job(self, item: SpatialProperty, job: np.ndarray) -> tuple[np.ndarray, np.ndarray, StringSums]:
        """Each value's part along each axis, as if it were the mean of one string, given each shot's `job` (M,).

        They are the jobs' weights and totals (G, C, axes), and the sums (C, axes) of all. Each mean is taken as 0.
        """
        shape = job.max() + 1, len(item.labels), len(item.axes)
        weights, pulls, variance = np.zeros(shape), np.zeros(shape), np.zeros(shape[1:])
        for shots, influences in self._influences(item, self._axes(item), np.arange(len(job))):
            is_of_job = job[shots] == np.arange(len(weights))[:, None]
            for number, axis in enumerate(item.axes):
                present = self._outcomes(axis, shots)[1][:-1].sum(0)
                weights[..., number] += (is_of_job @ present**2)[:, None]
                pulls[..., number] += is_of_job @ influences[number].T
            variance += np.square(influences, dtype=float).sum(2).T
        weight, nothing = weights.sum(0), np.zeros(variance.shape)
        return weights, pulls * weight, StringSums(weight, nothing, variance * weight**2, nothing, weight)

    def _axes(self, item: SpatialProperty) -> list[_Pairs]:
        i, j = item.sums.pairs.T
        found = []
        for axis in item.axes:
            matrices = self._products(axis)
            weight, total, halves, products, weight_squares = (matrix[i, j] for matrix in matrices)
            strings = StringSums(weight, total, total, total, weight_squares)
            means, shots = strings.means, strings.shots
            inflation = shots / np.maximum(shots - 1, 1)
            if item.is_connected:  # no shot is paired with itself in ⟨σ_i⟩⟨σ_j⟩, which would bias it
                apart = np.maximum(weight**2 - weight_squares, _TINY)
                means = means - (halves * matrices.halves[j, i] - products) / apart
            is_known = shots > item.is_connected + 1e-4
            shares = strings.share * (inflation if item.is_connected else np.sqrt(inflation))
            of_sites = matrices.total[-1] / np.maximum(matrices.weight[-1], _TINY)
            found.append(_Pairs(np.where(is_known, means, 0), is_known, shares, strings.unseen, shots, of_sites))
        return found

    def _products(self, axis: int) -> _Products:
        if axis not in self._known:
            found = _Products(*np.zeros((5, self.space.sites + 1, self.space.sites + 1)))
            for start in range(0, self._count, _SHOTS_MULTIPLIED):
                shots = np.arange(start, min(start + _SHOTS_MULTIPLIED, self._count))
                for matrix, part in zip(found, _multiplied(*self._outcomes(axis, shots)), strict=True):
                    matrix += part
            self._known[axis] = found
        return self._known[axis]

    @property
    def _count(self) -> int:
        return len(self._settings.bits if self._settings else self.records)

    @cached_property
    def _settings(self) -> SettingShots | None:
        """Of shots in local bases."""
        if not self.space.has_local_bases:
            return None
        shots = SettingShots.of(self.records, self.space.measurement, range(self.space.sites), exact_readout=True)
        if not (np.abs(shots.axes).max(2) > 1 - 1e-6).all() and not shots.are_random:
            raise QdistError(
                "sums over all pairs need Pauli bases or many random ones, and these local bases are neither; ask "
                "for all pairs, or for an --observable."
            )
        return shots

    def _outcomes(self, axis: int, shots: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values and the weights (L + 1, n) of these shots. The last site is the identity."""
        values, weights = np.ones((2, self.space.sites + 1, len(shots)), np.float32)
        if settings := self._settings:
            along = settings.axes[settings.setting[shots], :, axis - 1].T
            values[:-1], weights[:-1] = along * settings.outcomes[:, shots], along**2
            return values, weights
        tokens = np.minimum(self.records[shots], np.uint8(self.space.tokens))
        _look_up(tokens, self.frame.values[:, axis], values)
        _look_up(tokens, self.frame.weights[:, axis], weights)
        return values, weights

    def _influences(
        self, item: SpatialProperty, axes: list[_Pairs], shots: np.ndarray
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Some of these shots at a time, with how far each moves each sum along each axis (axes, C, n)."""
        sums = item.sums
        factors = [np.array([own.shares, own.shares * own.means]) * sums.weights for own in axes]
        waves = self._plain_waves(item)
        middles = [sums(own.means) - sums.constant for own in axes] if waves else []
        for start in range(0, len(shots), _SHOTS_AT_ONCE):
            some, found = shots[start : start + _SHOTS_AT_ONCE], []
            for number, (axis, own, of_pairs) in enumerate(zip(item.axes, axes, factors, strict=True)):
                values, weights = self._outcomes(axis, some)
                if waves:
                    of_shots = sums.weights[0] * waves.of_products(values[:-1])
                    found.append(own.shares[0] * (of_shots - middles[number][:, None]))
                    continue
                if item.is_connected:
                    values -= own.of_sites[:, None] * weights
                found.append(sums.mixed(partial(_of_groups, sums, of_pairs, values, weights)))
            yield some, np.array(found)

    def _plain_waves(self, item: SpatialProperty) -> Waves | None:
        """A structure factor's, if each shot measures each site, and so has amplitudes of its own."""
        is_complete = all((self._products(axis).weight == self._count).all() for axis in item.axes)
        return item.sums.waves if is_complete and not self._settings else None

    def _variance(self, item: SpatialProperty, axes: list[_Pairs]) -> np.ndarray:
        """Shots that share a local setting share the luck of its draw, so they also count as one."""
        sums, count, columns = item.sums, self._count, len(item.labels)
        work = len(sums.pairs) + bool(sums.waves) * sums.groups * columns // 4
        is_thinned = not self._settings and not self._plain_waves(item)
        looked_at = min(count, max(_FEWEST_SHOTS, _MOST_WORK // work)) if is_thinned else count
        shots = np.sort(np.random.default_rng(0).choice(count, looked_at, replace=False))
        of_shots, of_settings = (
            np.zeros(columns),
            np.zeros((len(self._settings.counts) if self._settings else 0, columns)),
        )
        for some, parts in self._influences(item, axes, shots):
            influences = parts.mean(0, dtype=float)
            of_shots += np.square(influences).sum(1)
            if self._settings:
                np.add.at(of_settings, self._settings.setting[some], influences.T)
        return np.maximum(of_shots * count / max(looked_at, 1), np.square(of_settings).sum(0))

    def _calibration_variance(self, item: SpatialProperty, axes: list[_Pairs]) -> np.ndarray | float:
        if self.frame.covariance is None:
            return 0
        sums, sites = item.sums, self.space.sites
        terms = np.zeros((3, *sums.pairs.shape))
        for own in axes:
            means, whole = own.of_sites[sums.pairs], own.means[:, None] * np.ones(2)
            # An offset of a site's outcomes leaves a connected correlation as it is, and a loss enters both its terms.
            rest, polarised = (0 * whole, 2 * whole * means) if item.is_connected else (means[:, ::-1], whole * means)
            terms += np.array([whole, rest, polarised]) / len(axes)
        by_site = [sums.by_site(part, sites).ravel() for part in terms]
        variances = self.frame.calibration_variance(np.tile(np.arange(sites), len(item.labels)), *by_site)
        return variances.reshape(-1, sites).sum(1)


def _multiplied(values: np.ndarray, weights: np.ndarray) -> _Products:
    total = values @ values.T
    if (weights == 1).all():
        weight = np.array(weights.shape[1])
        return _Products(weight, total, total[:, -1:], total, weight)
    weight, halves, products, squares = weights @ weights.T, values @ weights.T, values * weights, weights**2
    if np.array_equal(squares, weights):
        return _Products(weight, total, halves, total, weight)
    return _Products(weight, total, halves, products @ products.T, squares @ squares.T)


def _of_groups(
    sums: PairSums, factors: np.ndarray, values: np.ndarray, weights: np.ndarray, first: int, stop: int
) -> np.ndarray:
    found = np.zeros((stop - first, values.shape[1]), np.float32)
    _add_influences(sums.pairs, sums.starts[first : stop + 1], factors, values, weights, found)
    return found


@njit(cache=True, nogil=True)
def _look_up(tokens: np.ndarray, table: np.ndarray, found: np.ndarray) -> None:
    for site in range(tokens.shape[1]):
        for shot in range(len(tokens)):
            found[site, shot] = table[site, tokens[shot, site]]


@njit(cache=True, nogil=True)
def _add_influences(
    pairs: np.ndarray,
    starts: np.ndarray,
    factors: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    found: np.ndarray,
) -> None:
    """Σ a v_i v_j − b w_i w_j over the pairs of each group, in each shot, for `factors` (2, P) a and b."""
    for group in range(len(found)):
        row = found[group]
        for pair in range(starts[group], starts[group + 1]):
            i, j = pairs[pair, 0], pairs[pair, 1]
            a, b = np.float32(factors[0, pair]), np.float32(factors[1, pair])
            v_i, v_j, w_i, w_j = values[i], values[j], weights[i], weights[j]
            for shot in range(len(row)):
                row[shot] += a * v_i[shot] * v_j[shot] - b * w_i[shot] * w_j[shot]
