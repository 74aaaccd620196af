"""A model's best estimate with honest errors: what `predict` and `evaluate` share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qdist.errors import some_of
from qdist.inference.audit import Audit
from qdist.inference.correction import checked
from qdist.inference.drawing import sampled_estimates
from qdist.inference.loaded import LoadedModel, ModelShots
from qdist.inference.opinions import of_samples, read_out
from qdist.pool import one_cluster
from qdist.properties.asked import Properties
from qdist.results.estimates import Results
from qdist.schema.estimate import Estimates, stack
from qdist.schema.povm import MISSING
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.order import has_random_settings
from qdist.shadows.refusals import require_determined, require_room, require_within_reach
from qdist.training.runs import SHOTS, RecordRun
from qdist.training.seen import MAX_SETTINGS, Seen
from qdist.uncertainty.columns import Columns
from qdist.uncertainty.evolved import evolved_novelty
from qdist.uncertainty.familiarity import beyond_range, cuts_an_edge, scattered_novelty
from qdist.uncertainty.reporting import reported


class Prediction(NamedTuple):
    results: Results
    uncorrected: Estimates
    """What the model says by itself."""
    by_samples: dict[int, Estimates]
    """The plain estimates from so many samples."""


@dataclass(frozen=True, eq=False)
class Predictor:
    loaded: LoadedModel
    workers: int | None = None

    @property
    def run(self) -> RecordRun:
        return self.loaded.run

    @property
    def is_resized(self) -> bool:
        return self.loaded.space.sites != self.run.space.sites

    @cached_property
    def audit(self) -> Audit:
        if not self.is_resized:
            return Audit(self.loaded, self.workers)
        return Audit(LoadedModel(self.run, self.loaded.settings.model_copy(update={"sites": None})), self.workers)

    @one_cluster()
    def predict(self, conditions: np.ndarray, properties: Properties, sizes: Sequence[int]) -> Prediction:
        """It draws each of `sizes` samples. A model with no exact read-out predicts from the last of those."""
        space = self.loaded.space
        require_room(space, properties, len(conditions))
        estimator, undetermined = ShadowEstimator(space.as_drawn, properties), self.require_answerable(properties)
        source, by_samples = ModelShots(self.loaded, conditions, self.loaded.settings.seed), {}
        if sizes:
            found = sampled_estimates(source, [sizes] * len(conditions), estimator, self.workers)
            by_samples = {size: stack([row[n] for row in found]) for n, size in enumerate(sizes)}
        if self.loaded.reads_out:
            own = read_out(source, properties, self.workers)
        else:
            require_determined(properties, by_samples[sizes[-1]], f"{sizes[-1]:,} samples", "draw more samples")
            own = of_samples(by_samples[sizes[-1]])

        states = np.full(len(conditions), -1) if self.is_resized else self.audit.states_of(conditions)
        novelty, columns = self._novelty(conditions) * (states < 0), Columns(space, properties)
        audit = replace(self.audit, most_samples=sizes[-1]) if sizes and not self.loaded.reads_out else self.audit
        estimates = columns.shaped(checked(audit, columns, conditions, columns.flat(own), states, novelty))
        estimates = reported(estimates, properties.bounds(space), undetermined)
        outside = (novelty > 0.4) | (beyond_range(self.run.space, self.run.seen.conditions, space, conditions) > 0)
        notes = self._notes(outside) + (space.readout.notes() if space.readout else ())
        names = space.geometry.condition_names
        results = Results(estimates, conditions, names, properties, "sampling and model", notes, outside)
        return Prediction(results, own, by_samples)

    def require_answerable(self, properties: Properties) -> dict[str, np.ndarray]:
        """Refuse a named property that the training bases say nothing of. Of all pairs, give the masks of such."""
        estimator = ShadowEstimator(self.loaded.space, properties)
        if not self.loaded.reads_out:
            require_within_reach(self.loaded.space, properties)
        narrow = properties.without_wide()  # a wide value that no shot can check is marked as such
        if self.is_resized or narrow.all_pairs != properties.all_pairs:
            return {}
        return _undetermined(self.run.seen, replace(estimator, properties=narrow))

    def _novelty(self, conditions: np.ndarray) -> np.ndarray:
        """(Q,): from 0, as near to the data as held-out conditions are, to 1, where no shot speaks."""
        run, space, audit = self.run, self.loaded.space, self.audit
        if (horizon := self.loaded.horizon) and horizon.fits:
            return evolved_novelty(space, run.seen.conditions, conditions, horizon.column, horizon.latest)
        if audit.is_few:
            return np.ones(len(conditions))
        given = run.space, run.seen.conditions, space, conditions
        if audit.sweep and conditions.shape[1] == run.seen.conditions.shape[1]:
            return np.maximum(audit.sweep.novelty(space.comparable(conditions)), cuts_an_edge(*given))
        return np.maximum(scattered_novelty(*given), cuts_an_edge(*given))

    def _notes(self, outside: np.ndarray) -> tuple[str, ...]:
        notes = []
        if self.is_resized:
            notes.append(f"the shots are of {self.run.space.sites} sites, so the bars are wider at this length")
        if not (self.run.path / SHOTS).exists():
            notes.append("this run keeps only its held-out shots; repeat its train command, and all will check it")
        if rows := np.flatnonzero(outside).tolist():
            notes.append(f"far from the measured conditions, with wider bars: conditions {some_of(rows)}")
        return tuple(notes)


def measured_along(run: RecordRun, sweep: np.ndarray, properties: Properties) -> Results | None:
    """What the run's shots say, of those conditions that lie on the sweep's line."""
    moved, shots = np.ptp(sweep, 0) > 0, run.shots
    if not moved.any():
        return None
    is_on_line = np.isclose(shots.conditions[:, ~moved], sweep[0, ~moved]).all(1)
    if not len(shots := shots[np.flatnonzero(is_on_line & (np.ptp(shots.conditions[:, moved], 1) == 0))]):
        return None
    estimates = shots.estimates(ShadowEstimator(run.space, properties))
    return Results(estimates, shots.conditions, run.space.geometry.condition_names, properties, "statistical")


def _undetermined(seen: Seen, estimator: ShadowEstimator) -> dict[str, np.ndarray]:
    if not len(seen.bases):
        return {}
    all_pairs = estimator.properties.all_pairs
    estimator = replace(estimator, checked=False)  # the shots below are made up, and only their bases count
    shots = np.where(seen.bases < 3, 2 * seen.bases, MISSING).astype(np.uint8)
    if not all_pairs and (len(seen.bases) == MAX_SETTINGS or has_random_settings(shots)):
        # Random settings show a model every long string, if only through its parts.
        estimator = replace(estimator, properties=estimator.properties.site_by_site())
    estimates = estimator(np.concatenate([shots, shots]))
    if all_pairs:
        return {name: np.isnan(estimate.value) for name, estimate in estimates.items()}
    require_determined(estimator.properties, estimates, "the training data", "train on shots in those bases")
    return {}
