"""`qdist evaluate`: runs side by side on a dataset's test split."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.jobs.conditions import among
from qdist.jobs.drawing import DrawSettings
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.jobs.score import negative_log_likelihoods
from qdist.pool import one_cluster
from qdist.reports.page import PAGE, REPORT, Report, write_report
from qdist.schema.povm import MISSING
from qdist.seeds import Stream, stream
from qdist.settings import Overrides, check
from qdist.shards.reader import Dataset
from qdist.tracking import is_logged, log_results
from qdist.training.runs import Run

if TYPE_CHECKING:
    from qdist.models.records.base import RecordModel

_LIKELIHOOD_SHOTS = 10_000


class EvaluateSettings(DrawSettings):
    samples: int = Field(10_000, ge=100)
    """For each test condition."""


def evaluate(
    runs: PathLike | Run | Sequence[PathLike | Run],
    dataset: PathLike | Dataset,
    *,
    out: PathLike,
    workers: int | None = None,
    settings: Overrides | None = None,
) -> Report:
    """Write report.json and report.html, and log them to W&B. A run that saw a test condition is refused."""
    chosen, data = check(EvaluateSettings, settings), Dataset.open(dataset)
    opened = [Run.open(run) for run in ([runs] if isinstance(runs, str | os.PathLike | Run) else runs)]
    check_fit_for_testing(opened, data, chosen)
    identity = {"command": "evaluate", "dataset_sha256": data.sha256, "runs": [str(run.path) for run in opened]}
    with OutputFolder.checked(out, identity | chosen.model_dump()).claimed() as folder:
        return report_on(opened, data, f"{data.path.parent.name}/{data.path.name}", folder, chosen, workers)


def check_fit_for_testing(runs: Sequence[Run], dataset: Dataset, settings: EvaluateSettings) -> None:
    tested = dataset.manifest.splits["test"]
    own = (
        not dataset.holds_maps
        and not dataset.space.alphabet
        and all(r.config.dataset_sha256 == dataset.sha256 for r in runs)
    )
    if not tested and own:
        return
    if not tested:
        raise QdistError(f"{dataset.path} has no test split; import it with --test-fraction, or set conditions.test.")
    dataset.check(labels=True)
    if dataset.holds_maps:
        from qdist.jobs.compare_maps import check_unseen

        return check_unseen(list(runs), dataset)
    space = dataset.space
    for run in runs:
        mine = run.load_model(settings.sampler, settings.sites).space
        if (mine.sites, mine.vocabulary) != (space.sites, space.vocabulary):
            raise QdistError(
                f"{run.path} has {mine.sites} sites with {mine.vocabulary}, and {dataset.path} has {space.sites} with "
                f"{space.vocabulary}; evaluate it on data of its own kind."
            )
        conditions = dataset.conditions_for(mine)
        if mine.sites != run.space.sites:
            continue
        if not mine.geometry.conditions:  # one state: its shots are what must be unseen
            if {shard.sha256 for shard in dataset.shards("test")} & set(run.config.shard_sha256):
                raise QdistError(f"{run.path} was trained on these test shots; evaluate it on others.")
            continue
        # One state's shots may be split too, and then the run's own dataset keeps them apart.
        split_by_shots = set(dataset.manifest.splits["train"] if run.config.dataset_sha256 == dataset.sha256 else ())
        seen, asked = (run.space.comparable(rows) for rows in (run.seen.conditions, conditions[list(tested)]))
        for condition, known in zip(tested, among(asked, seen), strict=True):
            if known and condition not in split_by_shots:
                raise QdistError(
                    f"{run.path} was trained on test condition {condition}; evaluate it on unseen conditions."
                )


def report_on(
    runs: Sequence[Run], dataset: Dataset, name: str, folder: Path, settings: EvaluateSettings, workers: int | None
) -> Report:
    from qdist.jobs.compare_maps import compare_map_models  # these bring matplotlib
    from qdist.jobs.compare_sequences import compare_sequence_models
    from qdist.jobs.compare_states import check_on_own_holdout, compare_state_models

    inputs = {"dataset_sha256": dataset.sha256, "weights_sha256": [run.weights_sha256 for run in runs]}
    inputs |= settings.model_dump()
    if (
        (folder / PAGE).exists()
        and (folder / REPORT).exists()
        and Report.inputs_of(folder) == inputs
        and is_logged(folder)
    ):
        return Report.open(folder)

    named = _named(runs)
    if dataset.holds_maps:
        page = compare_map_models(named, dataset)
    elif not dataset.shards("test"):
        page = check_on_own_holdout(named, settings.samples, settings, workers)
    else:
        compare = compare_sequence_models if dataset.space.alphabet else compare_state_models
        with one_cluster():
            page = compare(named, dataset, settings.samples, settings, workers)
    for label, run in named.items():
        model: Any = run.load_map_model() if dataset.holds_maps else run.load_model(sites=settings.sites)
        if not dataset.holds_maps and dataset.shards("test"):
            page.models[label] |= _likelihood(model, dataset, settings.seed)
        if parameters := sum(p.numel() for p in model.parameters()):
            page.models[label]["parameters"] = parameters
        page.models[label]["training_seconds"] = run.seconds
    report = write_report(folder, name, page, inputs)
    log_results(folder, inputs, page.models | page.baselines, page.plots)
    return report


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    """By model where that tells them apart, and else by folder too."""
    models = [run.config.model_name for run in runs]
    names = [
        f"{model} ({run.path.name})" if models.count(model) > 1 else model
        for model, run in zip(models, runs, strict=True)
    ]
    return {f"{name} #{n + 1}" if names.count(name) > 1 else name: runs[n] for n, name in enumerate(names)}


def _likelihood(model: "RecordModel", dataset: Dataset, seed: int) -> dict[str, float]:
    """The mean over an equal share of each test condition's records."""
    if model.likelihood_name is None:
        return {}
    rng, share = stream(seed, Stream.NOISE), min(1, _LIKELIHOOD_SHOTS / dataset.shots("test").sum())
    blocks = [
        (b.condition, rng.permutation(records)[: int(np.ceil(share * b.shots))])
        for b, records in dataset.blocks("test")
    ]
    if not model.takes_missing and any(MISSING in records for _, records in blocks):
        return {}
    conditions = dataset.conditions_for(model.space)
    scores = [negative_log_likelihoods(model, conditions[c], records, rng) for c, records in blocks]
    return {model.likelihood_name: float(np.concatenate(scores).mean())}
