"""Shots and predictions along each swept condition, for a report's plot."""

import numpy as np

from qdist.errors import QdistError
from qdist.evaluation.verdicts import Finding
from qdist.inference.prediction import Predictor
from qdist.properties.asked import Properties
from qdist.properties.observable import Observable
from qdist.reports.estimate_plots import Curves
from qdist.results.estimates import Results
from qdist.schema.space import RecordSpace
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.kept import KeptShots
from qdist.shadows.probes import short_strings
from qdist.uncertainty.neighbours import MOST_DIRECTIONS, directions

_PANELS = 3
_SAMPLES = 2000


def curves_along(
    predictor: Predictor, shots: KeptShots, space: RecordSpace, asked: Properties, worst: Finding | None
) -> dict[str, list[Curves]]:
    """By the condition's name: the prediction, the model by itself, and the shots."""
    rows, names = shots.conditions, predictor.loaded.space.geometry.condition_names
    swept = np.flatnonzero(np.ptp(rows, axis=0))
    if not 0 < (count := directions(rows)) <= MOST_DIRECTIONS:
        return {}
    shown = Properties(asked.named[:_PANELS]) if asked.named else _telling(shots, space, worst)
    if shown.all_pairs:
        return {}
    points, reads_out = rows, predictor.loaded.reads_out
    if count == 1:  # only then is there a line through all the states
        first, last = rows[rows[:, swept[0]].argmin()], rows[rows[:, swept[0]].argmax()]
        points = np.linspace(first, last, int(np.clip(3 * len(rows), 40, 200)) if reads_out else 40)
    samples = [] if reads_out else [_SAMPLES * 3 ** max(0, max(len(item.sites) for item in shown.named) // 2 - 1)]
    try:
        predicted, own, _ = predictor.predict(points, shown, [min(size, 20_000) for size in samples])
    except QdistError:  # the test shots may have bases that the training shots, or a few samples, have not
        return {}
    measured = shots.estimates(ShadowEstimator(space, shown, checked=False))
    model = Results(own, points, names, shown, "exact")
    return {
        names[column]: [
            predicted.curves(column, is_line=count == 1),
            model.curves(column, is_line=count == 1),
            Results(measured, rows, names, shown, "statistical").curves(column),
        ]
        for column in (swept if len(swept) <= MOST_DIRECTIONS else swept[:count])
    }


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
