"""What `ShadowEstimator` gives of shots in local bases. No two settings need share a token, so nothing is counted."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import astuple
from functools import reduce
from itertools import groupby

import numpy as np

from qdist.moments.base import StringSums
from qdist.moments.purities import has_pairs
from qdist.moments.regression import FittedMoments, Regression, can_fit, variance_of
from qdist.moments.settings import SettingShots
from qdist.properties.base import LocalProperty
from qdist.properties.entropy import Entropy, MutualInformation
from qdist.schema.estimate import Estimate
from qdist.schema.pauli import PauliString, PauliSum
from qdist.shadows.many_sites import ManySites

_NUMBERS_AT_ONCE = 1 << 21
_SHARED = 10  # shots a setting
_MOST_SOLVED = 1000  # settings
_LUCK = 1.3
"""For each site of a long string, about the factor on the variance that random settings give it. Few carry it all."""


def of_sets(shots: SettingShots, sets: np.ndarray) -> Iterator[FittedMoments]:
    """Of single sites or pairs (B, k), some at a time."""
    at_once = max(1, _NUMBERS_AT_ONCE // max(len(shots.bits), 9 * len(shots.counts)))
    return (FittedMoments(sets[start : start + at_once], shots) for start in range(0, max(1, len(sets)), at_once))


def of_subsystem(whole: ManySites, item: LocalProperty) -> Estimate:
    """An entropy comes from pairs of shots within a setting where it can, which imprecise rotations do not bias."""
    if not whole.reaches(item.sites):
        return whole.estimate(item)
    shots = whole.shots(item.sites)
    is_shared = has_pairs(shots) and shots.counts.mean() >= _SHARED and shots.are_random
    if can_fit(shots, shots.sites) and not (is_shared and isinstance(item, Entropy | MutualInformation)):
        quantities = item.of_moments(FittedMoments(np.arange(shots.sites)[None], shots))
        found = Estimate.joined([quantity.estimate for quantity in quantities], np.concatenate)
        if np.isfinite(found.value).any():
            return found
    return whole.estimate(item)


def string_sums(shots: SettingShots, strings: Sequence[PauliString]) -> StringSums:
    """Of strings of up to `MOST_SITES`, as `Regression.strings`."""
    found = np.zeros((5, len(strings)))
    for sites, group in groupby(enumerate(strings), lambda pair: [site for site, _ in pair[1]]):
        numbers, own = zip(*group, strict=True)
        if can_fit(shots, len(sites)):
            places = (np.array(own)[..., 1] - 1) @ 3 ** np.arange(len(sites))[::-1]
            found[:, numbers] = np.array(astuple(Regression(shots, np.array([sites])).strings))[:, 0, places]
    return StringSums(*found)


def of_observables(shots: SettingShots, observables: Sequence[PauliSum]) -> Estimate:
    """NaN for those that the settings do not determine."""
    fits: dict[tuple[int, ...], Regression] = {}
    return Estimate(*np.transpose([_of_observable(shots, observable, fits) for observable in observables]))


def _of_observable(
    shots: SettingShots, observable: PauliSum, fits: dict[tuple[int, ...], Regression]
) -> tuple[float, float]:
    """The last of the `fits` is kept, since the strings on one set of sites tend to come together."""
    by_sites = defaultdict(list)
    for coefficient, string in observable.terms:
        by_sites[tuple(site for site, _ in string)].append((coefficient, [axis - 1 for _, axis in string]))
    value, floor = sum(coefficient for coefficient, _ in by_sites.pop((), ())), 0.0
    influences, by_calibration = np.zeros(len(shots.bits)), np.zeros((2, shots.sites))
    for sites, terms in by_sites.items():
        coefficients, letters = map(np.array, zip(*terms, strict=True))
        if can_fit(shots, len(sites)):
            fit = fits.get(sites) or Regression(shots, np.array([sites]))
            fits.clear()
            fits[sites] = fit
            slopes = np.bincount(letters @ 3 ** np.arange(len(sites))[::-1], coefficients, 3 ** len(sites))[None]
            if not fit.determines(slopes):
                return np.nan, np.nan
            weights, residuals, own = fit.weights(slopes)[0], fit.residuals[0], (slopes * fit.means).sum()
            floor += (2 * own * (weights**2 @ shots.counts) / max(np.square(slopes).sum(), 1e-300)) ** 2
            influences += weights[shots.setting] * residuals
        else:
            if not (found := _long_strings(shots, sites, coefficients, letters)):
                return np.nan, np.nan
            own, of_shots, least = found
            influences, floor = influences + of_shots, floor + max(least - variance_of(of_shots, shots), 0)
        value += own
        by_calibration[:, sites] += [[own], [own / 2]]
    of_calibration = shots.calibration_variance(np.arange(shots.sites), *by_calibration).sum()
    return value, np.sqrt(variance_of(influences, shots) + floor + of_calibration)


def _long_strings(
    shots: SettingShots, sites: tuple[int, ...], coefficients: np.ndarray, letters: np.ndarray
) -> tuple[float, np.ndarray, float] | None:
    """Their sum, each shot's influence, and the least variance: the plain shadow, or else settings that span them."""
    axes, counts, size = shots.axes[:, sites], shots.counts, coefficients @ coefficients
    along = axes[:, np.arange(len(sites)), letters].prod(2) @ coefficients
    parities = reduce(np.multiply, shots.outcomes[list(sites)])
    if shots.are_random:
        least = 3.0 ** len(sites) / len(parities) + _LUCK ** len(sites) / (2 * len(counts))
        values = 3.0 ** len(sites) * along[shots.setting] * parities
        return (values.mean(), (values - values.mean()) / len(values), size * least) if least < 1 else None
    nearest, weights = np.argsort(-np.abs(along))[:_MOST_SOLVED], np.zeros(len(counts))
    overlaps = reduce(np.multiply, (own @ own.T for own in axes[nearest].swapaxes(0, 1)))
    weights[nearest] = np.linalg.lstsq(overlaps * counts[nearest], along[nearest], rcond=1e-9)[0]
    if abs(weights * counts @ along - size) > 1e-4 * size:
        return None
    means = shots.by_setting(parities) / counts
    residuals = parities - (means * counts / (counts + 2))[shots.setting]  # never all 0, also where all shots agree
    return weights * counts @ means, weights[shots.setting] * residuals, 0
