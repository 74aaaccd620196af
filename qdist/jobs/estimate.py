"""`qdist estimate`: classical shadows of a dataset."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from tqdm.auto import tqdm

from qdist.errors import QdistError
from qdist.formats.base import BitOrder
from qdist.formats.results import Results
from qdist.jobs.outputs import PathLike
from qdist.jobs.requests import Observables, Parts, Subsystems, requested, results_file
from qdist.jobs.state_shots import StateShots, as_rows, shadows_of, shard_reader, shots_by_state
from qdist.seeds import Stream, stream
from qdist.settings import Overrides, Settings, check
from qdist.shadows import drift, groups, order
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.frames import Estimator
from qdist.shadows.properties import Estimates
from qdist.shadows.refusals import require_room, require_uniform_bases
from qdist.shards.reader import Dataset

_FORMATS_OF_COUNTS = ("counts", "qiskit")
_SHOTS_GLANCED_AT = 256
_DRIFTED = (
    "the machine drifted: its jobs scatter more than their shots allow, so the error bars come from the scatter "
    "between jobs"
)


class EstimateSettings(Settings):
    estimator: Estimator = "matching"
    """For Pauli records: average over the shots that match, or invert the channel (the QuaDiM paper's Eq. 9)."""
    median_of_means: int = Field(1, ge=1, le=1000)
    """Into how many groups to divide each state's shots."""


def estimate(
    dataset: Any,
    *,
    out: PathLike | None = None,
    observables: Observables = (),
    subsystems: Subsystems = (),
    mutual: Parts = (),
    densities: Sequence[str | Sequence[int]] = (),
    fidelities: Any = (),
    bit_order: BitOrder | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Results:
    """Properties of every condition, in order, from its own shots in all splits. By default, those of all pairs.

    In place of a dataset it takes the Python objects that `import_data` does.
    """
    chosen = check(EstimateSettings, settings)
    with tempfile.TemporaryDirectory() as scratch:
        if not isinstance(dataset, str | os.PathLike | Dataset) and not hasattr(dataset, "fs"):
            from qdist.jobs.import_data import import_data

            dataset = import_data(dataset, out=Path(scratch, "dataset"), bit_order=bit_order)
        elif bit_order:
            raise QdistError("bit_order is for a dictionary of counts, and a dataset has qubit 0 first; leave it out.")
        data = Dataset.open(dataset)
        properties = requested(observables, subsystems, mutual, densities, fidelities, data.space.sites)
        estimator, path = (
            ShadowEstimator(data.space, properties, chosen.estimator),
            results_file(out, overwrite, observables, subsystems, fidelities),
        )
        require_room(data.space, properties, len(data.conditions))
        estimates, notes = _estimated(data, estimator, chosen.median_of_means)
    kind: Any = "sampling-only" if data.manifest.origin == "model" else "statistical"
    results = Results(estimates, data.conditions, data.space.geometry.condition_names, properties, kind, notes)
    if path:
        results.write(path)
    return results


def _estimated(dataset: Dataset, estimator: ShadowEstimator, medians: int) -> tuple[Estimates, tuple[str, ...]]:
    """A row for each state, and the notes on them."""
    space, states = dataset.space, shots_by_state(dataset.shards(), shard_reader(dataset))
    notes = space.readout.notes() if space.readout else ()
    if estimator.estimator == "inverse" and space.is_pauli and order.shares_settings(next(iter(states[0]))):
        table = as_rows(_jackknifed(estimator, states), np.array(list(states)))  # it holds any drift between settings
    else:
        table = shadows_of(dataset, estimator)
        estimator.require_determined(table)
        if _widen_for_drift(table, estimator, _jobs(dataset, estimator, states)):
            notes += (_DRIFTED,)
    if medians > 1:
        _take_medians(table, estimator, dataset, states, medians)
    estimator.require_determined(table)
    return table, notes


def _jackknifed(estimator: ShadowEstimator, states: dict[int, StateShots]) -> Iterator[tuple[int, Estimates]]:
    draws = np.zeros((estimator.space.sites, 6))
    for condition, shots in tqdm(states.items(), desc="estimate", unit="state", delay=3):
        for records in shots:
            firsts = records[order.new_settings(records)]
            draws += np.transpose([(firsts == token).sum(0) for token in range(6)])
        yield condition, groups.jackknife(estimator, shots, order.setting_starts(shots), stream(0, Stream.SPLIT))
    require_uniform_bases(draws, estimator.frame)


def _jobs(dataset: Dataset, estimator: ShadowEstimator, states: dict[int, StateShots]) -> dict[int, drift.Jobs]:
    """Of each state that has several. Where the dataset knows none, long runs of one setting stand for them."""
    if dataset.manifest.origin != "measured":
        return {}
    counts, found = dataset.shots(), {}
    # A glance spares shots with a new setting each time a second reading.
    has_runs = dataset.space.povm.name == "pauli6" and any(
        order.has_long_runs(records[:_SHOTS_GLANCED_AT]) for _, records in dataset.read(dataset.shards()[0])
    )
    for condition, shots in states.items():
        starts = dataset.jobs(condition)
        if len(starts) == 1 and has_runs:
            starts = order.runs_as_jobs(shots, counts[condition])
        if len(starts) > 1:
            found[condition] = drift.Jobs.of(estimator, shots, starts, counts[condition])
    return found


def _widen_for_drift(table: Estimates, estimator: ShadowEstimator, jobs: dict[int, drift.Jobs]) -> bool:
    """Whether the machine drifted. If so, every state's errors in the `table` come from its jobs."""
    evidence = [
        drift.find_drift(estimator, jobs[condition], _row(table, condition))
        for condition in tqdm(jobs, desc="compare jobs", unit="state", delay=3)
    ]
    if drift.combined_chance([found.chance for found in evidence]) >= drift.FALSE_ALARMS:
        return False
    typical = float(np.mean([found.offset_variance for found in evidence if found.chance < drift.FALSE_ALARMS]))
    for condition in tqdm(jobs, desc="drift", unit="state", delay=3):
        row = _row(table, condition)
        _overwrite(row, drift.with_drift(estimator, jobs[condition], row, typical))
    return True


def _take_medians(
    table: Estimates, estimator: ShadowEstimator, dataset: Dataset, states: dict[int, StateShots], medians: int
) -> None:
    counts = dataset.shots()
    from_counts = str(dataset.manifest.recipe.get("format")).lower().startswith(_FORMATS_OF_COUNTS)
    for condition in tqdm(states, desc="median of means", unit="state", delay=3):
        shots, count, row = states[condition], counts[condition], _row(table, condition)
        timed = order.in_time_order(shots, count, from_counts=from_counts)
        _overwrite(row, groups.median_of_means(estimator, shots, count, medians, row, in_time_order=timed))


def _row(table: Estimates, condition: int) -> Estimates:
    """Views, so that a large table is changed in place."""
    return {name: values[condition] for name, values in table.items()}


def _overwrite(row: Estimates, estimates: Estimates) -> None:
    for name, values in estimates.items():
        row[name][...] = values
