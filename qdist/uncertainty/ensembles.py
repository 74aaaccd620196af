"""Error bars from the spread of an ensemble, scaled on held-out shots.

The spread says where a model is unsure. Held-out shots, however noisy each estimate from them is, say by how
much over thousands of pairs together.
"""

import numpy as np
from scipy.ndimage import uniform_filter

from qdist.schema.estimate import Estimate, Estimates
from qdist.uncertainty.columns import ALONE
from qdist.uncertainty.priors import Pool

_PRIOR, _PRIOR_WIDTH = 0.7, 0.6  # of the scale on the variance; the members' mean errs less than each of them


def summarise(members: dict[str, np.ndarray]) -> Estimates:
    """The mean of an ensemble's values (E, …), with their spread as the error."""
    summary: Estimates = {}
    for name, values in members.items():
        if len(values) == 1:
            summary[name] = Estimate.exact(values[0])
            continue
        variance = values.var(0, ddof=1)
        if variance.ndim == 2:  # neighbouring pairs err alike, which steadies a variance from few members
            diagonal = np.diag(variance)
            between = variance - np.diag(diagonal)
            variance = (between + uniform_filter(between, 3).clip(0)) / 2
            np.fill_diagonal(variance, diagonal)
        summary[name] = Estimate(values.mean(0), np.sqrt(variance))
    return summary


def usual_spread(spread: np.ndarray, noise: np.ndarray, pool: Pool, fitted: np.ndarray) -> np.ndarray:
    """(J,): each column's `spread` as the others of its kind have it, in proportion to their shots' `noise`.

    A value that the model has `fitted` to its shots, from 0 to 1, is expected to have about their whole noise.
    """
    is_usable = np.isfinite(noise) & (pool.kinds != ALONE)
    kind, teaching = np.unique(pool.kinds, return_inverse=True)[1], pool.teaching & is_usable
    sums, counts = (np.bincount(kind, teaching * part)[kind] for part in (np.minimum(spread / noise, 1), 1))
    ratios = (sums + 3 * fitted) / (counts + 2 * (fitted > 0)).clip(1)
    return np.where(is_usable & (counts > 0), np.nan_to_num(noise, posinf=0) * ratios.clip(0, 1), spread)


def fit_spread_scale(residuals: np.ndarray, noise: np.ndarray, spread: np.ndarray) -> float:
    """The factor on the variances between members, by regressing held-out residuals' squares, less their `noise`."""
    usable = np.isfinite(noise)
    squares, noise, spread = residuals[usable] ** 2, noise[usable], spread[usable]
    scale, precision = _PRIOR, _PRIOR_WIDTH**-2
    for _ in range(6 * bool(usable.any())):
        # No value counts as less noisy than the typical one, whose noise is the best known.
        expected = np.maximum(noise, np.median(noise)) + scale * spread
        weights = spread / (2 * expected**2)
        precision = _PRIOR_WIDTH**-2 + weights @ spread
        # A few values that all members get wrong say nothing of the others.
        scale = max(
            (_PRIOR * _PRIOR_WIDTH**-2 + weights @ (np.minimum(squares, 16 * expected) - noise)) / precision, 0.1
        )
    return scale + 0.65 * precision**-0.5
