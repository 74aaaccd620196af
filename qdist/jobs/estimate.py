"""`qdist estimate`: classical shadows of a dataset."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from qdist.environment import usable_threads
from qdist.formats.results import Results
from qdist.jobs.outputs import PathLike
from qdist.jobs.requests import Observables, Parts, Subsystems, requested, results_file
from qdist.settings import Overrides, Settings, check
from qdist.shadows import groups
from qdist.shadows.estimator import ShadowEstimator, Tally, require_uniform_bases
from qdist.shadows.frames import Estimator
from qdist.shadows.properties import Estimates, stack
from qdist.shadows.streaming import Totals
from qdist.shards.manifest import Shard, Split
from qdist.shards.reader import Dataset

_PAIRS_AT_ONCE = 500_000  # over all threads; each takes a few kB


class EstimateSettings(Settings):
    estimator: Estimator = "matching"
    """For Pauli records: average over the shots that match, or invert the channel (the QuaDiM paper's Eq. 9)."""
    median_of_means: int = Field(1, ge=1, le=1000)
    """Into how many runs to cut each state's shots, in their order."""


def estimate(
    dataset: Any,
    *,
    out: PathLike | None = None,
    observables: Observables = (),
    subsystems: Subsystems = (),
    mutual: Parts = (),
    densities: Sequence[str | Sequence[int]] = (),
    fidelities: Any = (),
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

            dataset = import_data(dataset, out=Path(scratch, "dataset"))
        data = Dataset.open(dataset)
        properties = requested(observables, subsystems, mutual, densities, fidelities, data.space.sites)
        estimator, path = ShadowEstimator(data.space, properties, chosen.estimator), results_file(out, overwrite)
        inverts = chosen.estimator == "inverse" and data.space.is_pauli
        shared = inverts and groups.shares_settings(next(data.blocks())[1])
        if shared or chosen.median_of_means > 1:
            estimates = _by_groups(data, estimator, chosen.median_of_means, shared)
        else:
            estimates = shadows_of(data, estimator)
    estimator.require_determined(estimates)
    kind: Any = "sampling-only" if data.manifest.origin == "model" else "statistical"
    notes = ("corrected for readout error",) * bool(data.space.readout)
    results = Results(estimates, data.conditions, data.space.geometry.condition_names, properties, kind, notes)
    if path:
        results.write(path)
    return results


def shadows_of(dataset: Dataset, estimator: ShadowEstimator, split: Split | None = None) -> Estimates:
    """One row for each condition that has shots in the split."""
    conditions, table = np.flatnonzero(dataset.shots(split)), Estimates()
    for condition, estimates in each_state(dataset, estimator, split):
        table = table or {name: np.empty((len(conditions), *values.shape)) for name, values in estimates.items()}
        for name, values in estimates.items():
            table[name][conditions.searchsorted(condition)] = values
    return table


def each_state(dataset: Dataset, estimator: ShadowEstimator, split: Split | None) -> Iterator[tuple[int, Estimates]]:
    """Each condition with its estimates, in no fixed order. Threads take a shard each."""
    shots, shards = dataset.shots(split).tolist(), dataset.shards(split)

    def work(shard: Shard) -> tuple[list[tuple[int, Estimates]], list[tuple[int, Tally]]]:
        whole, parts = [], []
        for condition, blocks in groupby(dataset.read(shard), lambda pair: pair[0].condition):
            tally = estimator.tally(np.concatenate([records for _, records in blocks]))
            if tally.shots == shots[condition]:
                whole.append((condition, estimator.finish(tally)))
            else:
                parts.append((condition, tally))
        return whole, parts

    totals, count = Totals[Tally](shots), min(usable_threads(), 1 + _PAIRS_AT_ONCE // dataset.space.sites**2)
    with threadpool_limits(1), ThreadPoolExecutor(count) as threads, ExitStack() as leaving:
        leaving.callback(threads.shutdown, cancel_futures=True)
        for whole, parts in tqdm(threads.map(work, shards), desc="estimate", total=len(shards), unit="shard", delay=3):
            yield from whole
            yield from ((condition, estimator.finish(tally)) for condition, tally in totals.add(parts))


def _by_groups(dataset: Dataset, estimator: ShadowEstimator, medians: int, shared: bool) -> Estimates:
    shots, sites = dataset.shots(), dataset.space.sites
    unchecked, draws = (
        ShadowEstimator(dataset.space, estimator.properties, estimator.estimator, False),
        np.zeros((sites, 6)),
    )

    def tallies(count: int) -> Iterator[tuple[int, groups.GroupTallies]]:
        for block, records in tqdm(dataset.blocks(), desc="estimate", unit="block", delay=3):
            size = -(-shots[block.condition] // count)
            if shared:
                draws[:] += (records[groups.new_settings(records), :, None] == np.arange(6)).sum(0)
            yield block.condition, groups.tally_groups(unchecked, records, block.start, size, whole_settings=shared)

    rows, totals = dict[int, Estimates](), Totals[groups.GroupTallies](shots.tolist())
    if shared:
        rows = {c: groups.jackknife(unchecked, t) for c, t in totals.add(tallies(groups.JACKKNIFE_GROUPS))}
        require_uniform_bases(draws)
    for condition, parts in totals.add(tallies(medians)) if medians > 1 else ():
        whole = rows.get(condition) or estimator.finish(parts.total())
        rows[condition] = groups.median_of_means(unchecked, parts, whole)
    return stack([rows[condition] for condition in sorted(rows)])
