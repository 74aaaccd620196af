"""Error bars from the spread of an ensemble, scaled on held-out shots.

The spread says where a model is unsure. Held-out shots, however noisy each estimate from them is, say by how
much over thousands of pairs together.
"""

import numpy as np
from scipy.ndimage import uniform_filter

from qdist.schema.estimate import Estimate, Estimates
from qdist.settings import Settings
from qdist.shadows.groups import student_factor

_PRIOR_WIDTH = 0.7  # of the scale on the variance, about 1


class SpreadScale(Settings):
    factor: float
    """On the spread."""
    resolved: bool


def summarise(members: dict[str, np.ndarray]) -> Estimates:
    """The mean of an ensemble's values (E, …), with their spread as the error."""
    summary: Estimates = {}
    for name, values in members.items():
        if len(values) == 1:
            summary[name] = Estimate.exact(values[0])
            continue
        variance, freedom = values.var(0, ddof=1), len(values) - 1
        if variance.ndim == 2:  # neighbouring pairs err alike, which steadies a variance from few members
            diagonal = np.diag(variance)
            between = variance - np.diag(diagonal)
            variance, freedom = (between + uniform_filter(between, 3).clip(0)) / 2, 2 * freedom
            np.fill_diagonal(variance, diagonal)
        summary[name] = Estimate(values.mean(0), np.sqrt(variance) * student_factor(freedom))
    return summary


def fit_spread_scale(predicted: Estimates, measured: Estimates) -> SpreadScale:
    """Regress the squared residuals of all pairs, less the shots' noise, on the squared spread."""
    name = "correlation" if "correlation" in predicted else "two_site"
    usable = np.triu(np.isfinite(measured[name].value), 1)
    prediction, shots = predicted[name][usable], measured[name][usable]
    spread, noise = prediction.variance, shots.variance
    excess = (prediction.value - shots.value) ** 2 - noise
    scale, precision = 1.0, _PRIOR_WIDTH**-2
    for _ in range(4 * bool(usable.any())):
        # No pair counts as less noisy than the typical one, whose noise is the best known.
        weights = spread / (2 * (np.maximum(noise, np.median(noise)) + scale * spread) ** 2)
        precision = _PRIOR_WIDTH**-2 + weights @ spread
        scale = max((_PRIOR_WIDTH**-2 + weights @ excess) / precision, 0.1)
    return SpreadScale(factor=np.sqrt(scale + precision**-0.5), resolved=bool(precision**-0.5 < scale / 2))


def scaled(summary: Estimates, scale: SpreadScale) -> Estimates:
    return {name: Estimate(mean.value, mean.error * scale.factor) for name, mean in summary.items()}
