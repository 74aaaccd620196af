"""`qdist evaluate`: runs side by side on a dataset's test split."""

from collections.abc import Sequence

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
) -> Report:
    """Write report.json and report.html, and log them to W&B. A run that saw a test condition is refused."""
    chosen, data, home = check(EvaluateSettings, settings), Dataset.open(dataset), Home(out, "report")
    opened = [StoredRun.open(run) for run in (runs if isinstance(runs, list | tuple) else [runs])]  # type: ignore[arg-type]
    evaluation = Evaluation.checked(opened, data, chosen, workers)
    identity = {"command": "evaluate", "dataset_sha256": data.sha256, "runs": [run.where for run in opened]}
    title = "Evaluation" if data.where != str(data.path) else f"{data.path.parent.name}/{data.path.name}"
    with OutputFolder.checked(home.path, identity | chosen.model_dump()).claimed() as folder:
        return evaluation.report(title, folder).at(home)
