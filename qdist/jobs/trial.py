"""`qdist trial`: one point of a sweep, in a folder and on devices of its own."""

import json
import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout
from pydantic import Field

from qdist.environment import environment, stall_seconds, usable_cores
from qdist.errors import QdistError
from qdist.files import sha256_of
from qdist.jobs.generate import Generation, resolve_recipe
from qdist.jobs.outputs import PathLike, output_path
from qdist.jobs.recipes import read_recipe
from qdist.jobs.train import TrainSettings, resolve, train
from qdist.settings import Overrides, check, merge
from qdist.shards.reader import Dataset
from qdist.training.holdout import distinct_states
from qdist.training.runs import Run

_LONGEST_WAIT = 500  # times the patience for a stall: another trial's whole training


class TrialSettings(TrainSettings):
    recipe: str | None = None
    dataset: str | None = None
    data: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Changes to the recipe."""
    model_name: str | None = None
    ranks: int = Field(1, ge=1)


def trial(*, out: PathLike, settings: Overrides | None = None) -> Run:
    """Train on a `dataset`, or on a `recipe` that the trials under `out` share. Several may run at once."""
    dataset = prepared(out, settings)
    name = os.environ.get("WANDB_RUN_ID") or digest(settings)  # an agent names each trial
    with _devices(check(TrialSettings, settings).ranks):
        return train_trial(dataset, output_path(out) / "trials" / name, settings)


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
        with _machine_lock(digest({"folder": folder})).acquire(_LONGEST_WAIT * stall_seconds()):
            dataset = Generation.checked(recipe, None, folder).run(None)
    states = distinct_states(dataset)[1].max() + 1
    resolve(
        dataset.manifest.space, int(dataset.shots("train").sum()), states, chosen.model_name, _training_keys(settings)
    )
    return dataset


def train_trial(dataset: Dataset, folder: Path, settings: Overrides | None) -> Run:
    chosen = check(TrialSettings, settings)
    return train(dataset, out=folder, model=chosen.model_name, ranks=chosen.ranks, settings=_training_keys(settings))


def _training_keys(settings: Overrides | None) -> Overrides:
    """Trials are ranked on whole held-out conditions, so they do not cross-validate unless told to."""
    return merge(
        {"train.folds": 0}, {key: v for key, v in merge(settings).items() if key in TrainSettings.model_fields}
    )


def _machine_lock(name: str) -> FileLock:
    return FileLock(Path(tempfile.gettempdir(), f"qdist-{os.getuid()}-{name}.lock"))


@contextmanager
def _devices(count: int) -> Iterator[None]:
    """GPUs or else cores that no other trial on this machine has. Ranks meet in a folder, on no fixed port."""
    import torch

    gpus = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    names = [visible[n] if visible[0] else str(n) for n in range(gpus)] or list(map(str, range(usable_cores())))
    if count > len(names):
        raise QdistError(f"ranks={count} needs more than this machine's {len(names)} devices; lower it.")
    deadline, threads = time.monotonic() + _LONGEST_WAIT * stall_seconds(), torch.get_num_threads()
    while time.monotonic() < deadline:
        with ExitStack() as held:
            mine: list[str] = []
            for name in names:
                try:
                    if len(mine) < count:
                        held.enter_context(_machine_lock(f"{'gpu' if gpus else 'core'}-{name}").acquire(0))
                        mine.append(name)
                except Timeout:
                    continue
            if len(mine) == count:
                held.callback(torch.set_num_threads, threads)
                torch.set_num_threads(1)
                with environment({"CUDA_VISIBLE_DEVICES": ",".join(mine)} if gpus else {"OMP_NUM_THREADS": "1"}):
                    yield
                return
        time.sleep(1)
    raise QdistError("other trials have held all of this machine's devices for too long; run fewer agents.")
