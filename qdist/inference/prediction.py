"""A model's best estimate with honest errors: what `predict` and `evaluate` share."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from qdist.errors import QdistError, some_of
from qdist.files import write_file
from qdist.inference.drawing import sampled_estimates
from qdist.inference.loaded import LoadedModel, ModelShots
from qdist.models.capabilities import ReadsOut
from qdist.pool import one_cluster
from qdist.progress import progress
from qdist.properties.asked import Properties
from qdist.results.estimates import Results
from qdist.schema.estimate import Estimates, stack
from qdist.schema.povm import MISSING
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.refusals import require_room
from qdist.training.runs import RecordRun
from qdist.training.seen import MAX_SETTINGS, Seen
from qdist.uncertainty.calibration import Calibration, with_model_error
from qdist.uncertainty.ensembles import fit_spread_scale, scaled, summarise
from qdist.uncertainty.familiarity import among, outside_training_range
from qdist.uncertainty.model_error import ModelError, StoredError

_SMALL_JOB_SITES = 30_000
"""Fewer than this, over all conditions, are read out sooner than a cluster starts."""
_MOST_PAIRS_STORED = 10**7
"""Over all held-out conditions. More would take gigabytes, which only a user who asks for them should need."""
UNCERTAINTY = "uncertainty.json"


@dataclass(frozen=True, eq=False)
class Predictor:
    loaded: LoadedModel
    workers: int | None = None

    @property
    def run(self) -> RecordRun:
        return self.loaded.run

    @property
    def reads_out(self) -> bool:
        return isinstance(self.loaded.model, ReadsOut)

    @one_cluster()
    def predict(
        self, conditions: np.ndarray, properties: Properties, sizes: Sequence[int]
    ) -> tuple[Results, dict[int, Estimates]]:
        """The prediction, and the plain estimates from each of `sizes` samples.

        A model with no exact read-out predicts from the last of those.
        """
        run, space = self.run, self.loaded.space
        require_room(space, properties, len(conditions))
        estimator, resized = ShadowEstimator(space, properties), space.sites != run.space.sites
        undetermined = {} if resized else _undetermined(run.seen, estimator)
        source, by_samples = ModelShots(self.loaded, conditions, self.loaded.settings.seed), {}
        if sizes:
            found = sampled_estimates(source, [sizes] * len(conditions), estimator, self.workers)
            by_samples = {size: stack([row[n] for row in found]) for n, size in enumerate(sizes)}
        # Shots of one chain length can check a property of another only through the pairs.
        checked = Properties() if resized else properties
        if self.reads_out:
            predicted, is_ensemble = _read_out(source, properties, self.workers)
            error = self._read_out_error(checked, is_ensemble)
            predicted = scaled(predicted, error.scale) if error.scale else predicted
        else:
            predicted, error = _with_sampling_error(by_samples, estimator), self._sampled_error(checked, sizes[-1])

        outside = outside_training_range(run.space, run.seen.conditions, space, conditions)
        if not run.checks[0].seen.held_whole:  # nothing has shown how the model does on a state that it never saw
            outside[np.s_[:] if resized else ~among(conditions, run.seen.conditions)] = 1
        estimates = with_model_error(predicted, error.calibration, outside, space, properties)
        for name, mask in undetermined.items():
            estimates[name] = estimates[name].map(partial(_unknown_where, mask))
        notes = _notes(error.calibration, outside, run.space.sites if resized else None)
        notes += space.readout.notes() if space.readout else ()
        names = space.geometry.condition_names
        return Results(estimates, conditions, names, properties, "sampling and model", notes, outside > 0), by_samples

    def store_error(self) -> None:
        """When training ends: what every later prediction would otherwise fit again."""
        held = sum(len(run.seen.held_conditions) for run in self.run.checks)
        if self.reads_out and held * self.run.space.sites**2 <= _MOST_PAIRS_STORED:
            stored = StoredError(weights_sha256=self.run.weights_sha256, of_pairs=self._error_on_pairs)
            write_file(self.run.path / UNCERTAINTY, stored.model_dump_json())

    @cached_property
    def checks(self) -> list[LoadedModel]:
        """The models whose held-out shots show this one's error, at the length that they were trained on."""
        settings = self.loaded.settings.model_copy(update={"sites": None})
        if not self.run.folds and self.loaded.space == self.run.space:
            return [self.loaded]
        return [LoadedModel(run, settings) for run in self.run.checks]

    @cached_property
    def _error_on_pairs(self) -> ModelError:
        """Also the scale of an ensemble's spread, for every property."""
        with suppress(OSError, ValueError):  # it is only kept to save time
            stored = StoredError.model_validate_json((self.run.path / UNCERTAINTY).read_bytes())
            if stored.weights_sha256 == self.run.weights_sha256:
                return stored.of_pairs
        (predicted, is_ensemble), measured = self._held_read_outs(Properties()), self._measured(Properties())
        scale = fit_spread_scale(predicted, measured) if is_ensemble else None
        return ModelError.fitted(predicted, measured, scale, self.run.space, Properties())

    def _read_out_error(self, properties: Properties, is_ensemble: bool) -> ModelError:
        if properties.all_pairs:
            return self._error_on_pairs
        scale, predicted = self._error_on_pairs.scale if is_ensemble else None, self._held_read_outs(properties)[0]
        return ModelError.fitted(predicted, self._measured(properties), scale, self.run.space, properties)

    def _sampled_error(self, properties: Properties, drawn: int) -> ModelError:
        estimator, found = ShadowEstimator(self.run.space, properties), []
        for source in self._held_sources():
            # Twice the held-out shots in samples adds little to their noise.
            sizes = [[min(2 * len(records), max(drawn, 1000))] for records in source.loaded.run.seen.held_records]
            found += [row[0] for row in sampled_estimates(source, sizes, estimator, self.workers)]
        return ModelError.fitted(stack(found), self._measured(properties), None, self.run.space, properties)

    def _held_sources(self) -> list[ModelShots]:
        return [ModelShots(check, check.run.seen.held_conditions, check.settings.seed + 1) for check in self.checks]

    def _held_read_outs(self, properties: Properties) -> tuple[Estimates, bool]:
        parts, are_ensembles = zip(*(_read_out(held, properties, None) for held in self._held_sources()), strict=True)
        return stack(parts, np.concatenate), are_ensembles[0]

    def _measured(self, properties: Properties) -> Estimates:
        estimator = ShadowEstimator(self.run.space, properties)
        return stack([estimator(records) for run in self.run.checks for records in run.seen.held_records])


def measured_along(run: RecordRun, sweep: np.ndarray, properties: Properties) -> Results | None:
    """What the shots that the run holds say, of those conditions that lie on the sweep's line."""
    moved, rows, estimates = np.ptp(sweep, 0) > 0, [], []
    for seen in (fold.seen for fold in run.checks):
        for row, shots in zip(seen.held_conditions, seen.held_records, strict=True):
            if moved.any() and np.allclose(row[~moved], sweep[0, ~moved]) and np.ptp(row[moved]) == 0:
                rows.append(row)
                estimates.append(ShadowEstimator(run.space, properties)(shots))
    names = run.space.geometry.condition_names
    return Results(stack(estimates), np.array(rows), names, properties, "statistical") if rows else None


def _with_sampling_error(by_samples: dict[int, Estimates], estimator: ShadowEstimator) -> Estimates:
    """From the most samples."""
    drawn = max(by_samples)
    try:
        estimator.require_determined(by_samples[drawn])
    except QdistError:
        raise QdistError(f"{drawn:,} samples miss a basis that these properties need; raise --shots.") from None
    return {name: replace(estimate, sampling_error=estimate.error) for name, estimate in by_samples[drawn].items()}


def _read_out(source: ModelShots, properties: Properties, workers: int | None) -> tuple[Estimates, bool]:
    """With whether the model is an ensemble."""
    count = len(source.conditions)
    is_small = count * source.loaded.run.space.sites <= _SMALL_JOB_SITES
    each = source.map(partial(_summary, properties), range(count), workers, is_small=is_small)
    summaries, members = zip(*progress(each, "read out", "state", total=count), strict=True)
    return stack(summaries), members[0] > 1


def _summary(properties: Properties, source: ModelShots, condition: int) -> tuple[Estimates, int]:
    import torch

    conditions = source.loaded.tensor(source.conditions[condition])
    with torch.inference_mode():
        values = source.loaded.model.read_out(conditions, properties)
    return summarise(values), len(next(iter(values.values())))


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


def _unknown_where(mask: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.where(mask, np.nan, values)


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
        return {name: np.isnan(estimate.value) for name, estimate in estimates.items()}
    try:
        estimator.require_determined(estimates)
    except QdistError as error:
        raise QdistError(f"in the training data, {error}") from None
    return {}
