"""Pauli expectation values and entropies of a few sites, from a table of their joint token counts.

A shot's outcomes do not depend on which other shots share its setting, so errors taken over the shots that match
hold for one shot a setting and for thousands.
"""

from dataclasses import dataclass
from functools import cached_property, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qdist.moments.base import Moments, StringSums, dot
from qdist.moments.frames import Frame

_MISSED = 0.6
_FEWEST_STRINGS = 12


@dataclass(frozen=True, eq=False)
class CountedMoments(Moments):
    frame: Frame
    values: np.ndarray
    weights: np.ndarray
    """Both as `Frame.at` gives them."""
    table: np.ndarray
    """(B, T^k)"""

    @classmethod
    def of(cls, table: np.ndarray, frame: Frame, sites: ArrayLike) -> "CountedMoments":
        """From counts (B, T, …, T)."""
        size = table.ndim - 1
        places = np.reshape(sites, (len(table), size))
        flat = table.reshape(len(table), table.shape[1] ** size).astype(np.float64)
        return cls(places, frame, *frame.at(places), flat)

    @cached_property
    def strings(self) -> StringSums:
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

    def squared_influence(self, slopes: np.ndarray) -> np.ndarray:
        """(B, T^k): what one shot in each cell adds to the variance of Σ_P slopes_P ⟨P⟩."""
        share = slopes * self.strings.share
        influence = _on_each_site(share, self.values)
        influence -= _on_each_site(share * self.strings.means, self.weights)
        return np.square(influence, out=influence)

    def _spread_over_measured(self, weights: np.ndarray) -> tuple[np.ndarray, Any]:
        """On each set of sites: the estimator of Brydges et al. (2019), with each string counted once."""
        if not self.frame.random_settings or self._known(weights, 2).all():
            return weights, 0.0
        strings, size = self.strings, self.sites.shape[1]
        supports = (np.indices([4] * size).reshape(size, -1) > 0).T @ (1 << np.arange(size))
        sets, is_measured = np.eye(2**size)[supports], strings.shots > 1 + 1e-6
        totals, counts = sets.sum(0), is_measured @ sets
        shares, squares = counts.clip(1) / totals, strings.squared_means() * is_measured
        noise = (4 * squares.clip(0) + 2 * strings.variance) * strings.variance * is_measured
        scatter = ((squares**2 - noise) @ sets - (squares @ sets) ** 2 / counts.clip(1)).clip(0) / (counts - 1).clip(1)
        # A state may have one large string among many small ones, and the settings may have missed just that.
        variances = (1 - shares) * totals * scatter / shares + np.maximum(1 - shares, (shares < 1) / 4) * _MISSED**2
        is_enough = (counts >= np.minimum(totals / 2, _FEWEST_STRINGS))[:, supports]
        spread = np.where(is_enough, weights * is_measured / shares[:, supports], weights)
        return spread, dot(weights**2 @ sets / totals, variances)

    def _variance(self, slopes: np.ndarray) -> np.ndarray:
        variance = dot(self.table, self.squared_influence(slopes)) + dot(slopes**2, self.strings.unseen)
        if self.frame.covariance is None:
            return variance
        count, size = self.sites.shape
        for place in range(size):
            shape = (count, 4**place, 4, 4 ** (size - 1 - place))
            means = self.strings.means.reshape(shape)
            used = np.broadcast_to(slopes, (count, 4**size)).reshape(shape)[:, :, 1:]
            by_axis = np.einsum("bpaq,bpaq->ba", used, means[:, :, 1:])
            rest = np.einsum("bpaq,bpq->b", used, means[:, :, 0])
            polarised = dot(by_axis, self.frame.polarisation(means[:, 0, 1:, 0]))
            variance += self.frame.calibration_variance(self.sites[:, place], by_axis.sum(1), rest, polarised)
        return variance


def _on_each_site(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """rows (…, B, m^k) times the Kronecker product of their `matrices` (B or 1, k, m, n)."""
    if len(matrices) == 1 and matrices.shape[1] <= 2:
        return rows @ reduce(np.kron, matrices[0])
    outer = rows.shape[:-1]
    for matrix in matrices.swapaxes(0, 1):
        rest = rows.shape[-1] // matrix.shape[1]
        rows = (rows.reshape(*outer, matrix.shape[1], rest).mT @ matrix).reshape(*outer, rest * matrix.shape[2])
    return rows
