"""Weighted sums of Pauli strings of any length, in time and memory that are linear in their terms.

One pass over the shots gives each term's mean and variance. Terms that share shots also covary, and a second pass
adds that up shot by shot, so that no matrix of terms by terms is ever formed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numba import njit

from qdist.schema.pauli import PauliSum
from qdist.shadows.counting import popcount
from qdist.shadows.frames import Frame
from qdist.shadows.moments import StringSums

_AT_ONCE = 4096  # shots, whose tokens and masks stay in the cache


@dataclass(frozen=True)
class Terms:
    """The n terms of K observables, one after another, with their F factors."""

    coefficients: np.ndarray
    """(n,)"""
    first_terms: np.ndarray
    """(K + 1,): where each observable's terms start."""
    first_factors: np.ndarray
    """(n + 1,): where each term's factors start."""
    factors: np.ndarray
    """(F,): the place of each among `sites` and `axes`."""
    sites: np.ndarray
    axes: np.ndarray
    """The distinct factors."""

    @classmethod
    def of(cls, observables: Sequence[PauliSum]) -> "Terms":
        terms = [term for observable in observables for term in observable.terms]
        codes = np.fromiter((4 * site + axis for _, string in terms for site, axis in string), np.int64)
        distinct, factors = np.unique(codes, return_inverse=True)
        return cls(
            np.array([weight for weight, _ in terms], float),
            np.cumsum([0, *(len(observable.terms) for observable in observables)]),
            np.cumsum([0, *(len(string) for _, string in terms)]),
            factors,
            distinct // 4,
            distinct % 4,
        )

    @property
    def slopes(self) -> np.ndarray:
        """(n,): the coefficients, but for that of the identity, which has no error."""
        return self.coefficients * (np.diff(self.first_factors) > 0)

    @property
    def covary(self) -> bool:
        """Whether any observable has two terms with an error."""
        return bool((self.by_observable(self.slopes != 0) > 1).any())

    def by_observable(self, values: np.ndarray) -> np.ndarray:
        """Values (n,) summed over each observable's terms (K,)."""
        sizes = np.diff(self.first_terms)
        return np.bincount(np.repeat(np.arange(len(sizes)), sizes), values, len(sizes))

    def sums(self, symbols: np.ndarray, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """The fields of `StringSums` (5, n); and with a calibration, each term's total without each factor (F,)."""
        sums = np.zeros((5, len(self.coefficients)))
        without = np.zeros(0 if frame.covariance is None else len(self.factors))
        for shots in self._chunks(symbols, frame):
            _add_sums(*shots, self.factors, self.first_factors, sums, without)
        return sums, without

    def covariances(self, symbols: np.ndarray, frame: Frame, strings: StringSums) -> np.ndarray:
        """(K,): what these shots add to each variance through pairs of terms. `strings` are those of all shots."""
        found, shares = np.zeros(len(self.first_terms) - 1), self.slopes * strings.share
        for shots in self._chunks(symbols, frame):
            _add_covariances(*shots, self.factors, self.first_factors, self.first_terms, shares, strings.means, found)
        return found

    def values(self, strings: StringSums) -> np.ndarray:
        """(K,); NaN where no shot measures a term."""
        return self.by_observable(np.where(strings.weight > 0, self.coefficients * strings.means, np.nan))

    def calibration_variance(
        self, strings: StringSums, without: np.ndarray, bloch: np.ndarray, frame: Frame
    ) -> np.ndarray:
        """(K,), given each site's Bloch vector (L, 3)."""
        count, sites, axes = len(self.first_terms) - 1, self.sites[self.factors], self.axes[self.factors]
        term = np.repeat(np.arange(len(self.coefficients)), np.diff(self.first_factors))
        observable = np.searchsorted(self.first_terms, term, "right") - 1
        whole = (self.coefficients * strings.means)[term]
        rest = (self.coefficients * strings.share)[term] * without
        polarised = whole * frame.polarisation(bloch)[sites, axes - 1]
        # All the terms of an observable that act on one site err together.
        cells, cell = np.unique(observable * len(bloch) + sites, return_inverse=True)
        summed = (np.bincount(cell, part, len(cells)) for part in (whole, rest, polarised))
        return np.bincount(cells // len(bloch), frame.calibration_variance(cells % len(bloch), *summed), count)

    def _chunks(self, symbols: np.ndarray, frame: Frame) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each distinct factor: its tokens in some shots, and the value and weight of each token."""
        values, weights = frame.values[self.sites, self.axes], frame.weights[self.sites, self.axes]
        for start in range(0, len(symbols), _AT_ONCE):
            yield np.ascontiguousarray(symbols[start : start + _AT_ONCE].T[self.sites]), values, weights


@njit(cache=True, nogil=True)
def _masks(tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Bits (U + 1, words): whether each shot measures each factor; the last row has every shot."""
    distinct, shots = tokens.shape
    masks = np.zeros((distinct + 1, (shots + 63) // 64), np.uint64)
    for row in range(distinct + 1):
        for shot in range(shots):
            measured = row == distinct or weights[row, tokens[row, shot]] != 0
            masks[row, shot >> 6] |= np.uint64(measured) << np.uint64(shot & 63)
    return masks


@njit(cache=True, nogil=True)
def _matches(masks: np.ndarray, factors: np.ndarray, shots: np.ndarray) -> np.ndarray:
    """The shots that measure all these factors, written at the start of `shots`."""
    count, one = 0, np.uint64(1)
    for word in range(masks.shape[1]):
        bits = masks[-1, word]
        for factor in factors:
            bits &= masks[factor, word]
            if not bits:
                break
        while bits:
            shots[count] = 64 * word + popcount(~bits & (bits - one))
            bits &= bits - one
            count += 1
    return shots[:count]


@njit(cache=True, nogil=True)
def _add_sums(
    tokens: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    first_factors: np.ndarray,
    sums: np.ndarray,
    without: np.ndarray,
) -> None:
    masks, shots, before = _masks(tokens, weights), np.empty(tokens.shape[1], np.int64), np.empty(len(tokens))
    for term in range(len(first_factors) - 1):
        first = first_factors[term]
        own = factors[first : first_factors[term + 1]]
        weight_sum = total = squares = products = weight_squares = 0.0
        for shot in _matches(masks, own, shots):
            value = weight = 1.0
            for place in range(len(own)):
                token, before[place] = tokens[own[place], shot], value
                value *= values[own[place], token]
                weight *= weights[own[place], token]
            weight_sum += weight
            total += value
            squares += value * value
            products += value * weight
            weight_squares += weight * weight
            if len(without):
                after = 1.0
                for place in range(len(own) - 1, -1, -1):
                    token = tokens[own[place], shot]
                    without[first + place] += before[place] * weights[own[place], token] * after
                    after *= values[own[place], token]
        for field, found in enumerate((weight_sum, total, squares, products, weight_squares)):
            sums[field, term] += found


@njit(cache=True, nogil=True)
def _add_covariances(
    tokens: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    first_factors: np.ndarray,
    first_terms: np.ndarray,
    shares: np.ndarray,
    means: np.ndarray,
    found: np.ndarray,
) -> None:
    masks, shots, earlier = _masks(tokens, weights), np.empty(tokens.shape[1], np.int64), np.empty(tokens.shape[1])
    for observable in range(len(found)):
        if first_terms[observable + 1] - first_terms[observable] < 2:
            continue
        earlier[:], covariance = 0, 0.0  # each shot's influence through the terms so far
        for term in range(first_terms[observable], first_terms[observable + 1]):
            own = factors[first_factors[term] : first_factors[term + 1]]
            for shot in _matches(masks, own, shots):
                value = weight = 1.0
                for factor in own:
                    value *= values[factor, tokens[factor, shot]]
                    weight *= weights[factor, tokens[factor, shot]]
                influence = shares[term] * (value - means[term] * weight)
                covariance += 2 * influence * earlier[shot]
                earlier[shot] += influence
        found[observable] += covariance
