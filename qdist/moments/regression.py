"""Pauli strings from shots in any local bases, by least squares.

The mean product of some sites' outcomes is Σ_P ⟨P⟩ Π_i n_i[P_i], linear in the 3^w strings on those sites. Fitting
them is unbiased whatever the settings, and the luck of their draw adds no error. For Pauli bases it is the mean over
the shots that match.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import product

import numpy as np

from qdist.moments.base import Moments, StringSums
from qdist.moments.settings import SettingShots

MOST_SITES = 5
_SINGULAR = 1e-9


def can_fit(shots: SettingShots, sites: int) -> bool:
    """Nearly as many strings as random settings would magnify the noise."""
    return sites <= MOST_SITES and (len(shots.counts) >= 2 * 3**sites or not shots.are_random)


def products(axes: Iterable[np.ndarray]) -> np.ndarray:
    """The Kronecker products (…, n^w) of w vectors (…, n)."""
    return reduce(lambda left, right: (left[..., None] * right[..., None, :]).reshape(*left.shape[:-1], -1), axes)


@dataclass(frozen=True, eq=False)
class Regression:
    """Of the p = 3^w strings on each of B sets of w sites."""

    shots: SettingShots
    places: np.ndarray
    """(B, w), among the sites of the `shots`."""

    @cached_property
    def design(self) -> np.ndarray:
        """(B, S, p)"""
        return products(self.shots.axes.swapaxes(0, 1)[self.places.T])

    @cached_property
    def means(self) -> np.ndarray:
        """(B, p)"""
        return (self.shots.by_setting(self._parities)[:, None] @ self._solver)[:, 0]

    @cached_property
    def fitted(self) -> np.ndarray:
        """(B, S): the mean product that they give in each setting."""
        return (self.design @ self.means[..., None])[..., 0]

    def weights(self, slopes: np.ndarray) -> np.ndarray:
        """(B, S): that of each setting's shots in Σ_P slopes_P ⟨P⟩."""
        return (self._solver @ slopes[..., None])[..., 0]

    def determines(self, slopes: np.ndarray) -> np.ndarray:
        """(B,)"""
        unseen = np.einsum("bp,bpq,bq->b", slopes, self._inverse_and_null[1], slopes)
        return unseen <= 1e-8 * np.square(slopes).sum(1)

    @cached_property
    def residuals(self) -> np.ndarray:
        """(B, M), enlarged by what the fit takes from each (MacKinnon and White, 1985)."""
        free = 1 - np.einsum("bsp,bsp->bs", self.design, self._solver)
        setting = self.shots.setting
        return (self._parities - self.fitted[:, setting]) * (free.clip(1e-6) ** -0.5)[:, setting]

    @cached_property
    def strings(self) -> StringSums:
        """(B, p): as the sums of so many matching shots as would give the same precision."""
        squares, shots = self._solver**2, self.shots
        of_shots, of_settings = shots.by_setting(self.residuals**2), shots.by_setting(self.residuals) ** 2
        variance = np.maximum(of_shots[:, None] @ squares, of_settings[:, None] @ squares)[:, 0]
        inverse, null = (matrices.diagonal(0, 1, 2) for matrices in self._inverse_and_null)
        count = np.where(null < 1e-8, 1 / inverse.clip(1e-300), 0)
        total = count * self.means
        return StringSums(count, total, count**2 * variance + total * self.means, total, count)

    def calibration_slopes(self, slopes: np.ndarray) -> np.ndarray:
        """(2, B, w): `whole` and `rest` of `SettingShots.calibration_variance`."""
        weights, outcomes = self.weights(slopes)[:, self.shots.setting], self.shots.outcomes[self.places]
        rest = [(weights * np.delete(outcomes, place, 1).prod(1)).sum(1) for place in range(self.places.shape[1])]
        return np.array([np.tile((slopes * self.means).sum(1), (len(rest), 1)).T, np.transpose(rest)])

    @cached_property
    def _parities(self) -> np.ndarray:
        return reduce(np.multiply, self.shots.outcomes[self.places.T])

    @cached_property
    def _inverse_and_null(self) -> tuple[np.ndarray, np.ndarray]:
        """Of the normal equations (B, p, p): the pseudo-inverse, and the projector on what no setting shows."""
        values, vectors = np.linalg.eigh((self.design.mT * self.shots.counts) @ self.design)
        is_seen = values > _SINGULAR * values[:, -1:]
        inverse = np.divide(1, values, out=np.zeros(values.shape), where=is_seen)
        return (vectors * inverse[:, None]) @ vectors.mT, (vectors * ~is_seen[:, None]) @ vectors.mT

    @cached_property
    def _solver(self) -> np.ndarray:
        """(B, S, p)"""
        return self.design @ self._inverse_and_null[0]


def variance_of(influences: np.ndarray, shots: SettingShots) -> np.ndarray:
    """From each shot's influence (…, M). A rotation that missed its axis errs alike in all the shots of a setting."""
    return np.maximum(np.square(influences).sum(-1), np.square(shots.by_setting(influences)).sum(-1))


@dataclass(frozen=True, eq=False)
class FittedMoments(Moments):
    shots: SettingShots
    """Of which `sites` are places."""

    @cached_property
    def strings(self) -> StringSums:
        fields = np.full((5, len(self.sites), 4 ** self.sites.shape[1]), float(len(self.shots.bits)))
        for _, strings, fit in self._fits:
            own = fit.strings
            fields[:, :, strings] = own.weight, own.total, own.squares, own.products, own.weight_squares
        return StringSums(*fields)

    @cached_property
    def _fits(self) -> list[tuple[np.ndarray, np.ndarray, Regression]]:
        """For each set of its sites: their places, the numbers of their strings, and the fit."""
        size, found = self.sites.shape[1], []
        numbers = np.arange(4**size).reshape([4] * size)
        for chosen in list(product((False, True), repeat=size))[1:]:
            strings = numbers[tuple(slice(1, None) if is_chosen else 0 for is_chosen in chosen)].ravel()
            found.append((np.flatnonzero(chosen), strings, Regression(self.shots, self.sites[:, chosen])))
        return found

    def _variance(self, slopes: np.ndarray) -> np.ndarray:
        slopes = np.broadcast_to(slopes, self.strings.means.shape)
        influences, by_calibration = np.zeros((len(slopes), len(self.shots.bits))), np.zeros((2, *self.sites.shape))
        for places, strings, fit in self._fits:
            if (own := slopes[:, strings]).any():
                influences += fit.weights(own)[:, self.shots.setting] * fit.residuals
                if self.shots.calibration.any():
                    by_calibration[..., places] += fit.calibration_slopes(own)
        of_calibration = self.shots.calibration_variance(self.sites, *by_calibration).sum(1)
        return variance_of(influences, self.shots) + (slopes**2 * self.strings.unseen).sum(1) + of_calibration
