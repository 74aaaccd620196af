"""What leads a report on qubits: each model's verdict, its sweeps, and the properties that were asked for by name."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from qdist.evaluation.curves import curves_along, swept_states
from qdist.evaluation.spatial import order_in_space, spatial_properties
from qdist.evaluation.verdicts import Finding, judge, shots_in
from qdist.inference.prediction import Predictor
from qdist.properties.asked import Properties
from qdist.reports.estimate_plots import curves_figure
from qdist.reports.metrics import rms
from qdist.reports.page import Page
from qdist.reports.plots import png_of
from qdist.reports.spatial_plots import spatial_figure
from qdist.results.estimates import Results
from qdist.schema.estimate import Estimate
from qdist.shadows.estimator import ShadowEstimator
from qdist.shards.dataset import RecordDataset
from qdist.shards.manifest import Split

_MOST_STATES = 256
_MOST_SENTENCES = 8


def with_verdicts(
    page: Page, predictors: Mapping[str, Predictor], dataset: RecordDataset, samples: int, asked: Properties
) -> Page:
    verdicts, plots, properties, findings = {}, dict[str, bytes](), {}, []
    splits: list[Split] = [split for split in ("test", "train") if dataset.shards(split)]
    for name, predictor in predictors.items():
        loaded = predictor.loaded
        verdicts[name], worst = judge(name, replace(predictor.audit, most_samples=samples), loaded, dataset, asked)
        if verdicts[name].consistent is not None:
            page.models[name]["consistent"] = int(bool(verdicts[name].consistent))
        for kind, picture in _pictures(name, predictor, dataset, splits, asked, worst):
            plots[f"{kind} {len(plots) + 1}"] = picture
        if asked.named:
            shots = shots_in(dataset, splits[0], loaded.space, _MOST_STATES)
            predicted = predictor.predict(shots.conditions, asked, [] if loaded.reads_out else [samples]).results
            estimates = shots.estimates(ShadowEstimator(dataset.space, asked, checked=False))
            rows = list(zip(predicted.by_label(), replace(predicted, estimates=estimates).by_label(), strict=True))
            telling = [rows[number] for number in predicted.telling()[:_MOST_SENTENCES]]
            findings += [_sentence(name, label, own, theirs) for (label, own), (_, theirs) in telling]
            properties[name] = _listed(predicted, [(label, own, theirs) for (label, own), (_, theirs) in rows])
    if any(verdict.consistent is False for verdict in verdicts.values()):
        findings.append(
            "A verdict is on the model itself, which sample and score use. predict corrects it towards its training "
            "shots, and widens its bars where they cannot speak."
        )
    changes: dict[str, Any] = {"findings": findings + page.findings, "plots": page.plots | plots}
    return replace(page, verdicts=verdicts, properties=properties, **changes)


def _pictures(
    name: str,
    predictor: Predictor,
    dataset: RecordDataset,
    splits: list[Split],
    asked: Properties,
    worst: Finding | None,
) -> Iterator[tuple[str, bytes]]:
    """Each with its kind. Maps are of a state of the first split."""
    space, in_space = dataset.space, spatial_properties(dataset.space, asked)
    is_swept = not predictor.audit.is_scattered
    needed = splits if is_swept else splits[: len(in_space.named) > 0]
    parts = [shots_in(dataset, split, predictor.loaded.space, _MOST_STATES) for split in needed]
    swept = swept_states(parts) if is_swept else None
    for condition, curves in curves_along(predictor, swept, space, asked, worst).items() if swept else ():
        yield "along", png_of(curves_figure, condition, curves, name)
    if in_space.named:
        maps, along = order_in_space(name, predictor, parts[0], swept, space, in_space)
        for condition, curves in along.items():
            yield "along", png_of(curves_figure, condition, curves, name)
        if maps:
            yield "lattice", png_of(spatial_figure, maps)


def _sentence(name: str, label: str, predicted: Estimate, measured: Estimate) -> str:
    if np.isnan(measured.value).all():
        return f"No shot here measures {label}, so none can check what {name} predicts for it."
    if len(measured.value) == 1:
        return f"{name} predicts {label} = {predicted}, and the shots give {measured}."
    return (
        f"{name} predicts {label} to within {rms(predicted.value - measured.value):.2g} r.m.s. of the shots, whose "
        f"noise is {rms(measured.error):.2g}."
    )


def _listed(predicted: Results, rows: list[tuple[str, Estimate, Estimate]]) -> dict[str, Any]:
    """For report.json, which has no NaN."""

    def plain(estimate: Estimate) -> dict[str, list[Any]]:
        return {field: np.where(np.isnan(array), None, array).tolist() for field, array in estimate.fields.items()}  # type: ignore[call-overload]

    values = [{"of": label, "predicted": plain(own), "shots": plain(theirs)} for label, own, theirs in rows]
    return {"conditions": predicted.conditions.tolist(), "values": values}
