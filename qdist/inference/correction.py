"""A model's own values, as the shots of its run leave them."""

from dataclasses import replace

import numpy as np

from qdist.inference.audit import Audit
from qdist.properties.asked import Properties
from qdist.schema.estimate import Estimate
from qdist.shadows.probes import short_strings
from qdist.uncertainty.checking import Checked, Checker
from qdist.uncertainty.columns import Columns
from qdist.uncertainty.evidence import Measured, Opinion
from qdist.uncertainty.familiarity import matches
from qdist.uncertainty.lengths import at_another_length
from qdist.uncertainty.measuring import measure
from qdist.uncertainty.reporting import no_wider_than, widened

_TEACHING_PAIRS = 16
"""At each distance. Their strings show how far to trust the model on a named one, whatever else is asked for."""
_VALUES_AT_ONCE = 1 << 17


def checked(
    audit: Audit, columns: Columns, conditions: np.ndarray, own: Estimate, states: np.ndarray, novelty: np.ndarray
) -> Estimate:
    """From `own` values (Q, J). `states` and `novelty` (Q,) say which rows were measured, and how new others are."""
    traits, opinion, trained = columns.traits, Opinion.of(own), audit.run.space
    if columns.space.sites == trained.sites:
        found = _at_its_own_length(audit, columns, audit.comparable(conditions), opinion, states)
    else:
        of_pairs = audit.checker(Columns(trained, Properties()))
        found = at_another_length(of_pairs, trained.sites, columns.space.sites, traits, opinion)
    found = widened(found, opinion.value, novelty, traits.half_range)
    value = np.where(np.isnan(own.value), np.nan, found.value.clip(traits.low, traits.high))
    error, spread = np.sqrt(found.variance), np.sqrt(found.spread)
    return replace(own, value=value, error=error, spread=spread, checked=found.is_checked)


def _at_its_own_length(
    audit: Audit, columns: Columns, conditions: np.ndarray, opinion: Opinion, states: np.ndarray
) -> Checked:
    teachers = [] if columns.properties.all_pairs else short_strings(columns.space, _TEACHING_PAIRS)
    every, count = Columns(columns.space, columns.properties.beside(teachers)), len(teachers)
    checker, shape = audit.checker(every, count), opinion.value.shape
    found = Checked(np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape, bool))

    def padded(array: np.ndarray) -> np.ndarray:
        """With room for the teachers' columns, whose answers are not needed."""
        return np.pad(array, ((0, 0), (count, 0)), constant_values=1)

    def put(rows: np.ndarray, part: Checked) -> None:
        for whole, own in zip(found, part, strict=True):
            whole[rows] = own

    for rows in _parts(np.flatnonzero(states < 0), count + shape[1]):
        own = Opinion(*(padded(array[rows]) for array in opinion))
        put(rows, _own_columns(checker.unseen(conditions[rows], own), count))
    if len(measured := np.unique(states[states >= 0])):
        of_states = _measured(audit, checker, measured, columns)
    for rows in _parts(np.flatnonzero(states >= 0), count + shape[1]):
        shots = Measured(*(array[measured.searchsorted(states[rows])] for array in of_states))
        own = Opinion(*(padded(array[rows]) for array in opinion))
        part = _own_columns(checker.measured(conditions[rows], own, Measured(*map(padded, shots))), count)
        put(rows, no_wider_than(shots, part, columns.traits, is_one_state=len(audit.run.shots) == 1))
    return found


def _measured(audit: Audit, checker: Checker, states: np.ndarray, columns: Columns) -> Measured:
    """As the evidence has them, if it does: there, all states together have shown whether the machine drifts."""
    shots, known = audit.run.shots[states], checker.evidence.trained
    if known and ((places := matches(audit.comparable(shots.conditions), known.conditions)) >= 0).all():
        return Measured(*(array[places, -len(columns.traits.low) :] for array in known.shots))
    return measure(shots, columns, with_design=False)


def _own_columns(found: Checked, teachers: int) -> Checked:
    return Checked(*(array[:, teachers:] for array in found))


def _parts(rows: np.ndarray, columns: int) -> list[np.ndarray]:
    return [part for part in np.array_split(rows, 1 + len(rows) * columns // _VALUES_AT_ONCE) if len(part)]
