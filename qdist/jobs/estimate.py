"""`qdist estimate`: classical shadows of a dataset."""

from tqdm.auto import tqdm

from qdist.formats.results import Results
from qdist.jobs.outputs import PathLike
from qdist.jobs.requests import Observables, Subsystems, requested, results_file
from qdist.settings import Overrides, Settings, check
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.frames import Estimator
from qdist.shadows.properties import Estimates, stack
from qdist.shadows.streaming import estimate_each
from qdist.shards.manifest import Split
from qdist.shards.reader import Dataset


class EstimateSettings(Settings):
    estimator: Estimator = "matching"
    """For Pauli records: average over the shots that match, or invert the channel (the QuaDiM paper's Eq. 9)."""


def estimate(
    dataset: PathLike | Dataset,
    *,
    out: PathLike | None = None,
    observables: Observables = (),
    subsystems: Subsystems = (),
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Results:
    """Properties of every condition, in order, from its own shots in all splits. By default, those of all pairs."""
    chosen, data = check(EstimateSettings, settings), Dataset.open(dataset)
    properties = requested(observables, subsystems, data.space.sites)
    estimator = ShadowEstimator(data.space, properties, chosen.estimator)
    path = results_file(out, overwrite)
    estimates = shadows_of(data, estimator)
    estimator.require_determined(estimates)
    results = Results(
        estimates,
        data.conditions,
        data.space.geometry.condition_names,
        properties,
        "sampling-only" if data.manifest.origin == "model" else "statistical",
    )
    if path:
        results.write(path)
    return results


def shadows_of(dataset: Dataset, estimator: ShadowEstimator, split: Split | None = None) -> Estimates:
    """One row for each condition that has shots in the split."""
    total = sum(len(shard.blocks) for shard in dataset.shards(split))
    blocks = tqdm(dataset.blocks(split), desc="estimate", total=total, unit="block", delay=3)
    tallies = ((block.condition, estimator.tally(records)) for block, records in blocks)
    rows = dict(estimate_each(estimator, tallies, dataset.shots(split).tolist()))
    return stack([rows[condition] for condition in sorted(rows)])
