"""Models of quantum states against a dataset's test split."""

from collections.abc import Mapping

import numpy as np

from qdist.jobs.drawing import DrawSettings
from qdist.jobs.prediction import make_prediction
from qdist.jobs.state_shots import each_state, shadows_of
from qdist.reports.comparison import Comparison, ModelResult
from qdist.reports.consistency import against_shots, verdict
from qdist.reports.metrics import accuracy, error_budget, pairs, references, rms
from qdist.reports.page import Page
from qdist.reports.plots import draw
from qdist.reports.state_plots import prediction_figure, scatter_figure
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.properties import Estimates, Properties, stack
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
        model = run.load_model()
        drawn = sizes if model.generates else []
        conditions = dataset.conditions_for(run.space.resized(settings.sites or run.space.sites))[tested]
        results, by_samples = make_prediction(run, conditions, Properties(), drawn, settings, workers)
        metrics = accuracy(results.arrays, against, geometry) | error_budget(results.arrays, shown, reference)
        metrics |= against_shots(results.arrays, shadows)
        if by_samples:
            sampled = accuracy(by_samples[samples], against, geometry)
            metrics |= {f"{key}_sampled": sampled[key] for key in sampled if key.endswith("rmse")} | {
                "samples": samples
            }
        curve = {size: rms(pairs(found[shown] - reference.values)) for size, found in by_samples.items()}
        models[name] = ModelResult(metrics, results[shown], curve, model.reads_out, results.notes)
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


def check_on_own_holdout(runs: Mapping[str, Run], samples: int, settings: DrawSettings, workers: int | None) -> Page:
    """For a dataset with no test split: each run, or each of its folds, against the shots that it held out."""
    models, points = {}, {}
    for name, run in runs.items():
        rows, estimator = [], ShadowEstimator(run.space)
        for fold in run.checks:
            seen, sizes = fold.seen, [] if fold.load_model().reads_out else [samples]
            results = make_prediction(fold, seen.held_conditions, Properties(), sizes, settings, workers)[0]
            rows += [
                ({key: results[key][n] for key in results}, estimator(shots))
                for n, shots in enumerate(seen.held_records)
            ]
        predicted, measured = (stack(side) for side in zip(*rows, strict=True))
        models[name], shown = against_shots(predicted, measured), next(iter(references({}, measured)))
        points[name] = pairs(measured[shown]).ravel(), pairs(predicted[shown]).ravel()
    return Page(
        "This dataset has no test split, so each run is checked on shots that gave it no gradient. They also scale its "
        "error bars, which makes this a milder check than a test split.",
        [verdict(name, metrics) for name, metrics in models.items()],
        models,
        {},
        {},
        draw(lambda: scatter_figure(points), {name: run.metrics for name, run in runs.items()}),
    )


def _training_mean(dataset: Dataset, estimator: ShadowEstimator, names: list[str]) -> Estimates:
    """The guess that ignores the conditions, from the training shots alone."""
    sums = np.zeros((2, len(names), dataset.space.sites, dataset.space.sites))
    for _, estimates in each_state(dataset, estimator, "train"):
        values = np.array([estimates[name] for name in names])
        sums += np.nan_to_num(values), np.isfinite(values)
    return dict(zip(names, sums[0] / np.where(sums[1], sums[1], np.nan), strict=True))
