"""Estimating every state of a dataset, with bars that allow for shared settings and for drift."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qdist.errors import QdistError
from qdist.progress import progress
from qdist.schema.estimate import Estimates, row_of
from qdist.seeds import Stream, stream
from qdist.shadows import drift, groups, order
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.refusals import require_uniform_bases
from qdist.shadows.state_shots import StateShots, as_rows, shadows_of, shard_reader, shots_by_state
from qdist.shards.dataset import RecordDataset

_FORMATS_OF_COUNTS = ("counts", "qiskit")
_SHOTS_GLANCED_AT = 256
DRIFTED = (
    "the machine drifted: its jobs scatter more than their shots allow, so the error bars come from the scatter "
    "between jobs"
)


def estimate_dataset(
    dataset: RecordDataset, estimator: ShadowEstimator, medians: int
) -> tuple[Estimates, tuple[str, ...]]:
    """A row for each state, and the notes on them."""
    space, states = dataset.space, shots_by_state(dataset.shards(), shard_reader(dataset))
    notes = space.readout.notes() if space.readout else ()
    if estimator.estimator == "inverse" and space.is_pauli and order.shares_settings(next(iter(states[0]))):
        table = as_rows(_jackknifed(estimator, states), np.array(list(states)))  # it holds any drift between settings
    else:
        table = shadows_of(dataset, estimator)
        if _misses_random_settings(table, estimator, states):
            table = shadows_of(dataset, estimator := replace(estimator, random_settings=True))
        estimator.require_determined(table)
        counts = dataset.shots()
        jobs = {
            condition: drift.Jobs.of(estimator, states[condition], starts, counts[condition])
            for condition, starts in job_starts(dataset, states, counts).items()
        }
        if widen_for_drift(table, estimator, jobs):
            notes += (DRIFTED,)
    if medians > 1:
        _take_medians(table, estimator, dataset, states, medians)
    estimator.require_determined(table)
    return table, notes


def _misses_random_settings(table: Estimates, estimator: ShadowEstimator, states: dict[int, StateShots]) -> bool:
    """Whether named entropies lack some of their bases, only because few random settings had many shots each."""
    named = estimator.nonlinear & {item.name for item in estimator.properties.local}
    rows = {
        row
        for name in named
        for row in np.argwhere(np.isnan(table[name].value) & ~estimator.properties.wide_columns(name))[:, 0]
    }
    firsts = (next(iter(shots)) for row, shots in enumerate(states.values()) if row in rows)
    is_suitable = bool(rows) and estimator.space.is_pauli
    return is_suitable and all(order.shares_settings(first) and order.has_random_settings(first) for first in firsts)


def _jackknifed(estimator: ShadowEstimator, states: dict[int, StateShots]) -> Iterator[tuple[int, Estimates]]:
    draws = np.zeros((estimator.space.sites, 6))
    for condition, shots in progress(states.items(), "estimate", "state"):
        for records in shots:
            firsts = records[order.new_settings(records)]
            draws += np.transpose([(firsts == token).sum(0) for token in range(6)])
        yield condition, groups.jackknife(estimator, shots, order.setting_starts(shots), stream(0, Stream.SPLIT))
    require_uniform_bases(draws, estimator.frame)


def job_starts(dataset: RecordDataset, states: dict[int, StateShots], counts: np.ndarray) -> dict[int, np.ndarray]:
    """The first shots of the jobs of each state that has several, among its `counts` shots.

    Where the dataset knows no jobs, long runs of one setting stand for them. In local bases the bars come from the
    scatter between settings already.
    """
    if dataset.manifest.origin != "measured" or dataset.space.alphabet or dataset.space.has_local_bases:
        return {}
    found = {}
    # A glance spares shots with a new setting each time a second reading.
    has_runs = dataset.space.povm.name == "pauli6" and any(
        order.has_long_runs(records[:_SHOTS_GLANCED_AT]) for _, records in dataset.read(dataset.shards()[0])
    )
    for condition, shots in states.items():
        starts = dataset.jobs(condition)
        if len(starts) == 1 and has_runs:
            starts = order.runs_as_jobs(shots, counts[condition])
        if len(starts) > 1:
            found[condition] = starts
    return found


def widen_for_drift(table: Estimates, estimator: ShadowEstimator, jobs: dict[int, drift.Jobs]) -> bool:
    """Whether the machine drifted. If so, every state's errors in the `table` come from its jobs."""
    evidence = [
        drift.find_drift(estimator, jobs[condition], row_of(table, condition))
        for condition in progress(jobs, "compare jobs", "state")
    ]
    if drift.combined_chance([found.chance for found in evidence]) >= drift.FALSE_ALARMS:
        return False
    typical = float(np.mean([found.offset_variance for found in evidence if found.chance < drift.FALSE_ALARMS]))
    for condition in progress(jobs, "drift", "state"):
        row = row_of(table, condition)
        _overwrite(row, drift.with_drift(estimator, jobs[condition], row, typical))
    return True


def _take_medians(
    table: Estimates, estimator: ShadowEstimator, dataset: RecordDataset, states: dict[int, StateShots], medians: int
) -> None:
    if dataset.space.has_local_bases:
        raise QdistError(f"median_of_means={medians} is for shots of one POVM, not in local bases; leave it out.")
    if spatial := estimator.properties.spatial:
        raise QdistError(f"median_of_means={medians} does not give {spatial[0].wanted}; leave it out.")
    counts = dataset.shots()
    from_counts = str(dataset.manifest.recipe.get("format")).lower().startswith(_FORMATS_OF_COUNTS)
    for condition in progress(states, "median of means", "state"):
        shots, count, row = states[condition], counts[condition], row_of(table, condition)
        timed = order.in_time_order(shots, count, from_counts=from_counts)
        _overwrite(row, groups.median_of_means(estimator, shots, count, medians, row, in_time_order=timed))


def _overwrite(row: Estimates, estimates: Estimates) -> None:
    for name, estimate in estimates.items():
        row[name][...] = estimate
