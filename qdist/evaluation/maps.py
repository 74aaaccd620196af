"""Models of Wigner maps against a dataset's test split."""

from collections.abc import Iterable, Mapping

import numpy as np

from qdist.bosons.recipe import initial_state
from qdist.errors import QdistError
from qdist.inference.cleaning import clean, model_for
from qdist.reports.map_comparison import MapComparison
from qdist.reports.map_plots import mitigation_figure
from qdist.reports.metrics import size_of
from qdist.reports.page import Page
from qdist.reports.plots import draw
from qdist.results.cleaned import CleanedMaps
from qdist.shards.dataset import MapDataset
from qdist.shards.labels import read_labels
from qdist.training.runs import MapRun


def require_unseen_maps(runs: Iterable[MapRun], dataset: MapDataset) -> None:
    if not (dataset.has_references("test") or any(shard.labels_sha256 for shard in dataset.shards("test"))):
        raise QdistError(
            f"{dataset.path} has neither ideal maps nor references; use mitigate, or import fiducial pairs."
        )
    tested = {tuple(dataset.conditions[condition]): condition for condition in dataset.manifest.splits["test"]}
    for run in runs:
        for row in run.seen["conditions"].tolist():
            if (condition := tested.get(tuple(row))) is not None:
                raise QdistError(f"{run.path} was trained on test state {condition}; evaluate it on unseen states.")


def compare_map_models(runs: Mapping[str, MapRun], dataset: MapDataset) -> Page:
    maps, arrays = dataset.maps("test")
    labels = {name: np.concatenate(rows) for name, rows in read_labels(dataset, ("ideal", "ket"), "test").items()}
    named = len(dataset.manifest.recipe.get("states", {}).get("named", ()))
    numbers = dataset.manifest.splits["test"][::-1][:named][::-1]
    horizon = min(float(run.seen["horizon"]) for run in runs.values())
    names = {number: str(initial_state(dataset.conditions[number])) for number in numbers}
    comparison = MapComparison(maps, arrays["state"], labels.get("ideal", arrays.get("reference")), names, horizon)

    models = {name: model_for(run, maps.space) for name, run in runs.items()}
    found: dict[str, CleanedMaps] = {name: clean(model, maps) for name, model in models.items()}
    can_extrapolate = len(maps.space.rates) > 1 and maps.space.echo
    if can_extrapolate and all(run.config.model_name != "extrapolate" for run in runs.values()):
        found["extrapolate"] = clean(model_for(None, maps.space), maps)
    for name, cleaned in found.items():
        if not cleaned.grid.matches(maps.space.grid):
            raise QdistError(f"{name} was trained on a grid of {cleaned.grid}; evaluate it on maps of that grid.")
    methods = {name: cleaned.wigner for name, cleaned in found.items()} | {"no mitigation": maps.wigner[:, 0]}
    table = {name: comparison.metrics(wigner) for name, wigner in methods.items()}
    for name, cleaned in found.items():
        table[name] |= comparison.trust(cleaned.error, np.logical_or(*cleaned.flags.values()), cleaned.wigner)
        if cleaned.density is not None and "ket" in labels:
            table[name] |= comparison.fidelity(cleaned.density, labels["ket"])
    return Page(
        comparison.about,
        comparison.findings(table),
        {name: table[name] | size_of(model) for name, model in models.items()},
        {name: row for name, row in table.items() if name not in runs},
        {name: tuple(model.extra_repr().splitlines()) for name, model in models.items()},
        draw(lambda: mitigation_figure(comparison, methods), {name: run.metrics for name, run in runs.items()}),
    )
