"""The means of all Pauli strings of a few sites, and the linear and quadratic quantities that follow from them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from qdist.schema.estimate import Estimate

_TINY = 1e-150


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


@dataclass(frozen=True, eq=False)
class Moments(ABC):
    """Every Pauli string of k sites, for B subsystems at once. Strings are in base-4 order."""

    sites: np.ndarray
    """(B, k)"""

    @cached_property
    @abstractmethod
    def strings(self) -> StringSums:
        """(B, 4^k)"""

    def mean(self, weights: np.ndarray) -> Quantity:
        """Σ_P weights_P ⟨P⟩"""
        slopes = weights * (np.arange(weights.shape[-1]) > 0)
        return _where(self._known(weights, 1), dot(weights, self.strings.means), self._variance(slopes), slopes)

    @cached_property
    def purity(self) -> Quantity:
        """tr ρ² = 2^−k Σ_P ⟨P⟩²"""
        size = self.sites.shape[1]
        return self.sum_of_squares(np.full(4**size, 0.5**size))

    def sum_of_squares(self, weights: np.ndarray) -> Quantity:
        """Σ_P weights_P ⟨P⟩², without bias."""
        strings, (weights, of_settings) = self.strings, self._spread_over_measured(weights)
        noise = (weights * (strings.variance + strings.unseen))[:, 1:]
        second_order = 2 * dot(noise, noise)
        slopes = 2 * weights * strings.means
        slopes[:, 0] = 0
        # The first-order term, taken at the noisy means, holds the second-order term twice over.
        variance = np.maximum(self._variance(slopes) - second_order, second_order) + of_settings
        return _where(self._known(weights, 2), dot(weights, strings.squared_means()), variance, slopes)

    def _spread_over_measured(self, weights: np.ndarray) -> tuple[np.ndarray, Any]:
        """Weights under which the measured strings stand for all, where they can; and the variance of their draw."""
        return weights, 0.0

    def _known(self, weights: np.ndarray, fewest: int) -> np.ndarray:
        # Two shots of unequal weight count for less than 2, but for more than 1.
        enough = self.strings.shots > fewest - 1 + 1e-6
        if enough.all():
            return np.ones(len(enough), bool)
        return (enough | (weights == 0)).all(-1)

    @abstractmethod
    def _variance(self, slopes: np.ndarray) -> np.ndarray:
        """Var Σ_P slopes_P ⟨P⟩, with the covariance of strings that share shots, and the calibration's part."""


def dot(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of each row (B, n) with its own weights, or with those (n,) of all."""
    return rows @ weights if weights.ndim == 1 else np.einsum("bn,bn->b", weights, rows)


def _where(known: np.ndarray, value: np.ndarray, variance: np.ndarray, slopes: np.ndarray) -> Quantity:
    return Quantity(np.where(known, value, np.nan), np.where(known, np.sqrt(variance), np.nan), slopes)
