"""At a measured condition: a prediction and the shots of that very state, as one value.

The model was fitted to those shots, so agreeing with them does not make its bar smaller than it was. Disagreeing
moves the value: its bias has a heavy-tailed prior, so a clear difference is settled wholly in the shots' favour.
"""

from typing import NamedTuple

import numpy as np

from qdist.uncertainty.columns import Traits
from qdist.uncertainty.evidence import Measured
from qdist.uncertainty.priors import SIZES, Pool, pooled_prior
from qdist.uncertainty.process import Smoothed

_KURTOSIS = 12
"""The most that an error's fourth moment may be, in units of its bar; a Gaussian's is 3."""
_SKEW = 1.35


class Disagreement(NamedTuple):
    """Between predictions and their own states' shots. Each field is (N, J)."""

    prior: Smoothed
    shots: np.ndarray
    noise: np.ndarray
    """The variance of the shots' estimate; infinite where there is none."""
    fitted: np.ndarray
    """The variance that the model is known to have from following that noise."""
    misfit: np.ndarray | float = 0
    """A variance that `shots` has besides, for not following a state that the model is known to follow."""

    @property
    def residual(self) -> np.ndarray:
        return np.where(np.isfinite(self.noise), self.shots - self.prior.value, 0)

    def variances(self, half_ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the noise that the model did not follow (N, J, 1), and of each size of bias (N, J, K)."""
        noise = np.minimum(self.noise, 1e6 * half_ranges**2)
        own = self.prior.scatter + (self.prior.variance - noise).clip(0)
        sizes = (
            np.minimum(noise[..., None] * SIZES**2, 2 * half_ranges[:, None] ** 2) * (noise == self.noise)[..., None]
        )
        return (noise - np.minimum(self.fitted, noise / 2) + self.misfit)[..., None], own[..., None] + sizes

    def likelihoods(self, half_ranges: np.ndarray) -> np.ndarray:
        """(N, J, K), up to a factor."""
        total = np.add(*self.variances(half_ranges))
        found = -0.5 * (self.residual[..., None] ** 2 / total + np.log(total))
        return np.exp((found - found.max(2, keepdims=True)).clip(-300))


def bias_prior(known: Disagreement, pool: Pool, half_ranges: np.ndarray) -> np.ndarray:
    """(J, K), from how the columns of each kind disagree at all of these conditions."""
    likelihoods = known.likelihoods(half_ranges)
    of_cells = Pool(*(np.tile(array, len(likelihoods)) for array in pool))
    prior = pooled_prior(likelihoods.reshape(-1, len(SIZES)), of_cells, tilt=-0.5)
    return prior.reshape(likelihoods.shape).mean(0)


def settled(found: Disagreement, prior: np.ndarray, half_ranges: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The values and their variances (N, J)."""
    free, bias = found.variances(half_ranges)
    chances = prior * found.likelihoods(half_ranges)
    chances /= chances.sum(2, keepdims=True)
    pulls = bias / (bias + free)
    pull = (chances * pulls).sum(2)
    offsets = (pulls - pull[..., None]) * found.residual[..., None]
    fitted = np.minimum(found.fitted, found.noise / 2)[..., None]
    unexplained = (np.minimum(found.prior.variance, found.noise)[..., None] - fitted).clip(0)
    variances = pulls * free + fitted + (1 - pulls) * unexplained
    second = (chances * (variances + offsets**2)).sum(2)
    fourth = (chances * (3 * variances**2 + 6 * variances * offsets**2 + offsets**4)).sum(2)
    return found.prior.value + pull * found.residual, np.maximum(second, np.sqrt(fourth / _KURTOSIS))


def near_bounds(value: np.ndarray, variance: np.ndarray, shots: Measured, traits: Traits) -> np.ndarray:
    """The `variance` of a `value` whose shots nearly all agree, where their errors are far from Gaussian.

    The state may well be exactly at the bound; or else they agree by luck, which also made their own bar small.
    """
    for bound in (traits.low, traits.high):
        squared = np.where((bound != traits.null) & np.isfinite(shots.noise), (shots.value - bound) ** 2, np.inf)
        least = np.where(squared < 2 * shots.noise, np.minimum((value - bound) ** 2 / 4, shots.noise), 0)
        variance = np.maximum(variance, least) * np.where(squared < 25 * shots.noise, _SKEW, 1)
    return variance
