"""`qdist trial`: one point of a sweep, in a folder and on devices of its own."""

import json
import os
from pathlib import Path
from typing import Any

from pydantic import Field

from qdist.environment import stall_seconds
from qdist.errors import QdistError
from qdist.files import sha256_of
from qdist.jobs.train import train
from qdist.outputs import PathLike, output_path
from qdist.pool.devices import LONGEST_WAIT, machine_lock, own_devices
from qdist.settings import Overrides, check, merge
from qdist.shards.dataset import Dataset
from qdist.simulation.generation import Generation
from qdist.simulation.recipes import read_recipe, resolve_recipe
from qdist.stored import Home
from qdist.training.planning import TrainSettings, planned, resolve
from qdist.training.runs import StoredRun


class TrialSettings(TrainSettings):
    recipe: str | None = None
    dataset: str | None = None
    data: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Changes to the recipe."""
    model_name: str | None = None
    ranks: int = Field(1, ge=1)


def trial(*, out: PathLike | None = None, settings: Overrides | None = None) -> StoredRun:
    """Train on a `dataset`, or on a `recipe` that the trials under `out` share. Several may run at once."""
    home = Home(out, "trials")
    dataset = prepared(home.path, settings)
    name = os.environ.get("WANDB_RUN_ID") or digest(settings)  # an agent names each trial
    with own_devices(check(TrialSettings, settings).ranks):
        return train_trial(dataset, home.path / "trials" / name, settings).at(home)


def digest(settings: Overrides | None) -> str:
    return sha256_of(json.dumps(merge(settings), sort_keys=True, default=str))[:10]


def prepared(out: PathLike, settings: Overrides | None) -> Dataset:
    """The trial's dataset, once its settings are known to be good."""
    chosen = check(TrialSettings, settings)
    if (chosen.recipe is None) == (chosen.dataset is None):
        raise QdistError("a trial needs one of the parameters recipe and dataset; add it with a `value`.")
    if chosen.dataset:
        dataset = Dataset.open(chosen.dataset)
    else:
        recipe = resolve_recipe(read_recipe(str(chosen.recipe))[0], chosen.data)
        resolve(recipe.space, 10**5, 100, chosen.model_name, _training_keys(settings))
        folder = output_path(out) / "datasets" / digest(recipe.resolved())
        with machine_lock(digest({"folder": folder})).acquire(LONGEST_WAIT * stall_seconds()):
            dataset = Generation.checked(recipe, None).run(folder, None)
    planned(dataset, chosen.model_name, _training_keys(settings))
    return dataset


def train_trial(dataset: Dataset, folder: Path, settings: Overrides | None) -> StoredRun:
    chosen = check(TrialSettings, settings)
    return train(dataset, out=folder, model=chosen.model_name, ranks=chosen.ranks, settings=_training_keys(settings))


def _training_keys(settings: Overrides | None) -> Overrides:
    """Trials are ranked on whole held-out conditions, so they do not cross-validate unless told to."""
    return merge(
        {"train.folds": 0}, {key: v for key, v in merge(settings).items() if key in TrainSettings.model_fields}
    )
