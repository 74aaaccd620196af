"""Shots and predictions along each swept condition, for a report's plot."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qdist.errors import QdistError
from qdist.evaluation.verdicts import Finding
from qdist.inference.prediction import Predictor
from qdist.properties.asked import Properties
from qdist.properties.observable import Observable
from qdist.reports.estimate_plots import Curves
from qdist.results.estimates import Results
from qdist.schema.conditions import FEW_CONDITIONS
from qdist.schema.space import RecordSpace
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.kept import KeptShots
from qdist.shadows.probes import short_strings
from qdist.uncertainty.neighbours import MOST_DIRECTIONS, directions

_PANELS = 3
_POINTS = 40
_SAMPLES = 2000


@dataclass(frozen=True, eq=False)
class Along:
    """Some properties along the conditions that these `shots` sweep, if they sweep any."""

    predictor: Predictor
    shots: KeptShots
    space: RecordSpace
    shown: Properties

    @cached_property
    def directions(self) -> int:
        """0 if they are no sweep."""
        count = directions(self.shots.conditions) if len(self.shots) else 0
        return count if count <= MOST_DIRECTIONS else 0

    @cached_property
    def points(self) -> np.ndarray:
        """The rows to predict: a line through all the states where there is one, and else the states themselves."""
        rows, reads_out = self.shots.conditions, self.predictor.loaded.reads_out
        if not self.directions:
            return rows[:0]
        if self.directions > 1 or (not reads_out and _POINTS // 2 <= len(rows) <= _POINTS):
            return rows
        along = rows[:, self._swept[0]]
        count = int(np.clip(3 * len(rows), _POINTS, 200)) if reads_out else _POINTS
        return np.linspace(rows[along.argmin()], rows[along.argmax()], count)

    def predicted(self, rows: np.ndarray) -> tuple[Results, Results]:
        """The prediction, and the model by itself."""
        widest = max((len(item.sites) for item in self.shown.named if item not in self.shown.spatial), default=2)
        samples = min(_SAMPLES * 3 ** max(0, widest // 2 - 1), 20_000)
        predicted, own, _ = self.predictor.predict(
            rows, self.shown, [] if self.predictor.loaded.reads_out else [samples]
        )
        return predicted, Results(own, rows, predicted.condition_names, self.shown, "exact")

    def measured(self, shots: KeptShots) -> Results:
        estimates = shots.estimates(ShadowEstimator(self.space, self.shown, checked=False))
        names = self.predictor.loaded.space.geometry.condition_names
        return Results(estimates, shots.conditions, names, self.shown, "statistical")

    def curves(self, predicted: Results, own: Results) -> dict[str, list[Curves]]:
        """By the condition's name: those two at the `points`, and the shots."""
        if not self.directions:
            return {}
        measured, is_line, shown = self.measured(self.shots), self.directions == 1, predicted.telling()
        swept = self._swept if len(self._swept) <= MOST_DIRECTIONS else self._swept[: self.directions]
        return {
            predicted.condition_names[column]: [
                predicted.curves(column, shown, is_line=is_line),
                own.curves(column, shown, is_line=is_line),
                measured.curves(column, shown),
            ]
            for column in swept
        }

    @property
    def _swept(self) -> np.ndarray:
        return np.flatnonzero(np.ptp(self.shots.conditions, axis=0))


def curves_along(
    predictor: Predictor, shots: KeptShots, space: RecordSpace, asked: Properties, worst: Finding | None
) -> dict[str, list[Curves]]:
    """Of the first properties that were asked for, but for those in space; or else of some telling strings."""
    along = Along(
        predictor, shots, space, Properties(tuple(p for p in asked.named if p not in asked.spatial)[:_PANELS])
    )
    if along.directions and along.shown.all_pairs:
        along = replace(along, shown=_telling(shots, space, worst))
    if not along.directions or along.shown.all_pairs:
        return {}
    try:
        return along.curves(*along.predicted(along.points))
    except QdistError:  # the test shots may have bases that the training shots, or a few samples, have not
        return {}


def swept_states(parts: list[KeptShots]) -> KeptShots:
    """Those of all splits; or the first split's alone, if it is a line through a sweep of several conditions."""
    whole = KeptShots.joined(parts)
    is_line = len(parts[0]) >= FEW_CONDITIONS and directions(parts[0].conditions) == 1
    return parts[0] if is_line and directions(whole.conditions) > 1 else whole


def _telling(shots: KeptShots, space: RecordSpace, worst: Finding | None) -> Properties:
    """The string that the model gets most wrong, and those that vary most."""
    strings = short_strings(space, 8, 2)
    estimator = ShadowEstimator(space, Properties().beside(strings), checked=False)
    found = shots.estimates(estimator)[Observable.name]
    usable = np.flatnonzero(np.isfinite(found.value).mean(0) > 0.5)
    variation = np.nanvar(found.value[:, usable], 0) / np.nanmean(found.variance[:, usable], 0)
    chosen = [strings[number] for number in usable[np.argsort(-variation, kind="stable")]]
    if worst and worst.misfit.column is not None and worst.columns.properties.observables:
        chosen.insert(0, worst.columns.properties.observables[worst.misfit.column])
    return Properties().beside(list(dict.fromkeys(chosen))[:_PANELS])
