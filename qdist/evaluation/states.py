"""Models of quantum states against a dataset's test split."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from qdist.inference.prediction import Predictor
from qdist.models.capabilities import Generates
from qdist.properties.asked import Properties
from qdist.reports.comparison import Comparison, ModelResult
from qdist.reports.consistency import against_shots, beside_shadows
from qdist.reports.metrics import accuracy, error_budget, pairs, references, rms
from qdist.reports.page import Page
from qdist.reports.plots import draw
from qdist.reports.state_plots import prediction_figure, scatter_figure
from qdist.schema.estimate import Estimate, Estimates
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.state_shots import each_state, shadows_of
from qdist.shards.dataset import RecordDataset
from qdist.shards.labels import read_labels
from qdist.uncertainty.blocks import on_held_out
from qdist.uncertainty.columns import Columns


def compare_state_models(predictors: Mapping[str, Predictor], dataset: RecordDataset, samples: int) -> Page:
    estimator, geometry = ShadowEstimator(dataset.space), dataset.space.geometry
    tested = list(dataset.manifest.splits["test"])
    shadows = shadows_of(dataset, estimator, "test")
    against = references(read_labels(dataset, ("correlation", "renyi2"), "test"), shadows)
    shown, reference = next(iter(against.items()))
    baselines, models = {}, {}
    if dataset.shards("train"):
        baselines["training mean"] = accuracy(_training_mean(dataset, estimator, list(against)), against, geometry)
    if exact := {name: known for name, known in against.items() if known.exact}:
        baselines["test shots"] = accuracy(shadows, exact, geometry)
    sizes = [*(size for size in (100, 300, 1000, 3000, 10_000, 30_000, 100_000) if size < samples), samples]
    for name, predictor in predictors.items():
        drawn = sizes if isinstance(predictor.loaded.model, Generates) else []
        conditions = dataset.conditions_for(predictor.loaded.space)[tested]
        results, own, by_samples = predictor.predict(conditions, Properties(), drawn)
        metrics, predicted = accuracy(results.estimates, against, geometry), results.estimates[shown]
        metrics |= {f"{shown}_{key}": value for key, value in error_budget(predicted, reference).items()}
        metrics |= against_shots(results.estimates, shadows, own)
        metrics |= {f"{key}_uncorrected": value for key, value in accuracy(own, against, geometry).items()}
        if by_samples:
            sampled = accuracy(by_samples[samples], against, geometry)
            metrics |= {f"{key}_sampled": value for key, value in sampled.items() if key.endswith("rmse")}
            metrics["samples"] = samples
        curve = {size: rms(pairs(found[shown].value - reference.values)) for size, found in by_samples.items()}
        models[name] = ModelResult(metrics, predicted.value, curve, predictor.loaded.reads_out, results.notes)
    noise = rms(pairs(shadows[shown].error) * np.sqrt(dataset.shots("test")[tested])[:, None])
    comparison = Comparison(dataset.space, tested, shown, reference, noise, models, baselines)
    return Page(
        comparison.about,
        comparison.findings(),
        {name: model.metrics for name, model in models.items()},
        baselines,
        {name: model.notes for name, model in models.items()},
        draw(lambda: prediction_figure(comparison), {name: one.run.metrics for name, one in predictors.items()}),
    )


def check_on_own_holdout(predictors: Mapping[str, Predictor], dataset: RecordDataset, samples: int) -> Page:
    """For a dataset with no test split: each run, or each of its folds, against the shots that it held out."""
    models, points, columns = {}, {}, Columns(dataset.space, Properties())
    for name, predictor in predictors.items():
        checker = replace(predictor.audit, most_samples=samples).checker(columns)
        held = checker.evidence.held_out
        variance, is_known = on_held_out(checker).variance, np.isfinite(held.shots.noise)
        predicted = columns.shaped(Estimate(held.model.value, np.sqrt(variance)))
        measured = columns.shaped(
            Estimate(*np.where(is_known, [held.shots.value, np.sqrt(held.shots.variance)], np.nan))
        )
        models[name], shown = against_shots(predicted, measured, predicted), next(iter(references({}, measured)))
        points[name] = pairs(measured[shown].value).ravel(), pairs(predicted[shown].value).ravel()
    return Page(
        "This dataset has no test split, so each run is set against the shots that it held out, and against those "
        "that it was fitted to, which can only refute it. That is a milder check than a test split.",
        [line for name, metrics in models.items() for line in beside_shadows(name, metrics)],
        models,
        {},
        {},
        draw(lambda: scatter_figure(points), {name: one.run.metrics for name, one in predictors.items()}),
    )


def _training_mean(dataset: RecordDataset, estimator: ShadowEstimator, names: list[str]) -> Estimates:
    """The guess that ignores the conditions, from the training shots alone."""
    sums = np.zeros((2, len(names), dataset.space.sites, dataset.space.sites))
    for _, estimates in each_state(dataset, estimator, "train"):
        values = np.array([estimates[name].value for name in names])
        sums += np.nan_to_num(values), np.isfinite(values)
    return dict(zip(names, map(Estimate.exact, sums[0] / np.where(sums[1], sums[1], np.nan)), strict=True))
