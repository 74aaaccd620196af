"""From a run's settings to a finished run: each fold of a cross-validation, and then the model itself."""

import json
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import torch

from qdist.files import write_file
from qdist.models.capabilities import LearnsByGradient
from qdist.shards.dataset import Dataset, MapDataset, RecordDataset
from qdist.tracking import Tracker, track
from qdist.training.checkpoints import serialise
from qdist.training.feeds import Feed, Fitted, RecordFeed
from qdist.training.holdout import Holdout
from qdist.training.loop import Trainer
from qdist.training.map_feed import MapFeed
from qdist.training.readers import Readers
from qdist.training.runs import METRICS, RUN, SHOTS, WEIGHTS, RunConfig, StoredRun, fold_path


def fit(config: RunConfig, readers: Readers, out: Path, fitted: Fitted | None = None) -> None:
    """Train from the checkpoints in `out`, if there are any, to `config.train.steps`, and finish the run.

    A trial may have `fitted` the model already.
    """
    world = readers.world
    logged = config.model_dump(mode="json", include={"model_name", "model", "train", "dataset_sha256"})
    with torch.random.fork_rng(devices=[]), ExitStack() as stack:
        tracking = track(out, "train", logged | {"ranks": world.size}, enabled=world.leads)
        tracker = world.each_does(lambda: stack.enter_context(tracking))
        for fold in range(config.train.folds):
            partial, folder = config.model_copy(update={"fold": fold}), fold_path(out, fold)
            if not ((folder / RUN).exists() and StoredRun.open(folder).config.is_like(partial)):
                _fit_one(partial, readers, folder, Tracker())
        _fit_one(config, readers, out, tracker, fitted)


def keeps_shots(dataset: Dataset) -> bool:
    """Those of qubits check what `predict` says."""
    return isinstance(dataset, RecordDataset) and not dataset.space.alphabet


def keep_shots(dataset: Dataset, out: Path) -> None:
    from qdist.shadows.kept import KeptShots  # it brings Numba

    KeptShots.of(RecordDataset.open(dataset), "train").save(out / SHOTS)


def _fit_one(config: RunConfig, readers: Readers, out: Path, tracker: Tracker, fitted: Fitted | None = None) -> None:
    training, dataset, world = config.train, readers.dataset, readers.world
    torch.manual_seed(training.seed)
    model: Any = world.each_does(config.make_model)
    feed: Feed
    if isinstance(dataset, MapDataset):
        feed = MapFeed(dataset, Holdout.of_maps(dataset, training), training, model.steps_at_one_rate, readers)
    else:
        records = RecordDataset.open(dataset)
        feed = RecordFeed(records, Holdout.for_run(records, config), training, readers)

    def finish(weights: dict[str, torch.Tensor], history: list[dict[str, Any]]) -> None:
        feed.save(out)
        if keeps_shots(dataset) and config.fold is None:
            keep_shots(dataset, out)
        tracker.summarise({"validation_loss": [row for row in history if row.get("kept")][-1]["validation_loss"]})
        write_file(out / WEIGHTS, serialise(weights))
        write_file(out / METRICS, json.dumps(history))
        write_file(out / RUN, config.model_dump_json(indent=1))

    def fit_in_one_go() -> None:
        weights, row = fitted or Fitted.of(model, feed)
        tracker.log(row)
        finish(weights, [row])

    learns_by_gradient = isinstance(model, LearnsByGradient)
    if not learns_by_gradient:
        return readers.leader_does(fit_in_one_go)
    feed.prepare(model)
    title = "train" if config.fold is None else f"fold {config.fold + 1} of {training.folds}"
    state = Trainer(model, feed, training, out, world).run(tracker, title)
    readers.leader_does(lambda: finish(state.best, state.history))
