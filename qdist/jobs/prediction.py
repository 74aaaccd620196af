"""A model's best estimate with honest errors: what `predict` and `evaluate` share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from tqdm.auto import tqdm

from qdist.errors import QdistError, some_of
from qdist.formats.results import Results
from qdist.jobs.conditions import among
from qdist.jobs.drawing import DrawSettings, ModelShots, map_with_model, sampled_estimates
from qdist.pool import one_cluster
from qdist.schema.povm import MISSING
from qdist.shadows.calibration import Calibration, calibrate, outside_training_range, with_model_error
from qdist.shadows.ensembles import fit_spread_scale, scaled, summarise
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.properties import Estimates, Properties, stack, value_names
from qdist.shadows.refusals import require_room
from qdist.training.runs import MAX_SETTINGS, Run, Seen

_SMALL_JOB_SITES = 30_000
"""Fewer than this, over all conditions, are read out sooner than a cluster starts."""


@one_cluster()
def make_prediction(
    run: Run,
    conditions: np.ndarray,
    properties: Properties,
    sizes: Sequence[int],
    settings: DrawSettings,
    workers: int | None,
) -> tuple[Results, dict[int, Estimates]]:
    """The prediction, and the plain estimates from each of `sizes` samples.

    A model with no exact read-out predicts from the last of those.
    """
    model, seen = run.load_model(settings.sampler, settings.sites), run.seen
    space = model.space
    require_room(space, properties, len(conditions))
    estimator = ShadowEstimator(space, properties)
    resized = space.sites != run.space.sites
    undetermined = {} if resized else _undetermined(seen, estimator)
    by_samples = {}
    if sizes:
        found = sampled_estimates(run, conditions, [sizes] * len(conditions), estimator, settings, workers)
        by_samples = {size: stack([row[n] for row in found]) for n, size in enumerate(sizes)}
    # Shots of one chain length can check a property of another only through the pairs.
    check = _Check(run, Properties() if resized else properties, settings)
    if model.reads_out:
        predicted = _read_out(run, conditions, properties, settings, workers)
        predicted, calibration = check.ensemble(predicted) if model.members > 1 else (predicted, check.single())
    else:
        last = by_samples[sizes[-1]]
        try:
            estimator.require_determined(last)
        except QdistError:
            raise QdistError(f"{sizes[-1]:,} samples miss a basis that these properties need; raise --shots.") from None
        predicted = last | {f"{name}_sampling_error": last[f"{name}_error"] for name in value_names(last)}
        calibration = check.samples(sizes[-1], workers)

    outside = outside_training_range(run.space, seen.conditions, space, conditions)
    if not check.held[0][1].held_whole:  # nothing has shown how the model does on a state that it never saw
        outside[np.s_[:] if resized else ~among(conditions, seen.conditions)] = 1
    arrays = with_model_error(predicted, calibration, outside, space, properties)
    for name, mask in undetermined.items():
        for key in (name, f"{name}_error"):
            arrays[key] = np.where(mask, np.nan, arrays[key])
    arrays["outside_training_range"] = outside > 0
    notes = _notes(calibration, outside, run.space.sites if resized else None)
    notes += space.readout.notes() if space.readout else ()
    names = space.geometry.condition_names
    return Results(arrays, conditions, names, properties, "sampling and model", notes), by_samples


def measured_along(run: Run, sweep: np.ndarray, properties: Properties) -> Results | None:
    """What the shots that the run holds say, of those conditions that lie on the sweep's line."""
    fixed, moved = np.ptp(sweep, 0) == 0, np.ptp(sweep, 0) > 0
    held = [pair for fold in run.checks for pair in zip(fold.seen.held_conditions, fold.seen.held_records, strict=True)]
    held = [
        (row, shots)
        for row, shots in held
        if np.allclose(row[fixed], sweep[0, fixed]) and moved.any() and np.ptp(row[moved]) == 0
    ]
    if not held:
        return None
    estimates = stack([ShadowEstimator(run.space, properties)(shots) for _, shots in held])
    return Results(
        estimates, np.array([row for row, _ in held]), run.space.geometry.condition_names, properties, "statistical"
    )


class _Check:
    """The model, or those of its folds, against the shots that their training held out."""

    def __init__(self, run: Run, properties: Properties, settings: DrawSettings) -> None:
        self.space, self.held, self.properties = run.space, [(fold, fold.seen) for fold in run.checks], properties
        self.settings = settings.model_copy(update={"sites": None, "seed": settings.seed + 1})

    def samples(self, drawn: int, workers: int | None) -> Calibration:
        estimator, found = ShadowEstimator(self.space, self.properties), []
        for run, seen in self.held:
            # Twice the held-out shots in samples adds little to their noise.
            sizes = [[min(2 * len(records), max(drawn, 1000))] for records in seen.held_records]
            found += sampled_estimates(run, seen.held_conditions, sizes, estimator, self.settings, workers)
        return calibrate(stack([row[0] for row in found]), self._measured(self.properties), self.space, self.properties)

    def single(self) -> Calibration:
        return calibrate(*self._both(self.properties), self.space, self.properties)

    def ensemble(self, summary: Estimates) -> tuple[Estimates, Calibration]:
        """The summary with its spread scaled, and any error that the spread does not show."""
        both = {properties: self._both(properties) for properties in {Properties(), self.properties}}
        scale, (predicted, measured) = fit_spread_scale(*both[Properties()]), both[self.properties]
        rest = calibrate(scaled(predicted, scale), measured, self.space, self.properties, only_if_clear=True)
        return scaled(summary, scale), replace(rest, resolved=scale.resolved)

    def _both(self, properties: Properties) -> tuple[Estimates, Estimates]:
        parts = [_read_out(run, seen.held_conditions, properties, self.settings, None) for run, seen in self.held]
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, self._measured(properties)

    def _measured(self, properties: Properties) -> Estimates:
        estimator = ShadowEstimator(self.space, properties)
        return stack([estimator(records) for _, seen in self.held for records in seen.held_records])


def _read_out(
    run: Run, conditions: np.ndarray, properties: Properties, settings: DrawSettings, workers: int | None
) -> Estimates:
    source, rows = partial(ModelShots, run, conditions, settings), range(len(conditions))
    small = len(conditions) * run.space.sites <= _SMALL_JOB_SITES
    summaries = map_with_model(source, partial(_summary, properties), rows, workers, small=small)
    return stack(list(tqdm(summaries, desc="read out", total=len(rows), unit="state", delay=3)))


def _summary(properties: Properties, source: ModelShots, condition: int) -> Estimates:
    return summarise(source.read_out(condition, properties))


def _notes(calibration: Calibration, outside: np.ndarray, trained_sites: int | None) -> tuple[str, ...]:
    notes = []
    if not calibration.resolved:
        notes.append("the held-out shots are too few to resolve all of the model's error, so the bars are conservative")
    if trained_sites:
        notes.append(
            f"the bars were scaled on chains of {trained_sites} sites, and no shot has checked them at this length"
        )
    if rows := np.flatnonzero(outside).tolist():
        notes.append(f"outside the training range, with wider bars: conditions {some_of(rows)}")
    return tuple(notes)


def _undetermined(seen: Seen, estimator: ShadowEstimator) -> dict[str, np.ndarray]:
    """The values of all pairs that the training bases say nothing of. A named property like that is refused."""
    if not len(seen.bases):
        return {}
    all_pairs = estimator.properties.all_pairs
    estimator = replace(estimator, checked=False)  # the shots below are made up, and only their bases count
    if len(seen.bases) == MAX_SETTINGS and not all_pairs:
        # Only a sample of very many settings was kept, and it speaks for single sites alone.
        estimator = replace(estimator, properties=estimator.properties.site_by_site())
    shots = np.where(seen.bases < 3, 2 * seen.bases, MISSING).astype(np.uint8)
    estimates = estimator.finish(estimator.tally(np.concatenate([shots, shots])), ())
    if all_pairs:
        return {name: np.isnan(estimates[name]) for name in value_names(estimates)}
    try:
        estimator.require_determined(estimates)
    except QdistError as error:
        raise QdistError(f"in the training data, {error}") from None
    return {}
