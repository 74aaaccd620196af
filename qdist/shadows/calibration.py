"""Model error, measured on held-out shots. No exact label is needed.

A prediction differs from the estimate of held-out shots by model error and by two known noises. What is left of
the mean squared difference once those are taken out is the model's variance.
"""

from dataclasses import dataclass

import numpy as np

from qdist.schema.space import RecordSpace
from qdist.shadows.properties import Estimates, Properties, value_names

_RANGE_SLACK = 0.05


@dataclass(frozen=True)
class Calibration:
    variances: dict[str, np.ndarray]
    """The model's variance for each property, by the classes of `_classes`."""
    resolved: bool
    """Whether the shots were enough to measure it; if not, it is an upper bound."""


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
    variances, resolved = {}, []
    for name in value_names(predicted):
        squared = (predicted[name] - measured[name]) ** 2
        noise = predicted[f"{name}_error"] ** 2 + measured[f"{name}_error"] ** 2
        classes = _classes(name, squared.shape[1:], space)
        variances[name] = np.ones(classes.max() + 1) * (not only_if_clear) * half_range(name, properties) ** 2
        for kind in np.unique(classes):
            members = np.triu(classes == kind) if classes.ndim == 2 else classes == kind
            known = np.isfinite(squared[:, members])
            if not known.any():
                resolved.append(False)
                continue
            excess = np.where(known, (squared - noise)[:, members], 0)
            mean = max(excess.sum() / known.sum(), 0)
            # Its uncertainty: that of so many Gaussian squares, or the scatter between conditions if larger.
            spread = np.sqrt(2 * ((noise[:, members][known] + mean * (not only_if_clear)) ** 2).sum()) / known.sum()
            spread = max(spread, (excess.sum(1) - mean * known.sum(1)).std() * np.sqrt(len(known)) / known.sum())
            # An entropy's own error is known only roughly, which limits what counts as firm.
            clear = mean > 3 * spread + 0.25 * noise[:, members][known].mean()
            variances[name][kind] = mean + spread if clear or not only_if_clear else 0
            if name not in ("renyi2", "purity") and mean + spread > 0:
                resolved.append(spread < mean)
    return Calibration(variances, all(resolved))


def with_model_error(
    predicted: Estimates, calibration: Calibration, outside: np.ndarray, space: RecordSpace, properties: Properties
) -> Estimates:
    """Errors with the calibrated variance added, and widened by how far each condition lies `outside` (N,)."""
    widened = dict(predicted)
    for name in value_names(predicted):
        known, classes = predicted[f"{name}_error"] ** 2, _classes(name, predicted[name].shape[1:], space)
        if name in calibration.variances:
            known = known + calibration.variances[name].take(classes, mode="clip")
        else:  # checked through the pairs alone: the worst of those, for each unit of range
            worst = max(v.max() / half_range(key, properties) ** 2 for key, v in calibration.variances.items())
            known = known + worst * half_range(name, properties) ** 2
        if space.readout:  # the model and the held-out shots were corrected alike, so their difference hides this
            size = predicted[name] ** 2 + half_range(name, properties) ** 2 / 4
            known = known + 2 * space.readout.typical_variance() * size * (known > 1e-20)
        distance = np.minimum(outside, 1).reshape(-1, *[1] * classes.ndim)
        ignorance = (distance**2 * half_range(name, properties)) ** 2 * (known > 1e-20)
        widened[f"{name}_error"] = np.sqrt(known * (1 + 8 * distance) + ignorance)
    return widened


def half_range(name: str, properties: Properties) -> np.ndarray:
    """The error of knowing nothing."""
    if name == "observables":
        return np.array(
            [sum(abs(w) for w, string in observable.terms if string) for observable in properties.observables]
        )
    if name == "entropies":
        return np.log(2) / 2 * np.array([len(subsystem) for subsystem in properties.subsystems])
    if name == "mutual_information":
        return np.log(2) * np.array([min(map(len, parts)) for parts in properties.mutual])
    return np.array(
        {"density_entries": 0.25, "fidelities": 0.5, "correlation": 2 / 3, "renyi2": np.log(2), "purity": 3 / 8}.get(
            name, 1.0
        )
    )


def outside_training_range(
    trained: RecordSpace, seen: np.ndarray, space: RecordSpace, conditions: np.ndarray
) -> np.ndarray:
    """How far each row (N,) lies outside the values, or their spread, seen for each kind of condition."""
    seen, conditions = trained.comparable(seen), space.comparable(conditions)
    seen_kinds, kinds = (np.array([condition.kind for condition in s.geometry.conditions]) for s in (trained, space))
    distance = np.zeros(len(conditions))
    for kind in set(kinds):
        values, asked = seen[:, seen_kinds == kind], conditions[:, kinds == kind]
        low, high = values.min(), values.max()
        width = (high - low) or abs(high) or 1
        beyond = np.maximum(low - asked, asked - high).max(1) / width
        # A new draw from the training distribution may pass the extremes by about the gap next to them.
        slack = min(_RANGE_SLACK, 2 / values.size) if high > low else 0
        distance = np.maximum(distance, np.where(beyond > max(slack, 1e-9), beyond, 0))
        # Familiar values may still make a new pattern, as an even chain does after disordered ones.
        spreads, spread = values.std(1), asked.std(1)
        beyond = np.maximum(spreads.min() - spread, spread - spreads.max()) / width
        distance = np.maximum(distance, np.where(beyond > _RANGE_SLACK, beyond, 0))
    return distance


def _classes(name: str, shape: tuple[int, ...], space: RecordSpace) -> np.ndarray:
    """Which values share one variance: all sites; pairs at distances 0, 1, 2, 3–4, 5–8, …; each observable alone."""
    if len(shape) == 2:
        return np.ceil(np.log2(np.maximum(space.geometry.distances(), 0.5))).astype(int) + 1
    return np.zeros(shape, int) if name == "one_site" else np.arange(shape[0])
