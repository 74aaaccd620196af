"""How large an error may be: a prior over a ladder of sizes, which values of one kind teach each other.

The sizes are in units of the shots' noise. A kind of value has some typical size, and a share of outliers that are
larger by any factor. Both are unknown, and are averaged over (hierarchical Bayes), so a few values teach only a little.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from qdist.uncertainty.columns import ALONE

_OCTAVES = np.arange(-6, 11)
SIZES = 2.0**_OCTAVES
_OUTLIER_SHARES = (0.001, 0.01, 0.05, 0.25)
_WIDTH = 0.8  # octaves, of the sizes about their typical one


class Pool(NamedTuple):
    """Which of J values share their prior."""

    kinds: np.ndarray
    teaching: np.ndarray
    """Whether each has a say in it."""


def pooled_prior(likelihoods: np.ndarray, pool: Pool, tilt: float) -> np.ndarray:
    """The prior (J, K) of each value's size, from the `likelihoods` (J, K) of the others.

    Beforehand, each octave below the noise is 2^`tilt` times as likely as the one under it.
    """
    of_sizes = np.log(2) * (tilt * np.minimum(_OCTAVES, 0) - 0.3 * np.maximum(_OCTAVES, 0))
    beforehand = softmax(np.add.outer(-np.arange(len(_OUTLIER_SHARES)), of_sizes).ravel())
    has_kind = (pool.kinds != ALONE)[:, None]
    evidence = np.log(likelihoods @ _FAMILY.T + 1e-300) * pool.teaching[:, None] * has_kind
    kind = np.unique(pool.kinds, return_inverse=True)[1]
    totals = np.eye(kind.max() + 1)[kind].T @ evidence
    # A kind is as likely as not to be like all the others together.
    of_others = softmax(np.log(beforehand) + totals.sum(0) - totals, 1)[kind]
    return softmax(np.log(beforehand + has_kind * of_others) + totals[kind] - evidence, 1) @ _FAMILY


def mostly_none(outliers: float) -> np.ndarray:
    """(K,): no error to speak of, but for this share that is as large as the noise or larger."""
    larger = (_OCTAVES >= 0) / np.sqrt(SIZES)
    return (1 - outliers) * np.eye(len(SIZES))[0] + outliers * larger / larger.sum()


def _family() -> np.ndarray:
    """(G, K): a prior for each share of outliers and each typical size."""
    typical = softmax(-0.5 * ((_OCTAVES - _OCTAVES[:, None]) / _WIDTH) ** 2, 1)
    outliers = np.where(np.maximum(_OCTAVES[:, None], -1) <= _OCTAVES, np.sqrt(np.minimum(1, 8 / SIZES)), 0)
    outliers = outliers / outliers.sum(1, keepdims=True)
    return np.concatenate([(1 - share) * typical + share * outliers for share in _OUTLIER_SHARES])


_FAMILY = _family()
