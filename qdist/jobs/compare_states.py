"""Models of quantum states against a dataset's test split."""

from collections.abc import Mapping

import numpy as np

from qdist.jobs.drawing import DrawSettings
from qdist.jobs.estimate import shadows_of
from qdist.jobs.prediction import make_prediction
from qdist.reports.comparison import Comparison, ModelResult
from qdist.reports.metrics import accuracy, error_budget, pairs, references, rms
from qdist.reports.page import Page
from qdist.reports.plots import draw
from qdist.reports.state_plots import prediction_figure
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.properties import Estimates, Properties
from qdist.shadows.streaming import estimate_each
from qdist.shards.labels import read_labels
from qdist.shards.reader import Dataset
from qdist.training.runs import Run


def compare_state_models(
    runs: Mapping[str, Run], dataset: Dataset, samples: int, settings: DrawSettings, workers: int | None
) -> Page:
    estimator, geometry, tested = (
        ShadowEstimator(dataset.space),
        dataset.space.geometry,
        list(dataset.manifest.splits["test"]),
    )
    shadows = shadows_of(dataset, estimator, "test")
    against = references(read_labels(dataset, ("correlation", "renyi2"), "test"), shadows)
    shown, reference = next(iter(against.items()))
    baselines, models = {}, {}
    if dataset.shards("train"):
        baselines["training mean"] = accuracy(_training_mean(dataset, estimator, list(against)), against, geometry)
    if exact := {name: known for name, known in against.items() if known.exact}:
        baselines["test shots"] = accuracy(shadows, exact, geometry)
    sizes = [*(size for size in (100, 300, 1000, 3000, 10_000, 30_000, 100_000) if size < samples), samples]
    for name, run in runs.items():
        results, by_samples = make_prediction(run, dataset.conditions[tested], Properties(), sizes, settings, workers)
        metrics = accuracy(results.arrays, against, geometry) | error_budget(results.arrays, shown, reference)
        metrics |= {} if run.model_class.reads_out else {"samples": samples}
        curve = {size: rms(pairs(found[shown] - reference.values)) for size, found in by_samples.items()}
        models[name] = ModelResult(metrics, results[shown], curve, results.notes)
    noise = rms(pairs(shadows[f"{shown}_error"]) * np.sqrt(dataset.shots("test")[tested])[:, None])
    comparison = Comparison(dataset.space, tested, shown, reference, noise, models, baselines)
    return Page(
        comparison.about,
        comparison.findings(),
        {name: model.metrics for name, model in models.items()},
        baselines,
        {name: model.notes for name, model in models.items()},
        draw(lambda: prediction_figure(comparison), {name: run.metrics for name, run in runs.items()}),
    )


def _training_mean(dataset: Dataset, estimator: ShadowEstimator, names: list[str]) -> Estimates:
    """The guess that ignores the conditions, from the training shots alone."""
    sums = np.zeros((2, len(names), dataset.space.sites, dataset.space.sites))
    tallies = ((block.condition, estimator.tally(records)) for block, records in dataset.blocks("train"))
    for _, estimates in estimate_each(estimator, tallies, dataset.shots("train").tolist()):
        values = np.array([estimates[name] for name in names])
        sums += np.nan_to_num(values), np.isfinite(values)
    return dict(zip(names, sums[0] / np.where(sums[1], sums[1], np.nan), strict=True))
