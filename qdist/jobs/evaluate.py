"""`qdist evaluate`: runs side by side on a dataset's test split."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.jobs.drawing import DrawSettings
from qdist.jobs.estimate import shadows_of
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.jobs.predict import make_prediction
from qdist.reports.comparison import Comparison, ModelResult
from qdist.reports.metrics import Reference, accuracy, error_budget, pairs, references, rms
from qdist.reports.page import PAGE, REPORT, Report, write_report
from qdist.seeds import Stream, stream
from qdist.settings import Overrides, check
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.properties import Estimates, Properties
from qdist.shadows.streaming import estimate_each
from qdist.shards.labels import read_labels
from qdist.shards.reader import Dataset
from qdist.tracking import track
from qdist.training.runs import Run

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
    identity = {
        "command": "evaluate",
        "dataset_sha256": data.sha256,
        "runs": [str(run.path) for run in opened],
    }
    with OutputFolder.checked(out, identity | chosen.model_dump()).claimed() as folder:
        return report_on(opened, data, data.path.name, folder, chosen, workers)


def check_fit_for_testing(runs: Sequence[Run], dataset: Dataset, settings: EvaluateSettings) -> None:
    tested = dataset.manifest.splits["test"]
    if not tested:
        raise QdistError(
            f"{dataset.path} has no test split; import it with --test-fraction, or set conditions.test."
        )
    dataset.check(labels=True)
    space = dataset.space
    for run in runs:
        run.load_model(settings.sampler)
        mine, theirs = (
            (s.sites, str(s.povm), s.povm.components, len(s.geometry.conditions)) for s in (run.space, space)
        )
        if mine != theirs:
            raise QdistError(
                f"{run.path} has {mine[0]} sites, {mine[1]} and {mine[3]} conditions, and {dataset.path} has "
                f"{theirs[0]}, {theirs[1]} and {theirs[3]}; evaluate it on data of its own kind."
            )
        if not space.geometry.conditions:  # one state: its shots are what must be unseen
            if {shard.sha256 for shard in dataset.shards("test")} & set(run.config.shard_sha256):
                raise QdistError(f"{run.path} was trained on these test shots; evaluate it on others.")
            continue
        seen = run.space.comparable(run.seen.conditions)
        for condition, row in zip(
            tested, run.space.comparable(dataset.conditions[list(tested)]), strict=True
        ):
            # One state's shots may be split too, and then the run's own dataset keeps them apart.
            split_by_shots = (
                condition in dataset.manifest.splits["train"] and run.config.dataset_sha256 == dataset.sha256
            )
            if np.isclose(seen, row, rtol=1e-6, atol=0).all(1).any() and not split_by_shots:
                raise QdistError(
                    f"{run.path} was trained on test condition {condition}; evaluate it on unseen conditions."
                )


def report_on(
    runs: Sequence[Run],
    dataset: Dataset,
    name: str,
    folder: Path,
    settings: EvaluateSettings,
    workers: int | None,
) -> Report:
    from qdist.reports.plots import draw

    inputs = {"dataset_sha256": dataset.sha256, "weights_sha256": [run.weights_sha256 for run in runs]}
    inputs |= settings.model_dump()
    if (
        (folder / PAGE).exists()
        and (folder / REPORT).exists()
        and json.loads((folder / REPORT).read_bytes()).get("inputs") == inputs
    ):
        return Report.open(folder)

    estimator, geometry = ShadowEstimator(dataset.space), dataset.space.geometry
    shadows = shadows_of(dataset, estimator, "test")
    against = references(read_labels(dataset, ("correlation", "renyi2"), "test"), shadows)
    shown = next(iter(against))
    baselines = {}
    if dataset.shards("train"):
        baselines["training mean"] = accuracy(
            _training_mean(dataset, estimator, list(against)), against, geometry
        )
    if exact := {key: reference for key, reference in against.items() if reference.exact}:
        baselines["test shots"] = accuracy(shadows, exact, geometry)
    tested = list(dataset.manifest.splits["test"])
    comparison = Comparison(
        name,
        dataset.space,
        tested,
        shown,
        against[shown],
        rms(pairs(shadows[f"{shown}_error"]) * np.sqrt(dataset.shots("test")[tested])[:, None]),
        {label: _result(run, dataset, against, settings, workers) for label, run in _named(runs).items()},
        baselines,
    )
    plots = draw(comparison)
    with track(folder, "evaluate", inputs) as tracker:
        tracker.results(
            {label: model.metrics for label, model in comparison.models.items()} | baselines, plots
        )
    return write_report(folder, comparison, plots, inputs)


def _named(runs: Sequence[Run]) -> dict[str, Run]:
    """By model where that tells them apart, and else by folder too."""
    models = [run.config.model_name for run in runs]
    names = [
        f"{model} ({run.path.name})" if models.count(model) > 1 else model
        for model, run in zip(models, runs, strict=True)
    ]
    return {f"{name} #{n + 1}" if names.count(name) > 1 else name: runs[n] for n, name in enumerate(names)}


def _result(
    run: Run, dataset: Dataset, against: dict[str, Reference], settings: EvaluateSettings, workers: int | None
) -> ModelResult:
    sizes = [size for size in (100, 300, 1000, 3000, 10_000, 30_000, 100_000) if size < settings.samples]
    conditions = dataset.conditions[list(dataset.manifest.splits["test"])]
    prediction = make_prediction(run, conditions, Properties(), [*sizes, settings.samples], settings, workers)
    (shown, reference), *_ = against.items()
    estimates, history = prediction.results.arrays, run.metrics
    metrics = accuracy(estimates, against, dataset.space.geometry) | error_budget(estimates, shown, reference)
    metrics |= _likelihoods(run, dataset, settings.seed)
    metrics |= {"samples": settings.samples, "training_seconds": history[-1]["seconds"]}
    curve = {
        size: rms(pairs(found[shown] - reference.values)) for size, found in prediction.by_samples.items()
    }
    return ModelResult(metrics, estimates[shown], curve, history, prediction.results.notes)


def _training_mean(dataset: Dataset, estimator: ShadowEstimator, names: list[str]) -> Estimates:
    """The guess that ignores the conditions, from the training shots alone."""
    sums = np.zeros((2, len(names), dataset.space.sites, dataset.space.sites))
    tallies = ((block.condition, estimator.tally(records)) for block, records in dataset.blocks("train"))
    for _, estimates in estimate_each(estimator, tallies, dataset.shots("train").tolist()):
        values = np.array([estimates[name] for name in names])
        sums += np.nan_to_num(values), np.isfinite(values)
    return dict(zip(names, sums[0] / np.where(sums[1], sums[1], np.nan), strict=True))


def _likelihoods(run: Run, dataset: Dataset, seed: int) -> dict[str, float]:
    """Mean over an equal share of each test condition's shots."""
    from qdist.devices import default_device
    from qdist.training.batches import Groups

    model = run.load_model().to(default_device())
    if model.likelihood_name is None:
        return {}
    rng, share = stream(seed, Stream.NOISE), min(1, _LIKELIHOOD_SHOTS / dataset.shots("test").sum())
    blocks = [
        (b.condition, rng.permutation(records)[: int(np.ceil(share * b.shots))])
        for b, records in dataset.blocks("test")
    ]
    if not model.takes_missing and any(records.max() >= dataset.space.tokens for _, records in blocks):
        return {}
    groups = Groups.cut(blocks, min(128, max(len(records) for _, records in blocks)), rng)
    total = groups.total(model.negative_log_likelihood, dataset.conditions, default_device())
    return {model.likelihood_name: total.item() / groups.shots.sum()}
