"""`qdist predict`: properties of states that nobody prepared."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.formats.results import Results
from qdist.jobs.conditions import Conditions, read_conditions
from qdist.jobs.drawing import DrawSettings, sampled_estimates
from qdist.jobs.outputs import PathLike
from qdist.jobs.requests import Observables, Subsystems, requested, results_file
from qdist.settings import Overrides, check, stated
from qdist.shadows.calibration import calibrate, outside_training_range, with_model_error
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.properties import Estimates, Properties, stack, value_names
from qdist.training.runs import MAX_SETTINGS, Run, Seen


class PredictSettings(DrawSettings):
    shots: int = Field(10_000, ge=2)
    """Samples for each condition."""


def predict(
    run: PathLike | Run,
    *,
    conditions: Conditions | None = None,
    shots: int | None = None,
    out: PathLike | None = None,
    observables: Observables = (),
    subsystems: Subsystems = (),
    seed: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Results:
    """The model's best estimate for each row of `conditions`, with errors that include the model's own."""
    chosen, trained = check(PredictSettings, settings, stated(shots=shots, seed=seed)), Run.open(run)
    rows = read_conditions(conditions, trained.space)
    properties = requested(observables, subsystems, trained.space.sites)
    path = results_file(out, overwrite)
    results = make_prediction(trained, rows, properties, [chosen.shots], chosen, workers).results
    if path:
        results.write(path)
    return results


@dataclass(frozen=True)
class Prediction:
    results: Results
    by_samples: dict[int, Estimates]
    """The estimates from so many plain samples, with sampling errors only."""


def make_prediction(
    run: Run,
    conditions: np.ndarray,
    properties: Properties,
    sizes: Sequence[int],
    settings: DrawSettings,
    workers: int | None,
) -> Prediction:
    space, seen = run.space, run.seen
    estimator = ShadowEstimator(space, properties)
    undetermined = _undetermined(seen, estimator)
    run.model_settings(settings.sampler)
    # Twice the held-out shots in samples adds little to their noise.
    checks = [[min(2 * len(records), max(sizes[-1], 1000))] for records in seen.held_records]
    everything = np.concatenate([conditions, seen.held_conditions])
    found = sampled_estimates(
        run, everything, [*[sizes] * len(conditions), *checks], estimator, settings, workers
    )
    by_samples = {size: stack([row[n] for row in found[: len(conditions)]]) for n, size in enumerate(sizes)}
    try:
        estimator.require_determined(by_samples[sizes[-1]])
    except QdistError:
        raise QdistError(
            f"{sizes[-1]:,} samples miss a basis that these properties need; raise --shots."
        ) from None

    measured = stack([estimator(records) for records in seen.held_records])
    calibration = calibrate(stack([row[0] for row in found[len(conditions) :]]), measured, space, properties)
    outside = outside_training_range(space, seen.conditions, conditions)
    if not seen.held_whole:  # nothing has shown how the model does on a state that it never saw
        outside[[not np.isclose(seen.conditions, row).all(1).any() for row in conditions]] = 1
    arrays = with_model_error(by_samples[sizes[-1]], calibration, outside, properties)
    for name, mask in undetermined.items():
        arrays[name], arrays[f"{name}_error"] = (
            np.where(mask, np.nan, arrays[key]) for key in (name, f"{name}_error")
        )
    arrays["outside_training_range"] = outside > 0

    notes = []
    if not calibration.resolved:
        notes.append(
            "the held-out shots are too few to resolve all of the model's error, so the bars are conservative"
        )
    if len(rows := np.flatnonzero(outside)):
        listed = ", ".join(map(str, rows[:10])) + (", …" if len(rows) > 10 else "")
        notes.append(f"outside the training range, with wider bars: conditions {listed}")
    names = space.geometry.condition_names
    return Prediction(
        Results(arrays, conditions, names, properties, "sampling and model", tuple(notes)), by_samples
    )


def _undetermined(seen: Seen, estimator: ShadowEstimator) -> dict[str, np.ndarray]:
    """The values of all pairs that the training bases say nothing of. A named property like that is refused."""
    if not len(seen.bases):
        return {}
    all_pairs = estimator.properties.all_pairs
    if len(seen.bases) == MAX_SETTINGS and not all_pairs:
        # Only a sample of very many settings was kept, and it speaks for single sites alone.
        estimator = ShadowEstimator(estimator.space, estimator.properties.site_by_site())
    shots = np.where(seen.bases < 3, 2 * seen.bases, 255).astype(np.uint8)
    estimates = estimator(np.concatenate([shots, shots]))
    if all_pairs:
        return {name: np.isnan(estimates[name]) for name in value_names(estimates)}
    try:
        estimator.require_determined(estimates)
    except QdistError as error:
        raise QdistError(f"in the training data, {error}") from None
    return {}
