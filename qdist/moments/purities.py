"""Purities of up to 14 sites from random settings, by pairs of shots: within a setting, or else across settings.

tr ρ² = 2^−k Σ_A 3^|A| · the mean, over settings, of the squared mean product of the outcomes on the sites A. Taken
from pairs of shots of one setting, this is the Hamming-distance estimator (Elben et al., 2018; Brydges et al., 2019).
"""

from collections.abc import Callable, Sequence
from functools import reduce
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from qdist.moments.regression import Regression, products
from qdist.moments.settings import SettingShots
from qdist.schema.qubit_products import on_each_qubit, sizes_of_sets

Control = Callable[[np.ndarray], np.ndarray]
"""For some of the sites: what a known state gives in each setting (S,), less its purity."""

_NUMBERS_AT_ONCE = 1 << 21
_FEWEST_SETTINGS = 20
_BETWEEN_SETTINGS = 0.3  # about the variance that a pure state's settings have, for weights and choices alone
_WIDEST_BAR = 0.5
_MOST_PRODUCTS = 3e11
_MOST_FITS = 2e8


class Purities(NamedTuple):
    values: np.ndarray
    """(n,)"""
    covariance: np.ndarray
    """(n, n)"""


class _Purity(NamedTuple):
    value: float
    influences: np.ndarray
    """(S,)"""
    least_variance: float
    """That of the maximally mixed state. Rare pairs carry the variance, and may all be absent."""
    by_calibration: np.ndarray
    """(2, k), as `SettingShots.calibration_variance` takes them."""


def purities(shots: SettingShots, parts: Sequence[np.ndarray], control: Control | None = None) -> Purities | None:
    """Of these parts of the sites, by the estimator that suits the settings; None if neither could say anything."""
    within = 1 / _precisions(shots, shots.sites).sum().clip(1e-300) if has_pairs(shots) else np.inf
    across = _variance_across(shots, shots.sites) + 4 * _BETWEEN_SETTINGS / max(len(shots.counts), 1)
    if len(shots.bits) * 4.0**shots.sites > _MOST_PRODUCTS:
        across = np.inf
    if not shots.are_random or min(within, across) > _WIDEST_BAR**2:
        return None
    # Pairs across settings also take the rotations to be exact, so they must be clearly the better.
    found = [_within(shots, part, control) if within < 2 * across else _across(shots, part) for part in parts]
    values, influences, least, slopes = map(np.array, zip(*found, strict=True))
    covariance = influences @ influences.T
    for number in np.flatnonzero(shots.calibration.any(1)):
        (whole, rest), (of_zero, of_one) = slopes[..., number].T, shots.calibration[number] / 4
        covariance += of_zero * np.outer(rest + whole, rest + whole) + of_one * np.outer(rest - whole, rest - whole)
    return Purities(values, covariance + np.diag((least - np.square(influences).sum(1)).clip(0)))


def has_pairs(shots: SettingShots) -> bool:
    return bool((shots.counts > 1).sum() >= _FEWEST_SETTINGS)


def _precisions(shots: SettingShots, sites: int) -> np.ndarray:
    pairs = shots.counts * (shots.counts - 1.0)
    return pairs / (_BETWEEN_SETTINGS * pairs + 2 * 2.5**sites)


def _variance_across(shots: SettingShots, sites: int) -> float:
    return (
        2 * (7.0**sites - 0.25**sites) / max(float(len(shots.bits)) ** 2 - np.square(1.0 * shots.counts).sum(), 1e-300)
    )


def _within(shots: SettingShots, part: np.ndarray, control: Control | None) -> _Purity:
    """Numbers of each setting whose mean over all settings is known take out most of the luck of the draw."""
    pairs, weights = shots.counts * (shots.counts - 1.0), _precisions(shots, len(part))
    weights /= weights.sum()
    sums, by_calibration = _pairs_within(shots, part, 3, weights / pairs.clip(1))
    controls = _fitted_controls(shots, part)
    if control:
        controls.append(control(part))
    design = np.column_stack([np.ones(len(pairs)), *controls]) * np.sqrt(weights)[:, None]
    solver, values = np.linalg.pinv(design, rcond=1e-6), sums / pairs.clip(1) * np.sqrt(weights)
    residuals = (values - design @ (solver @ values)) / (1 - np.einsum("sc,cs->s", design, solver)).clip(1e-3)
    least = 2 * (2.5 ** len(part) - 0.25 ** len(part)) * (weights**2 / pairs.clip(1)).sum()
    return _Purity(solver[0] @ values, solver[0] * residuals, least, by_calibration)


def _fitted_controls(shots: SettingShots, part: np.ndarray) -> list[np.ndarray]:
    """For 1, 2 and 3 sites: what their least-squares strings put in each setting's value, less its mean over all."""
    controls, settings = [], len(shots.counts)
    for size in range(1, min(len(part), 3) + 1):
        if (shots.counts > 1).sum() < 6 * 3**size + _FEWEST_SETTINGS or comb(len(part), size) * len(
            shots.bits
        ) > _MOST_FITS:
            break
        sets = np.array(list(combinations(part, size)))
        batches = -(-len(sets) * max(len(shots.bits), settings * 3**size) // _NUMBERS_AT_ONCE)
        fits = (Regression(shots, some) for some in np.array_split(sets, min(batches, len(sets))))
        controls.append(
            sum(3**size * np.square(fit.fitted).sum(0) - np.square(fit.means).sum() for fit in fits) / 2 ** len(part)
        )
    return controls


def _pairs_within(
    shots: SettingShots, part: np.ndarray, factor: int, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """2^−k Σ_A factor^|A| Σ_{m≠n} s_A(m) s_A(n) of each setting (S,), and `by_calibration` of its weighted sum."""
    size, of_sets = len(part), float(factor) ** sizes_of_sets(len(part)) / 2 ** len(part)
    matrices = np.stack([np.ones((size, 2)), shots.eigenvalues[part]], 1)[None]
    outcomes = shots.bits[:, part] @ (1 << np.arange(size))[::-1]
    sums, slopes = np.zeros(len(shots.counts)), np.zeros((2, shots.sites))
    shared = np.flatnonzero(shots.counts > 1)
    for first in range(0, len(shared), at_once := _NUMBERS_AT_ONCE >> size):
        some = shared[first : first + at_once]
        own = np.isin(shots.setting, some)
        cells = (some.searchsorted(shots.setting[own]) << size) + outcomes[own]
        histograms = np.bincount(cells, minlength=len(some) << size).reshape(len(some), 2**size).astype(float)
        totals = on_each_qubit(matrices, histograms)
        terms = (totals**2 - on_each_qubit(matrices**2, histograms)) * of_sets
        sums[some] = terms.sum(1)
        for place in range(size * shots.calibration.any()):
            halves, scaled = (array.reshape(len(some), 2**place, 2, -1) for array in (totals, totals * of_sets))
            slopes[0, part[place]] += 2 * weights[some] @ terms.reshape(halves.shape)[:, :, 1].sum((1, 2))
            slopes[1, part[place]] += 2 * weights[some] @ (halves[:, :, 0] * scaled[:, :, 1]).sum((1, 2))
    return sums, slopes


def _across(shots: SettingShots, part: np.ndarray) -> _Purity:
    """The overlap of the classical shadows of shots of different settings (Huang, Kueng and Preskill, 2020)."""
    count, size, middle = len(shots.bits), len(part), len(part) // 2
    batches = np.array_split(np.arange(count), 1 + count * 4 ** (size - middle) // _NUMBERS_AT_ONCE)

    def snapshots(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The Pauli components of each one's two halves."""
        along = 3 * shots.axes[shots.setting[rows]][:, part].swapaxes(0, 1) * shots.outcomes[part][:, rows, None]
        factors = np.concatenate([np.ones((size, len(rows), 1)), along], 2).astype(np.float32)
        return products([np.ones((len(rows), 1), np.float32), *factors[:middle]]), products(factors[middle:])

    total = reduce(np.add, (left.T @ right for left, right in map(snapshots, batches)))
    overlaps = np.concatenate([((left @ total) * right).sum(1, float) for left, right in map(snapshots, batches)])
    with_itself = (1 + 9 * shots.outcomes[part] ** 2).prod(0)
    sums = shots.by_setting(overlaps - with_itself) / 2**size - _pairs_within(shots, part, 9, 0 * shots.counts)[0]
    pairs = 1.0 * shots.counts * (count - shots.counts)
    value, least = sums.sum() / pairs.sum(), _variance_across(shots, size)
    influences = 2 * (sums - value * pairs) / pairs.sum()
    # Their squares hold the variance of the pairs twice over.
    influences *= np.sqrt(max(1 - least / max(influences @ influences, 1e-300), 0.5))
    by_calibration = np.zeros((2, shots.sites))
    by_calibration[0, part] = 1.5 * value  # as if three quarters of the strings were on each site
    return _Purity(value, influences, least, by_calibration)
