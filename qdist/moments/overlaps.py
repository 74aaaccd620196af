"""The overlap tr ρσ of up to 14 sites with a known state σ, from shots in any bases.

The strings of each weight are a stratum. In it, those that the settings measure give the ratio of ρ to σ, and stand for
the rest. Where they measure all, this is the mean over matching shots; where a laboratory drew some of a target's
stabilisers, it is direct fidelity estimation (Flammia and Liu, 2011); and for random settings it is the classical
shadow with σ as a control variate, so that the luck of the draw adds little.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np
from numba import njit

from qdist.moments.regression import products
from qdist.moments.settings import SettingShots
from qdist.schema.qubit_products import sizes_of_sets

MOST_PRODUCTS = 1 << 34
"""Of shots and sets of sites."""
_NUMBERS_AT_ONCE = 1 << 20
_MOST_COMPARED = 32_000  # settings, with each other
_MOST_SOLVED = 3e9
_RIDGE = 0.05
_OWN_MEAN = 5  # shots of a setting, from which its noise is taken about their own mean


class Reference(Protocol):
    """A known state of the same sites."""

    def parities(self, axes: np.ndarray) -> np.ndarray:
        """(S, 2^k): the mean product of the outcomes along `axes` (S, k, 3), on each set of sites."""

    def purity_by_weight(self) -> np.ndarray:
        """(k + 1,): the part of the purity that the strings on 0, 1, 2, … sites have."""


class _Sums(NamedTuple):
    """Each has a last axis for the k + 1 strata."""

    found: np.ndarray
    """Each shot's weighted products of outcomes."""
    expected: np.ndarray
    """What σ gives for those of each setting."""
    noise: np.ndarray
    """The variance of all that is `found`, if the outcomes were random."""
    fourth_powers: np.ndarray
    """All that is `expected`, with each product weighted by its own square."""


@dataclass(frozen=True, eq=False)
class Overlap:
    shots: SettingShots
    reference: Reference

    @cached_property
    def shares(self) -> np.ndarray:
        """(k + 1,): each stratum's part of tr σ²."""
        return self.reference.purity_by_weight().clip(0)

    @cached_property
    def ratios(self) -> np.ndarray:
        """(k + 1,). A stratum that no shot measures takes after its neighbours."""
        found, expected, *_ = self._sums
        known = np.flatnonzero(self._totals > 0)
        measured = found.sum(0)[known] / self._totals[known]
        ratios = np.interp(np.arange(expected.shape[1]), known, measured.clip(0, 1))
        ratios[known] = measured
        return ratios

    def variance(self, slopes: np.ndarray) -> float:
        """Of Σ slopes · ratios, without what `unmeasured` adds."""
        shots, (found, expected, *_) = self.shots, self._sums
        of_shot = (expected / shots.counts[:, None])[shots.setting]
        scaled = (found - self.ratios * of_shot) * np.divide(
            slopes, self._totals, where=self._totals > 0, out=0 * slopes
        )
        within, _ = self._scatter(scaled.sum(1))
        _, between = self._scatter(scaled @ np.sqrt(1 - self._coverage))
        # As if two more shots had disagreed, so that it is not 0 when all agree.
        matching = self._totals**2 / (expected**2 / shots.counts[:, None]).sum(0).clip(1e-300)
        unseen = np.square(slopes * 2 / (matching + 2) * (matching > 0))[1:].sum()
        on_a_site = np.full(shots.sites, slopes * self.ratios @ np.arange(len(slopes)) / shots.sites)
        return (
            within
            + between
            + unseen
            + shots.calibration_variance(np.arange(shots.sites), on_a_site, on_a_site / 2).sum()
        )

    def unmeasured(self, slopes: np.ndarray) -> float:
        """The error from strings that others stand for, which their scatter cannot show.

        Those others may be few. And settings that were chosen say little of the rest, unless they are σ's stabilisers.
        """
        _, expected, _, fourth_powers = self._sums
        settings = self._totals**2 / np.square(expected).sum(0).clip(1e-300)
        doubt = 1.5 / np.maximum(settings, 2)
        if not self.shots.are_random:
            doubt = np.maximum(doubt, 0.6 * np.sqrt((1 - fourth_powers / self._totals.clip(1e-300)).clip(0)))
        return float(np.linalg.norm(slopes * (1 - self._coverage) * doubt))

    def _scatter(self, influences: np.ndarray) -> tuple[float, float]:
        """The variance from the shots within settings, and what the settings' means add to it."""
        counts, sums = self.shots.counts, self.shots.by_setting(influences)
        squares = self.shots.by_setting(influences**2)
        within = np.where(
            counts >= _OWN_MEAN, (squares - sums**2 / counts) * counts / (counts - 1).clip(1), squares
        ).sum()
        return within, max(sums @ sums - within, 0)

    @cached_property
    def _totals(self) -> np.ndarray:
        """Of what is `expected`; 0 where so little of σ was measured that the ratio's noise would pass 1."""
        totals = self._sums.expected.sum(0)
        return np.where((totals > 1e-12) & (totals**2 >= 0.99 * self._sums.noise), totals, 0)

    @cached_property
    def _coverage(self) -> np.ndarray:
        """(k + 1,): how much of each stratum the settings determine by themselves."""
        if not (self._is_pauli or self._is_solved):
            return np.eye(len(self.shares))[0]
        return np.minimum(self._totals / (2**self.shots.sites * self.shares).clip(1e-300), 1)

    @cached_property
    def _is_pauli(self) -> bool:
        return len(self.shots.counts) <= _MOST_COMPARED and bool((self.shots.axes.max(2) > 1 - 1e-9).all())

    @cached_property
    def _is_solved(self) -> bool:
        return len(self.shots.counts) ** 3 << self.shots.sites <= _MOST_SOLVED and not self.shots.are_random

    @cached_property
    def _sums(self) -> _Sums:
        shots, size, settings = self.shots, self.shots.sites, len(self.shots.counts)
        strata, at_once = np.eye(size + 1)[sizes_of_sets(size)], max(1, _NUMBERS_AT_ONCE >> size)
        sums = _Sums(np.zeros((len(shots.bits), size + 1)), np.zeros((settings, size + 1)), *np.zeros((2, size + 1)))
        together = settings if self._is_solved else at_once
        for first in range(0, settings, together):
            own = slice(first, min(first + together, settings))
            parities, counts = self.reference.parities(shots.axes[own]), shots.counts[own]
            weights = self._weights(parities, own)
            sums.expected[own] = (weights * parities) @ strata * counts[:, None]
            sums.noise[:] += counts @ weights**2 @ strata
            if not shots.are_random:
                sums.fourth_powers[:] += counts @ (weights * parities**3) @ strata
            for start in range(shots.starts[own.start], shots.starts[own.stop], at_once):
                rows = slice(start, min(start + at_once, shots.starts[own.stop]))
                factors = np.stack([np.ones_like(shots.outcomes[:, rows]), shots.outcomes[:, rows]], -1)
                signs = products([products(half) for half in np.array_split(factors, min(size, 2))])
                sums.found[rows] = np.multiply(signs, weights[shots.setting[rows] - first], out=signs) @ strata
        return sums

    def _weights(self, parities: np.ndarray, own: slice) -> np.ndarray:
        """(s, 2^k): of a shot of these settings, so that what several settings measure counts once."""
        shots = self.shots
        if self._is_pauli:
            return parities / _matching_shots(self._letters, shots.counts, own.start, own.stop)
        if not self._is_solved:
            return parities
        cosines, weights = np.einsum("uka,vka->kuv", shots.axes, shots.axes), np.zeros(parities.shape)
        for number in np.flatnonzero(np.abs(parities).max(0) > 1e-9):
            overlaps = cosines[(number >> np.arange(shots.sites))[::-1] % 2 == 1].prod(0)
            weights[:, number] = np.linalg.solve(
                overlaps * shots.counts + _RIDGE * np.eye(len(overlaps)), parities[:, number]
            )
        return weights

    @cached_property
    def _letters(self) -> np.ndarray:
        return np.ascontiguousarray(self.shots.axes.argmax(2).T, np.uint8)


@njit(cache=True, nogil=True)
def _matching_shots(letters: np.ndarray, counts: np.ndarray, first: int, stop: int) -> np.ndarray:
    """(stop − first, 2^k): how many shots have the `letters` (k, S) of each of these settings on each set of sites."""
    sites, settings = letters.shape
    found, agreeing = np.zeros((stop - first, 1 << sites), np.int32), np.empty(settings, np.uint16)
    for setting in range(first, stop):
        row, agreeing[:] = found[setting - first], 0
        for site in range(sites):
            own = letters[site, setting]
            for other in range(settings):
                agreeing[other] = 2 * agreeing[other] + (letters[site, other] == own)
        for other in range(settings):
            row[agreeing[other]] += counts[other]
        for site in range(sites):
            for start in range(0, 1 << sites, 2 << site):
                for cell in range(start, start + (1 << site)):
                    row[np.uint32(cell)] += row[np.uint32(cell + (1 << site))]
    return found
