"""Pauli expectation values and entropies of a few sites, from a table of their joint token counts.

A shot's outcomes do not depend on which other shots share its setting, so errors taken over the shots that match
hold for one shot a setting and for thousands.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qdist.moments.frames import Frame
from qdist.schema.estimate import Estimate

_TINY = 1e-150
_MISSED = 0.6
_FEWEST_STRINGS = 12


class Quantity(NamedTuple):
    """Values (B,) and their standard errors; NaN where no shot tells of a string that they need."""

    value: np.ndarray
    error: np.ndarray
    slopes: np.ndarray
    """(B, S) or (S,): the derivatives by each string's mean."""

    @property
    def estimate(self) -> Estimate:
        return Estimate(self.value, self.error)


@dataclass(frozen=True)
class StringSums:
    """For each Pauli string, sums over the shots of its weight w and its value v. Its mean is Σv / Σw."""

    weight: np.ndarray
    total: np.ndarray
    squares: np.ndarray
    """Σv²"""
    products: np.ndarray
    """Σvw"""
    weight_squares: np.ndarray

    @cached_property
    def share(self) -> np.ndarray:
        """Of a unit of weight in the mean; 0 where no shot tells."""
        return np.divide(1, self.weight, out=np.zeros(self.weight.shape), where=self.weight > 0)

    @cached_property
    def means(self) -> np.ndarray:
        """0 where no shot tells."""
        return self.total * self.share

    @cached_property
    def shots(self) -> np.ndarray:
        """The effective number (Kish, 1965): with equal weights, how many match."""
        if self.weight_squares is self.weight:
            return self.weight
        return self.weight**2 / np.maximum(self.weight_squares, _TINY)

    @cached_property
    def variance(self) -> np.ndarray:
        """Of each mean, from the scatter of its shots."""
        return self.deviations(self.means) * self.share**2

    @cached_property
    def unseen(self) -> np.ndarray:
        """What to add to `variance` so that it is not 0 when every shot agrees.

        It is the spread gained by shrinking the mean as if two more shots, one of each sign, had been seen.
        """
        shots = np.maximum(self.shots, 1)
        return (self.means / (shots + 2)) ** 2 * (4 + 4 / shots)

    def deviations(self, means: np.ndarray) -> np.ndarray:
        """Σ (v − mean · w)²"""
        return (self.squares - means * (2 * self.products - means * self.weight_squares)).clip(0)

    def squared_means(self) -> np.ndarray:
        """Without bias: no shot is paired with itself."""
        return (self.total**2 - self.squares) / np.maximum(self.weight**2 - self.weight_squares, _TINY)


@dataclass(frozen=True)
class Moments:
    """Every Pauli string of k sites, for B subsystems at once. Strings are in base-4 order."""

    frame: Frame
    sites: np.ndarray
    """(B, k)"""
    values: np.ndarray
    weights: np.ndarray
    """Both as `Frame.at` gives them."""
    table: np.ndarray
    """(B, T^k)"""

    @classmethod
    def of(cls, table: np.ndarray, frame: Frame, sites: ArrayLike) -> "Moments":
        """From counts (B, T, …, T)."""
        size = table.ndim - 1
        places = np.reshape(sites, (len(table), size))
        flat = table.reshape(len(table), table.shape[1] ** size).astype(np.float64)
        return cls(frame, places, *frame.at(places), flat)

    @cached_property
    def strings(self) -> StringSums:
        """(B, 4^k)"""
        values, weights = self.values, self.weights
        weight, total = self.sums(self.table)
        squares = weight if np.array_equal(values**2, weights) else _on_each_site(self.table, values.mT**2)
        if np.array_equal(weights**2, weights):
            return StringSums(weight, total, squares, total, weight)
        products, weight_squares = (_on_each_site(self.table, (part * weights).mT) for part in (values, weights))
        return StringSums(weight, total, squares, products, weight_squares)

    def sums(self, tables: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each string's weight and total (…, B, 4^k) in any counts (…, B, T^k) of these sites."""
        return _on_each_site(tables, self.weights.mT), _on_each_site(tables, self.values.mT)

    def mean(self, weights: np.ndarray) -> Quantity:
        """Σ_P weights_P ⟨P⟩"""
        slopes = weights * (np.arange(weights.shape[-1]) > 0)
        return _where(self._known(weights, 1), _dot(weights, self.strings.means), self._variance(slopes), slopes)

    @cached_property
    def purity(self) -> Quantity:
        """tr ρ² = 2^−k Σ_P ⟨P⟩²"""
        size = self.sites.shape[1]
        return self.sum_of_squares(np.full(4**size, 0.5**size))

    def squared_influence(self, slopes: np.ndarray) -> np.ndarray:
        """(B, T^k): what one shot in each cell adds to the variance of Σ_P slopes_P ⟨P⟩."""
        share = slopes * self.strings.share
        influence = _on_each_site(share, self.values)
        influence -= _on_each_site(share * self.strings.means, self.weights)
        return np.square(influence, out=influence)

    def sum_of_squares(self, weights: np.ndarray) -> Quantity:
        """Σ_P weights_P ⟨P⟩², without bias."""
        strings, of_settings = self.strings, 0.0
        if self.frame.random_settings and not self._known(weights, 2).all():
            weights, of_settings = self._spread_over_measured(weights)
        noise = (weights * (strings.variance + strings.unseen))[:, 1:]
        second_order = 2 * _dot(noise, noise)
        slopes = 2 * weights * strings.means
        slopes[:, 0] = 0
        # The first-order term, taken at the noisy means, holds the second-order term twice over.
        variance = np.maximum(self._variance(slopes) - second_order, second_order) + of_settings
        return _where(self._known(weights, 2), _dot(weights, strings.squared_means()), variance, slopes)

    def _spread_over_measured(self, weights: np.ndarray) -> tuple[np.ndarray, Any]:
        """Weights under which the measured strings on each set of sites stand for all, and the variance of their draw.

        This is the estimator of Brydges et al. (2019) with each string counted once, however often it was drawn.
        """
        strings, size = self.strings, self.sites.shape[1]
        supports = (np.indices([4] * size).reshape(size, -1) > 0).T @ (1 << np.arange(size))
        sets, is_measured = np.eye(2**size)[supports], strings.shots > 1 + 1e-6
        totals, counts = sets.sum(0), is_measured @ sets
        shares, squares = counts.clip(1) / totals, strings.squared_means() * is_measured
        noise = (4 * squares.clip(0) + 2 * strings.variance) * strings.variance * is_measured
        scatter = ((squares**2 - noise) @ sets - (squares @ sets) ** 2 / counts.clip(1)).clip(0) / (counts - 1).clip(1)
        # A state may have one large string among many small ones, and the settings may have missed just that.
        variances = (1 - shares) * (totals * scatter / shares + _MISSED**2)
        is_enough = (counts >= np.minimum(totals / 2, _FEWEST_STRINGS))[:, supports]
        spread = np.where(is_enough, weights * is_measured / shares[:, supports], weights)
        return spread, _dot(weights**2 @ sets / totals, variances)

    def _known(self, weights: np.ndarray, fewest: int) -> np.ndarray:
        # Two shots of unequal weight count for less than 2, but for more than 1.
        enough = self.strings.shots > fewest - 1 + 1e-6
        if enough.all():
            return np.ones(len(enough), bool)
        return (enough | (weights == 0)).all(-1)

    def _variance(self, slopes: np.ndarray) -> np.ndarray:
        """Var Σ_P slopes_P ⟨P⟩, with the covariance of strings that share shots, and the calibration's part."""
        variance = _dot(self.table, self.squared_influence(slopes)) + _dot(slopes**2, self.strings.unseen)
        if self.frame.covariance is None:
            return variance
        count, size = self.sites.shape
        for place in range(size):
            shape = (count, 4**place, 4, 4 ** (size - 1 - place))
            means = self.strings.means.reshape(shape)
            used = np.broadcast_to(slopes, (count, 4**size)).reshape(shape)[:, :, 1:]
            by_axis = np.einsum("bpaq,bpaq->ba", used, means[:, :, 1:])
            rest = np.einsum("bpaq,bpq->b", used, means[:, :, 0])
            polarised = _dot(by_axis, self.frame.polarisation(means[:, 0, 1:, 0]))
            variance += self.frame.calibration_variance(self.sites[:, place], by_axis.sum(1), rest, polarised)
        return variance


def _dot(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of each row (B, n) with its own weights, or with those (n,) of all."""
    return rows @ weights if weights.ndim == 1 else np.einsum("bn,bn->b", weights, rows)


def _where(known: np.ndarray, value: np.ndarray, variance: np.ndarray, slopes: np.ndarray) -> Quantity:
    return Quantity(np.where(known, value, np.nan), np.where(known, np.sqrt(variance), np.nan), slopes)


def _on_each_site(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """rows (…, B, m^k) times the Kronecker product of their `matrices` (B or 1, k, m, n)."""
    if len(matrices) == 1 and matrices.shape[1] <= 2:
        return rows @ reduce(np.kron, matrices[0])
    outer = rows.shape[:-1]
    for matrix in matrices.swapaxes(0, 1):
        rest = rows.shape[-1] // matrix.shape[1]
        rows = (rows.reshape(*outer, matrix.shape[1], rest).mT @ matrix).reshape(*outer, rest * matrix.shape[2])
    return rows
