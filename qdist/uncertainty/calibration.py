"""A single model's error.

A prediction differs from the estimate of held-out shots by model error and by two known noises. What is left of
the mean squared difference once those are taken out is the model's variance.
"""

from dataclasses import replace

import numpy as np

from qdist.properties.asked import Properties
from qdist.schema.estimate import Estimates
from qdist.schema.space import RecordSpace
from qdist.settings import Settings


class Calibration(Settings):
    variances: dict[str, list[float]]
    """The model's variance for each property, by the classes of `_classes`."""
    resolved: bool
    """Whether the shots were enough to measure it; if not, it is an upper bound."""
    bounds: dict[str, list[float]] = {}  # noqa: RUF012 (pydantic copies it)
    """The most that the shots allow, for named nonlinear values. It stands in where an ensemble has no spread: a
    negativity may be exactly 0 in every member, however near each is to being entangled."""


def calibrate(
    predicted: Estimates,
    measured: Estimates,
    space: RecordSpace,
    properties: Properties,
    *,
    only_if_clear: bool = False,
) -> Calibration:
    """From predictions for the held-out conditions, and the estimates of their shots.

    With `only_if_clear` the predictions' errors already hold model error, and are added to only on firm evidence.
    """
    variances, bounds, resolved = {}, {}, []
    half_ranges, nonlinear = properties.half_ranges(space), properties.nonlinear(space)
    for name, prediction in predicted.items():
        squared = (prediction.value - measured[name].value) ** 2
        noise = prediction.variance + measured[name].variance
        classes = _classes(squared.shape[1:], space, properties)
        most = np.ones(classes.max() + 1) * half_ranges[name] ** 2
        of_classes = most * (not only_if_clear)
        for kind in np.unique(classes):
            members = np.triu(classes == kind) if classes.ndim == 2 else classes == kind
            if not np.isfinite(squared[:, members]).any():
                resolved.append(False)
                continue
            mean, spread, is_clear = _excess(squared[:, members], noise[:, members], only_if_clear)
            most[kind] = mean + spread
            of_classes[kind] = most[kind] if is_clear or not only_if_clear else 0
            if not (properties.all_pairs and name in nonlinear) and mean + spread > 0:
                resolved.append(spread < mean)
        variances[name] = of_classes.tolist()
        if name in nonlinear and not properties.all_pairs:
            bounds[name] = most.tolist()
    return Calibration(variances=variances, bounds=bounds, resolved=all(resolved))


def _excess(squared: np.ndarray, noise: np.ndarray, only_if_clear: bool) -> tuple[float, float, bool]:
    """The mean of squared differences (N, n) less their noise, its uncertainty, and whether it is firmly above 0."""
    known = np.isfinite(squared)
    excess, count = np.where(known, squared - noise, 0), known.sum()
    mean = max(excess.sum() / count, 0)
    of_gaussian_squares = np.sqrt(2 * ((noise[known] + (0 if only_if_clear else mean)) ** 2).sum()) / count
    between_conditions = (excess.sum(1) - mean * known.sum(1)).std() * np.sqrt(len(known)) / count
    spread = max(of_gaussian_squares, between_conditions)
    # An entropy's own error is known only roughly, which limits what counts as firm.
    return mean, spread, mean > 3 * spread + 0.25 * noise[known].mean()


def with_model_error(
    predicted: Estimates, calibration: Calibration, outside: np.ndarray, space: RecordSpace, properties: Properties
) -> Estimates:
    """Errors with the calibrated variance added, and widened by how far each condition lies `outside` (N,)."""
    widened, half_ranges = {}, properties.half_ranges(space)
    for name, prediction in predicted.items():
        classes, half_range = _classes(prediction.value.shape[1:], space, properties), half_ranges[name]
        if name in calibration.variances:
            variance = prediction.variance + np.take(calibration.variances[name], classes, mode="clip")
        else:  # checked through the pairs alone: the worst of those, for each unit of range
            of_pairs = Properties().half_ranges(space)
            worst = max(max(variances) / of_pairs[key] ** 2 for key, variances in calibration.variances.items())
            variance = prediction.variance + worst * half_range**2
        if name in calibration.bounds:
            variance = np.where(prediction.variance > 1e-20, variance, calibration.bounds[name])
        is_uncertain = variance > 1e-20  # a matrix's diagonal of ones is not
        if space.readout:  # the model and the held-out shots were corrected alike, so their difference hides this
            size = prediction.value**2 + half_range**2 / 4
            variance = variance + 2 * space.readout.typical_variance() * size * is_uncertain
        distance = np.minimum(outside, 1).reshape(-1, *[1] * classes.ndim)
        ignorance = (distance**2 * half_range) ** 2 * is_uncertain
        widened[name] = replace(prediction, error=np.sqrt(variance * (1 + 8 * distance) + ignorance))
    return widened


def _classes(shape: tuple[int, ...], space: RecordSpace, properties: Properties) -> np.ndarray:
    """Which values share one variance: all sites; pairs at distances 0, 1, 2, 3–4, 5–8, …; each observable alone."""
    if len(shape) == 2:
        return np.ceil(np.log2(np.maximum(space.geometry.distances(), 0.5))).astype(int) + 1
    return np.zeros(shape, int) if properties.all_pairs else np.arange(shape[0])
