"""From runs and a dataset to a report."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import Field

from qdist.errors import QdistError
from qdist.evaluation.maps import compare_map_models, require_unseen_maps
from qdist.evaluation.records import compare_record_models, require_unseen_records
from qdist.files import sha256_of
from qdist.inference.loaded import DrawSettings, LoadedModel
from qdist.inference.prediction import Predictor
from qdist.properties.asked import Properties
from qdist.reports.page import Page, Report, write_report
from qdist.schema.geometry import MAX_SITES
from qdist.shards.dataset import Dataset, MapDataset, RecordDataset
from qdist.tracking import is_logged, log_results
from qdist.training.runs import MapRun, RecordRun, StoredRun


class EvaluateSettings(DrawSettings):
    samples: int = Field(10_000, ge=100)
    """For each test condition."""


@dataclass(frozen=True)
class Evaluation:
    """One that has passed every check."""

    runs: dict[str, StoredRun]
    dataset: Dataset
    settings: EvaluateSettings
    page: Callable[[], Page]
    asked: Properties = Properties()  # noqa: RUF009 (it is frozen)

    @classmethod
    def checked(
        cls, runs: Sequence[StoredRun], dataset: Dataset, settings: EvaluateSettings, workers: int | None, **given: Any
    ) -> "Evaluation":
        """A run that saw a test condition is refused. `given` are properties, as for `predict`."""
        named, is_of_qubits = _named(runs), isinstance(dataset, RecordDataset) and not dataset.space.alphabet
        asked = Properties.read(dataset.space.geometry if is_of_qubits else MAX_SITES, **given)
        if asked.named and not is_of_qubits:
            raise QdistError(
                f"{asked.named[0].wanted} needs shots of qubits, which {dataset.path} has not; leave it out."
            )
        if isinstance(dataset, MapDataset):
            of_maps = {name: MapRun.open(run) for name, run in named.items()}
            _require_test_split(dataset)
            require_unseen_maps(of_maps.values(), dataset)
            return cls(named, dataset, settings, partial(compare_map_models, of_maps, dataset))
        records = RecordDataset.open(dataset)
        predictors = {
            name: Predictor(LoadedModel(RecordRun.open(run), settings, drawn={}), workers)
            for name, run in named.items()
        }
        is_their_own = all(run.config.dataset_sha256 == dataset.sha256 for run in runs)
        if dataset.shards("test") or records.space.alphabet or not is_their_own:
            _require_test_split(dataset)
            for predictor in predictors.values():
                require_unseen_records(predictor.loaded, records)
        for predictor in predictors.values() if asked.named else ():
            predictor.require_answerable(asked)
        page = partial(compare_record_models, predictors, records, settings.samples, asked)
        return cls(named, dataset, settings, page, asked)

    @property
    def question(self) -> dict[str, Any]:
        """What its report follows from, besides the runs and the data."""
        named = {"properties_sha256": sha256_of(repr(self.asked.named))} if self.asked.named else {}
        return self.settings.model_dump() | named

    def report(self, title: str, folder: Path) -> Report:
        weights = [run.weights_sha256 for run in self.runs.values()]
        inputs = {"dataset_sha256": self.dataset.sha256, "weights_sha256": weights} | self.question
        if Report.is_in(folder, inputs) and is_logged(folder):
            return Report.open(folder)
        page = self.page()
        for name, run in self.runs.items():
            page.models[name]["training_seconds"] = run.seconds
        report = write_report(folder, title, page, inputs)
        log_results(folder, inputs, page.models | page.baselines, page.plots)
        return report


def _require_test_split(dataset: Dataset) -> None:
    if not dataset.shards("test"):
        raise QdistError(f"{dataset.path} has no test split; import it with --test-fraction, or set conditions.test.")
    dataset.check(labels=True)


def _named(runs: Sequence[StoredRun]) -> dict[str, StoredRun]:
    """By model where that tells them apart, and else by folder too."""
    models = [run.config.model_name for run in runs]
    names = [
        f"{model} ({run.path.name})" if models.count(model) > 1 else model
        for model, run in zip(models, runs, strict=True)
    ]
    return {f"{name} #{n + 1}" if names.count(name) > 1 else name: runs[n] for n, name in enumerate(names)}
