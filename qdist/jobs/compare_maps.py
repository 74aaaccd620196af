"""Models of Wigner maps against a dataset's test split."""

from collections.abc import Mapping

import numpy as np

from qdist.bosons.recipe import initial_state
from qdist.errors import QdistError
from qdist.files import read_arrays
from qdist.formats.cleaned import FLAGS, CleanedMaps
from qdist.jobs.mitigate import clean
from qdist.reports.map_comparison import MapComparison
from qdist.reports.map_plots import mitigation_figure
from qdist.reports.page import Page
from qdist.reports.plots import draw
from qdist.shards.labels import read_labels
from qdist.shards.reader import Dataset
from qdist.training.runs import SEEN, Run


def check_unseen(runs: list[Run], dataset: Dataset) -> None:
    if not (dataset.has_references("test") or any(shard.labels_sha256 for shard in dataset.shards("test"))):
        raise QdistError(f"{dataset.path} has no clean maps to compare with; use mitigate, or import fiducial pairs.")
    tested = {tuple(dataset.conditions[condition]): condition for condition in dataset.manifest.splits["test"]}
    for run in runs:
        run.require_maps()
        for row in read_arrays(run.path / SEEN, {"conditions"})["conditions"].tolist():
            if (condition := tested.get(tuple(row))) is not None:
                raise QdistError(f"{run.path} was trained on test state {condition}; evaluate it on unseen states.")


def compare_map_models(runs: Mapping[str, Run], dataset: Dataset) -> Page:
    maps, arrays = dataset.maps("test")
    labels = {name: np.concatenate(rows) for name, rows in read_labels(dataset, ("ideal", "ket"), "test").items()}
    named = len(dataset.manifest.recipe.get("states", {}).get("named", ()))
    numbers = dataset.manifest.splits["test"][::-1][:named][::-1]
    horizon = min(float(read_arrays(run.path / SEEN, {"horizon"})["horizon"]) for run in runs.values())
    names = {number: str(initial_state(dataset.conditions[number])) for number in numbers}
    comparison = MapComparison(maps, arrays["state"], labels.get("ideal", arrays.get("reference")), names, horizon)

    found: dict[str, CleanedMaps] = {name: clean(run, maps) for name, run in runs.items()}
    if len(maps.space.rates) > 1 and all(run.config.model_name != "extrapolate" for run in runs.values()):
        found["extrapolate"] = clean(None, maps)
    for name, cleaned in found.items():
        if not cleaned.grid.matches(maps.space.grid):
            raise QdistError(f"{name} was trained on a grid of {cleaned.grid}; evaluate it on maps of that grid.")
    methods = {name: cleaned["wigner"] for name, cleaned in found.items()} | {"no mitigation": maps.wigner[:, 0]}
    table = {name: comparison.metrics(wigner) for name, wigner in methods.items()}
    for name, cleaned in found.items():
        table[name] |= comparison.trust(
            cleaned.get("wigner_error"), np.logical_or(*map(cleaned.arrays.__getitem__, FLAGS)), methods[name]
        )
        if "density" in cleaned and "ket" in labels:
            table[name] |= comparison.fidelity(cleaned["density"], labels["ket"])
    return Page(
        comparison.about,
        comparison.findings(table),
        {name: table[name] for name in runs},
        {name: row for name, row in table.items() if name not in runs},
        {name: tuple(run.load_map_model().extra_repr().splitlines()) for name, run in runs.items()},
        draw(lambda: mitigation_figure(comparison, methods), {name: run.metrics for name, run in runs.items()}),
    )
