"""`qdist evaluate`: runs side by side on a dataset's test split."""

from collections.abc import Sequence
from typing import Any

from qdist.evaluation.evaluating import EvaluateSettings, Evaluation
from qdist.outputs import OutputFolder, PathLike
from qdist.reports.page import Report
from qdist.settings import Overrides, check
from qdist.shards.dataset import Dataset
from qdist.stored import Home
from qdist.training.runs import StoredRun


def evaluate(
    runs: PathLike | StoredRun | Sequence[PathLike | StoredRun],
    dataset: PathLike | Dataset,
    *,
    out: PathLike | None = None,
    workers: int | None = None,
    settings: Overrides | None = None,
    **asked: Any,
) -> Report:
    """Write report.json and report.html, and log them to W&B. A run that saw a test condition is refused.

    The other keywords, such as `observables`, name properties to check besides, as for `predict`.
    """
    chosen, data, home = check(EvaluateSettings, settings), Dataset.open(dataset), Home(out, "report")
    opened = [StoredRun.open(run) for run in (runs if isinstance(runs, list | tuple) else [runs])]  # type: ignore[arg-type]
    evaluation = Evaluation.checked(opened, data, chosen, workers, **asked)
    identity = {"command": "evaluate", "dataset_sha256": data.sha256, "runs": [run.where for run in opened]}
    title = "Evaluation" if data.where != str(data.path) else f"{data.path.parent.name}/{data.path.name}"
    with OutputFolder.checked(home.path, identity | evaluation.question).claimed() as folder:
        return evaluation.report(title, folder).at(home)
