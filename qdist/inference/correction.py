"""A model's own values, as the shots of its run leave them."""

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
from qdist.uncertainty.relative import checked_to_scale
from qdist.uncertainty.reporting import no_wider_than, widened

_TEACHING_PAIRS = 16
"""At each distance. Their strings show how far to trust the model on a named one, whatever else is asked for."""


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
    value = np.where(np.isnan(own.value), np.nan, columns.physical(found.value))
    error = np.sqrt(found.variance)
    sampling = None if own.sampling_error is None else np.minimum(own.sampling_error, error)
    return Estimate(value, error, sampling, np.sqrt(found.spread), found.is_checked)


def _at_its_own_length(
    audit: Audit, columns: Columns, conditions: np.ndarray, opinion: Opinion, states: np.ndarray
) -> Checked:
    teachers = [] if columns.properties.all_pairs else short_strings(columns.space, _TEACHING_PAIRS)
    checker = audit.checker(Columns(columns.space, columns.properties.beside(teachers)), len(teachers))
    is_measured = states >= 0
    if not is_measured.any():
        return checked_to_scale(checker, conditions, opinion, is_measured, None)
    distinct, places = np.unique(states[is_measured], return_inverse=True)
    shots = Measured(*(array[places] for array in _measured(audit, checker, distinct, columns)))
    found = checked_to_scale(checker, conditions, opinion, is_measured, shots)
    own = Checked(*(array[is_measured] for array in found))
    own = no_wider_than(shots, own, columns.traits, is_one_state=len(audit.run.shots) == 1)
    found.variance[is_measured], found.is_checked[is_measured] = own.variance, own.is_checked
    return found


def _measured(audit: Audit, checker: Checker, states: np.ndarray, columns: Columns) -> Measured:
    """As the evidence has them, if it does: there, all states together have shown whether the machine drifts."""
    shots, known = audit.run.shots[states], checker.evidence.trained
    if known and ((places := matches(audit.comparable(shots.conditions), known.conditions)) >= 0).all():
        return Measured(*(array[places, -len(columns.traits.low) :] for array in known.shots))
    return measure(shots, columns, with_design=False, state_at=audit.loaded.state_at)
