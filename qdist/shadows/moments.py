"""Pauli expectation values and entropies of a few sites, from a table of their joint token counts.

A shot's outcomes do not depend on which other shots share its setting, so errors taken over the shots that match
hold for one shot a setting and for thousands.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
from numpy.typing import ArrayLike

from qdist.shadows.frames import Frame

Valued = tuple[np.ndarray, np.ndarray]
"""Values (B,) and their standard errors; NaN where no shot tells of a string that they need."""


def unseen_variance(total: np.ndarray, count: np.ndarray) -> np.ndarray:
    """What to add to a mean's plug-in variance so that it is not 0 when every shot agrees.

    It is the spread gained by shrinking the mean as if two more shots, one of each sign, had been seen.
    """
    return (total / (count * (count + 2))) ** 2 * (4 + 4 / count)


def strings_within(sites: Sequence[int], part: Sequence[int]) -> np.ndarray:
    """Which Pauli strings (4^k,) on `sites` act on `part` alone."""
    return reduce(np.kron, [np.ones(4) if site in part else np.eye(4)[0] for site in sites])


@dataclass(frozen=True)
class Moments:
    """Sums for every Pauli string of k sites, for B subsystems at once. Strings are in base-4 order.

    `sites` is (B, k) and `table` (B, T^k); `count`, `total` and `squares` are (B, 4^k).
    """

    frame: Frame
    sites: np.ndarray
    values: np.ndarray
    """The frame's, at those sites (B, k, 4, T); with B = 1 where it is the same at all."""
    table: np.ndarray
    count: np.ndarray
    total: np.ndarray
    squares: np.ndarray

    @classmethod
    def of(cls, table: np.ndarray, frame: Frame, sites: ArrayLike) -> "Moments":
        """From counts (B, T, …, T)."""
        size = table.ndim - 1
        places = np.reshape(sites, (len(table), size))
        values = frame.values[np.zeros((1, size), int) if frame.doubt is None else places]
        flat = table.reshape(len(table), frame.weights.shape[1] ** size).astype(np.float64)
        weights = np.tile(frame.weights, (1, size, 1, 1))
        count, total = (_on_each_site(flat, matrices.mT) for matrices in (weights, values))
        squares = count if np.array_equal(values**2, weights) else _on_each_site(flat, values.mT**2)
        return cls(frame, places, values, flat, count, total, squares)

    @cached_property
    def means(self) -> np.ndarray:
        """⟨P⟩ (B, 4^k); 0 where no shot tells."""
        return self.total * self._each

    @cached_property
    def _each(self) -> np.ndarray:
        """One shot's share of each mean."""
        return 1 / np.maximum(self.count, 1)

    @cached_property
    def _unseen(self) -> np.ndarray:
        """`unseen_variance` of each string but the identity."""
        return unseen_variance(self.total, np.maximum(self.count, 1)) * (np.arange(self.count.shape[1]) > 0)

    def mean(self, weights: np.ndarray) -> Valued:
        """Σ_P weights_P ⟨P⟩"""
        return _where(self._known(weights, 1), _dot(weights, self.means), self._variance(weights))

    def purity(self, within: np.ndarray | None = None) -> Valued:
        """tr ρ² = 2^−k Σ_P ⟨P⟩², of a part if its `strings_within` are given. No shot is paired with itself."""
        within = np.ones(self.count.shape[1]) if within is None else within
        return self._sum_of_squares(within / np.sqrt(within.sum()))

    def information(self, first: np.ndarray, second: np.ndarray) -> Valued:
        """S₂(A) + S₂(B) − S₂(AB), from the `strings_within` A and B. The three share their shots and their errors."""
        value, slopes = np.zeros(len(self.table)), np.zeros(self.count.shape)
        for sign, within in ((1, first), (1, second), (-1, np.ones_like(first))):
            purity, dimension = self.purity(within)[0], np.sqrt(within.sum())
            value += sign * renyi2(purity, purity, round(np.log2(dimension)))[0]
            slopes -= sign * within / dimension / np.maximum(np.nan_to_num(purity), 1 / dimension)[:, None]
        return value, self._sum_of_squares(slopes)[1]

    def _sum_of_squares(self, weights: np.ndarray) -> Valued:
        """Σ_P weights_P ⟨P⟩², without bias."""
        means, each = self.means, self._each
        value = _dot(weights, (self.total**2 - self.squares) * each / np.maximum(self.count - 1, 1))
        noise = (weights * ((self.squares * each - means**2) * each + self._unseen))[:, 1:]
        second_order = 2 * _dot(noise, noise)
        gradient = 2 * weights * means
        gradient[:, 0] = 0
        # The first-order term, taken at the noisy means, holds the second-order term twice over.
        variance = np.maximum(self._variance(gradient) - second_order, second_order)
        return _where(self._known(weights, 2), value, variance)

    def _known(self, weights: np.ndarray, fewest: int) -> np.ndarray:
        if self.count.min(initial=fewest) >= fewest:
            return np.ones(len(self.count), bool)
        return ((self.count >= fewest) | (weights == 0)).all(-1)

    def _variance(self, weights: np.ndarray) -> np.ndarray:
        """Var Σ_P weights_P ⟨P⟩, with the covariance of strings that share shots, and the calibration's part."""
        count, size, share = self.count, self.sites.shape[1], weights * self._each
        influence = _on_each_site(share, self.values)
        influence -= _on_each_site(share * self.means, np.tile(self.frame.weights, (1, size, 1, 1)))
        variance = _dot(self.table, np.square(influence, out=influence)) + _dot(weights**2, self._unseen)
        if self.frame.doubt is None:
            return variance
        for place in range(size):
            shape = (len(count), 4**place, 4, 4 ** (size - 1 - place))
            means, used = self.means.reshape(shape), np.broadcast_to(weights, count.shape).reshape(shape)[:, :, 1:]
            whole, rest = ((used * part).sum((1, 2, 3)) for part in (means[:, :, 1:], means[:, :, :1]))
            variance += calibration_variance(self.frame.doubt[self.sites[:, place]], whole, rest)
        return variance


def calibration_variance(doubt: np.ndarray, whole: np.ndarray, rest: np.ndarray) -> np.ndarray:
    """From one site's `doubt` (…, 2): `whole` sums the terms that act on it, and `rest` those without that factor."""
    return (doubt[..., 0] * (whole + rest)) ** 2 + (doubt[..., 1] * (whole - rest)) ** 2


def renyi2(purity: np.ndarray, error: np.ndarray, sites: int) -> Valued:
    """−ln tr ρ² and its standard error.

    Noise may take the purity below its physical minimum, and clipping there would bias the result. It is held
    at half that minimum, which only keeps the logarithm finite.
    """
    lowest = 0.5**sites
    return -np.log(np.maximum(purity, lowest / 2)), error / np.maximum(purity, lowest)


def _dot(weights: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Of each row (B, n) with its own weights, or with those (n,) of all."""
    return rows @ weights if weights.ndim == 1 else np.einsum("bn,bn->b", weights, rows)


def _where(known: np.ndarray, value: np.ndarray, variance: np.ndarray) -> Valued:
    return np.where(known, value, np.nan), np.where(known, np.sqrt(variance), np.nan)


def _on_each_site(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """rows (B, m^k) times the Kronecker product of their `matrices` (B or 1, k, m, n)."""
    if len(matrices) == 1 and matrices.shape[1] <= 2:
        return rows @ reduce(np.kron, matrices[0])
    for matrix in matrices.swapaxes(0, 1):
        rest = rows.shape[1] // matrix.shape[1]
        rows = (rows.reshape(len(rows), matrix.shape[1], rest).mT @ matrix).reshape(len(rows), rest * matrix.shape[2])
    return rows
