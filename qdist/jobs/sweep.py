"""`qdist sweep`: a W&B sweep file, run on Ray with no account."""

import os
import time
from functools import partial
from pathlib import Path
from typing import Any

from qdist.environment import environment
from qdist.errors import QdistError
from qdist.formats.sweeps import SweepFile, leaves
from qdist.jobs.trial import TrialSettings, digest, prepared, train_trial
from qdist.outputs import OutputFolder, PathLike
from qdist.pool import Needs, check_workers, cluster
from qdist.pool.search import Point, search
from qdist.reports.page import Page, Report, write_report
from qdist.settings import Overrides, check, dotted, merge
from qdist.shards.dataset import Dataset
from qdist.storage import Busy
from qdist.stored import Home
from qdist.tracking import user_variables
from qdist.training.runs import StoredRun
from qdist.typed_text import read_yaml

_FIXED = ("recipe", "dataset", "data.", "ranks", "train.validation", "train.seed", "train.folds")
"""Trials that differ in these are validated on other shots, and could not be ranked."""


def sweep(
    file: PathLike, *, out: PathLike | None = None, workers: int | None = None, settings: Overrides | None = None
) -> Report:
    """Rank trials by their validation loss, `workers` at a time. `settings` change `run_cap`, or fix parameters."""
    plan = _plan(Path(file).expanduser(), dotted(merge(settings)))
    parameters = dict(plan.parameters)
    varied = [name for name, parameter in parameters.items() if parameter.kind != "constant"]
    for name in (name for name in varied if name.startswith(_FIXED)):
        raise QdistError(f"{file}: trials that differ in {name} cannot be ranked; give it one value.")
    # Some point of the sweep shows a misspelt key before any work is done.
    some = {
        n: p.values[0] if p.values else p.value for n, p in parameters.items() if p.kind in ("constant", "categorical")
    }
    ranged = {n: p.max if p.kind != "log_uniform" and p.max else 1 for n, p in parameters.items() if n not in some}
    chosen = check(TrialSettings, some, ranged)
    check_workers(workers)
    home = Home(out, "sweep")
    identity = {"command": "sweep", **plan.model_dump(mode="json", exclude={"run_cap"})}
    with OutputFolder.checked(home.path, identity).claimed() as folder, cluster(workers and workers * chosen.ranks):
        inputs = plan.model_dump(mode="json")
        if Report.is_in(folder, inputs):
            return Report.open(folder)
        dataset, variables = prepared(folder, some | ranged), user_variables(plan.project, plan.entity, plan.name)
        needs = Needs(folder, (dataset.path,), (chosen.model_name or "",))
        tried = search(plan, partial(_objective, dataset, folder, variables), chosen.ranks, workers, needs)
        return write_report(folder, plan.name or Path(file).stem, _page(folder, tried, varied), inputs).at(home)


def _plan(path: Path, changes: dict[str, Any]) -> SweepFile:
    content = read_yaml(path) | {key: changes.pop(key) for key in ("run_cap", "method") if key in changes}
    if not isinstance(parameters := content.get("parameters"), dict):
        raise QdistError(f"{path} has no table of parameters; add one, as in infra/sweeps.")
    if "dataset" in changes:
        parameters.pop("recipe", None)
    fixed = {key: {"value": str(value) if isinstance(value, os.PathLike) else value} for key, value in changes.items()}
    content["parameters"] = dict(leaves(parameters)) | fixed
    try:
        return check(SweepFile, content | {"parameters": list(content["parameters"].items())})
    except QdistError as error:
        raise QdistError(f"{path}: {error}") from None


def _objective(dataset: Dataset, folder: Path, variables: dict[str, str], point: Point) -> float:
    with environment(variables):
        while True:
            try:
                return train_trial(dataset, folder / "trials" / digest(point), point).kept["validation_loss"]
            except Busy:  # the search has drawn this point twice; the other trial's own limits end the wait
                time.sleep(1)


def _page(folder: Path, tried: list[tuple[Point, float | str]], varied: list[str]) -> Page:
    from qdist.reports.plots import draw, ranking_figure  # it brings matplotlib

    failed = [(point, fault) for point, fault in tried if isinstance(fault, str)]
    runs = {
        digest(point): (point, StoredRun.open(folder / "trials" / digest(point)))
        for point, loss in tried
        if not isinstance(loss, str)
    }
    if not runs:
        raise QdistError(f"every trial failed, the first with: {failed[0][1]}")
    ranked = dict(sorted(runs.items(), key=lambda pair: pair[1][1].kept["validation_loss"]))
    table = {
        name: {"validation_loss": run.kept["validation_loss"], "training_seconds": run.seconds}
        for name, (_, run) in ranked.items()
    }

    def spelt(point: Point) -> str:
        return " ".join(
            f"{name}={point[name]:.4g}" if isinstance(point[name], float) else f"{name}={point[name]}"
            for name in varied
        )

    best, (point, _) = next(iter(ranked.items()))
    notes: dict[str, tuple[str, ...]] = {name: (spelt(point),) for name, (point, _) in ranked.items()}
    histories = {name: run.metrics for name, (_, run) in list(ranked.items())[:6]}
    return Page(
        f"{len(tried)} trials, best first, by their loss on what their training held out. The test split was not read.",
        [
            f"The best is trials/{best}: {spelt(point)}.",
            *(f"{spelt(point)} failed: {fault}" for point, fault in failed),
        ],
        table,
        {},
        notes,
        draw(
            lambda: ranking_figure({notes[name][0] or name: row["validation_loss"] for name, row in table.items()}),
            histories,
        ),
    )
