"""`qdist estimate`: classical shadows of a dataset."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field
from tqdm.auto import tqdm

from qdist.formats.results import Results
from qdist.jobs.outputs import PathLike
from qdist.jobs.requests import Observables, Parts, Subsystems, requested, results_file
from qdist.settings import Overrides, Settings, check
from qdist.shadows import groups
from qdist.shadows.estimator import ShadowEstimator, require_uniform_bases
from qdist.shadows.frames import Estimator
from qdist.shadows.properties import Estimates, stack
from qdist.shadows.streaming import estimate_each, total_each
from qdist.shards.manifest import Block, Split
from qdist.shards.reader import Dataset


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
    tallies = ((block.condition, estimator.tally(records)) for block, records in _blocks(dataset, split))
    rows = dict(estimate_each(estimator, tallies, dataset.shots(split).tolist()))
    return stack([rows[condition] for condition in sorted(rows)])


def _by_groups(dataset: Dataset, estimator: ShadowEstimator, medians: int, shared: bool) -> Estimates:
    shots, sites = dataset.shots(), dataset.space.sites
    unchecked, draws = (
        ShadowEstimator(dataset.space, estimator.properties, estimator.estimator, False),
        np.zeros((sites, 6)),
    )

    def tallies(count: int) -> Iterator[tuple[int, groups.GroupTallies]]:
        for block, records in _blocks(dataset, None):
            size = -(-shots[block.condition] // count)
            if shared:
                draws[:] += (records[groups.new_settings(records), :, None] == np.arange(6)).sum(0)
            yield block.condition, groups.tally_groups(unchecked, records, block.start, size, whole_settings=shared)

    rows: dict[int, Estimates] = {}
    if shared:
        rows = {
            c: groups.jackknife(unchecked, t) for c, t in total_each(tallies(groups.JACKKNIFE_GROUPS), shots.tolist())
        }
        require_uniform_bases(draws)
    for condition, parts in total_each(tallies(medians), shots.tolist()) if medians > 1 else ():
        whole = rows.get(condition) or estimator.finish(parts.total())
        rows[condition] = groups.median_of_means(unchecked, parts, whole)
    return stack([rows[condition] for condition in sorted(rows)])


def _blocks(dataset: Dataset, split: Split | None) -> Iterator[tuple[Block, np.ndarray]]:
    total = sum(len(shard.blocks) for shard in dataset.shards(split))
    return iter(tqdm(dataset.blocks(split), desc="estimate", total=total, unit="block", delay=3))
