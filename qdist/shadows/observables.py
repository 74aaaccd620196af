"""Weighted sums of Pauli strings of any length, in time and memory that are linear in their terms.

One pass over the shots gives each term's mean and variance. Terms that share shots also covary, and a second pass
adds that up shot by shot, so that no matrix of terms by terms is ever formed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from qdist.moments.base import StringSums
from qdist.moments.frames import Frame
from qdist.schema.pauli import PauliSum
from qdist.shadows.matching import add_covariances, add_sums

_AT_ONCE = 4096  # shots, whose tokens and masks stay in the cache
_FEW_FACTORS = 64  # are done sooner than the compiled code loads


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
            if len(self.factors) > _FEW_FACTORS:
                add_sums(*shots, self.factors, self.first_factors, sums, without)
                continue
            for term, (values, weights) in enumerate(self._each_term(*shots)):
                value, weight = values.prod(0), weights.prod(0)
                sums[:, term] += weight.sum(), value.sum(), value @ value, value @ weight, weight @ weight
                for place in range(len(values)) if len(without) else ():
                    without[self.first_factors[term] + place] += np.delete(values, place, 0).prod(0) @ weights[place]
        return sums, without

    def covariances(self, symbols: np.ndarray, frame: Frame, strings: StringSums) -> np.ndarray:
        """(K,): what these shots add to each variance through pairs of terms. `strings` are those of all shots."""
        found, shares, means = np.zeros(len(self.first_terms) - 1), self.slopes * strings.share, strings.means
        for shots in self._chunks(symbols, frame):
            if len(self.factors) > _FEW_FACTORS:
                add_covariances(*shots, self.factors, self.first_factors, self.first_terms, shares, means, found)
                continue
            deviations = [
                v.prod(0) - mean * w.prod(0) for mean, (v, w) in zip(means, self._each_term(*shots), strict=True)
            ]
            for number, own in enumerate(np.split(shares[:, None] * deviations, self.first_terms[1:-1])):
                found[number] += np.square(own.sum(0)).sum() - np.square(own).sum()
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

    def _each_term(self, tokens: np.ndarray, values: np.ndarray, weights: np.ndarray) -> Iterator[np.ndarray]:
        """The value and the weight of each of its factors in each shot (2, k, M)."""
        of_shots = np.array([values, weights])[:, np.arange(len(tokens))[:, None], tokens]
        for first, stop in pairwise(self.first_factors):
            yield of_shots[:, self.factors[first:stop]]

    def _chunks(self, symbols: np.ndarray, frame: Frame) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each distinct factor: its tokens in some shots, and the value and weight of each token."""
        values, weights = frame.values[self.sites, self.axes], frame.weights[self.sites, self.axes]
        for start in range(0, len(symbols), _AT_ONCE):
            yield np.ascontiguousarray(symbols[start : start + _AT_ONCE].T[self.sites]), values, weights
