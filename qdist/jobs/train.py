"""`qdist train`: a dataset becomes a run."""

import json
from contextlib import ExitStack
from typing import Any

from qdist.environment import usable_cores
from qdist.errors import QdistError
from qdist.extensions import source_hash
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.models import default_model, model_class
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings, check, defaults_of
from qdist.shards.reader import Dataset
from qdist.training.holdout import FEW_CONDITIONS, Holdout, distinct_states
from qdist.training.runs import CHECKPOINT, RUN, Run, RunConfig, checkpoint_progress, read_tensors
from qdist.training.settings import MAY_CHANGE, Training

_CROSS_VALIDATED = 40


class TrainSettings(Settings):
    model: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Checked against the chosen model's own settings."""
    train: Training = Training()


def train(
    dataset: PathLike | Dataset,
    *,
    out: PathLike,
    model: str | None = None,
    ranks: int | None = None,
    settings: Overrides | None = None,
) -> Run:
    """Train `model` on the training split. Repeating the call resumes it, and `train.steps` may grow.

    Under a launcher such as `deepspeed` every rank makes this call; otherwise it starts `ranks` itself.
    """
    data = Dataset.open(dataset)
    space, states = data.manifest.space, distinct_states(data)[1].max() + 1
    name, model_settings, training = resolve(space, int(data.shots("train").sum()), states, model, settings)
    config = RunConfig(
        model_name=name,
        model=model_settings.model_dump(mode="json"),
        train=training,
        space=space,
        dataset_sha256=data.sha256,
        shard_sha256=tuple(shard.sha256 for shard in data.shards("train")),
    )
    identity = config.model_dump(
        mode="json",
        exclude={"format_version": True, "space": True, "shard_sha256": True, "fold": True, "train": MAY_CHANGE},
    )
    folder = OutputFolder.checked(
        out,
        {"command": "train", **identity, "model_source_sha256": source_hash(config.model_class)},
        implied_settings(model_settings),
    )
    check_ranks(ranks)
    if not folder.holds_another_job() and _is_finished(folder, training.steps):
        return Run.open(folder.path)
    Holdout.of(data, training)  # its refusals should come before the folder is made
    if (
        not data.holds_maps
        and not config.model_class.takes_missing
        and any(MISSING in records for _, records in data.blocks("train"))
    ):
        raise QdistError(f"{data.path} has missing tokens, which {name} cannot train on; use --model born.")
    data.check("train")

    from qdist.training.fitting import fit
    from qdist.training.ranks import join_world, launched_ranks, start_ranks

    if (ranks or 1) > 1 and not launched_ranks():
        with folder.claimed() as path:
            job = {"config": config.model_dump(mode="json"), "dataset": str(data.path), "out": str(path)}
            start_ranks(ranks or 1, json.dumps(job))
    else:
        with join_world() as world, ExitStack() as claim:
            world.leader_does(lambda: claim.enter_context(folder.claimed()))
            fit(config, data, folder.path, world)
    return Run.open(folder.path)


def resolve(
    space: Any, shots: int, states: int, model: str | None, settings: Overrides | None
) -> tuple[str, Settings, Training]:
    """The model's name, its settings and those of the training, with every default filled in."""
    name = model or default_model(space)
    name = name if ":" in name else name.lower()
    kind = model_class(name, space)
    given = check(TrainSettings, settings)
    model_settings = check(kind.settings_type, kind.defaults(space, shots, given.model), given.model, prefix="model.")
    defaults = dict(kind.training_defaults(space, model_settings, shots))
    if isinstance(space, RecordSpace) and not kind.learns_by_gradient and states < 6:
        raise QdistError(f"{name} needs 6 or more training conditions, not {states}; use --model born.")
    # Holding some of few conditions out for good would cost accuracy, and still say little of the error.
    fewest = FEW_CONDITIONS if kind.learns_by_gradient else 2 * FEW_CONDITIONS
    if isinstance(space, RecordSpace) and fewest <= states <= _CROSS_VALIDATED and shots >= 20 * states:
        defaults["folds"] = 3
    if given.train.zero:
        defaults["optimizer"] = "adamw"
    training = check(Training, defaults, given.train.model_dump(exclude_unset=True), prefix="train.")
    if training.zero and training.optimizer == "muon":
        raise QdistError(
            f"ZeRO stage {training.zero} cuts up the matrices that muon needs whole; use train.optimizer=adamw."
        )
    return name, model_settings, training


def implied_settings(model_settings: Settings) -> Overrides:
    return {"model": defaults_of(type(model_settings)), "train": defaults_of(Training)}


def check_ranks(ranks: int | None) -> None:
    import torch

    from qdist.training.ranks import launched_ranks

    if ranks is None:
        return
    if launched_ranks() not in (None, ranks):
        raise QdistError(f"--ranks {ranks} differs from the launcher's {launched_ranks()}; leave it out.")
    most = torch.cuda.device_count() or 4 * usable_cores()
    if not 1 <= ranks <= most and not launched_ranks():
        raise QdistError(f"--ranks {ranks} does not fit this machine; give 1 to {most}.")


def _is_finished(folder: OutputFolder, steps: int) -> bool:
    if (folder.path / RUN).exists() and Run.open(folder.path).config.train.steps == steps:
        return True
    if (folder.path / CHECKPOINT).exists():
        done = checkpoint_progress(read_tensors(folder.path / CHECKPOINT)[1])["step"]
        if done > steps:
            raise QdistError(
                f"--out {folder.path} is already at step {done}, past train.steps={steps}; "
                "raise that, or choose another --out."
            )
    return False
