"""What a training will be, with every default filled in, and whether it can be done."""

from typing import Any

from qdist.environment import usable_cores
from qdist.errors import QdistError
from qdist.models import default_model, model_class
from qdist.outputs import OutputFolder
from qdist.schema.povm import MISSING
from qdist.schema.survey import Survey
from qdist.settings import Overrides, Settings, check, defaults_of
from qdist.shards.dataset import Dataset, MapDataset, RecordDataset
from qdist.training.holdout import Holdout, distinct_states
from qdist.training.runs import CHECKPOINT, RUN, RunConfig, StoredRun, checkpoint_progress, read_tensors, surveyed
from qdist.training.settings import Training


class TrainSettings(Settings):
    model: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Checked against the chosen model's own settings."""
    train: Training = Training()


def planned(dataset: Dataset, model: str | None, settings: Overrides | None) -> RunConfig:
    shots, states = int(dataset.shots("train").sum()), distinct_states(dataset)[1].max() + 1
    found = _survey(dataset, check(TrainSettings, settings).train.fringes)
    name, model_settings, training = resolve(surveyed(dataset.space, found), shots, states, model, settings)
    return RunConfig(
        model_name=name,
        model=model_settings.model_dump(mode="json"),
        train=training,
        space=dataset.space,
        dataset_sha256=dataset.sha256,
        shard_sha256=tuple(shard.sha256 for shard in dataset.shards("train")),
        survey=found,
    )


def _survey(dataset: Dataset, most_fringes: int) -> Survey:
    if not isinstance(dataset, RecordDataset) or dataset.space.alphabet:
        return Survey()
    from qdist.shadows.survey import survey  # it brings Numba

    return survey(dataset, most_fringes)


def resolve(
    space: Any, shots: int, states: int, model: str | None, settings: Overrides | None
) -> tuple[str, Settings, Training]:
    """The model's name, its settings and those of the training, with every default filled in."""
    name = model or default_model(space)
    name = name if ":" in name else name.lower()
    kind = model_class(name, space)
    given = check(TrainSettings, settings)
    model_settings = check(kind.settings_type, kind.defaults(space, shots, given.model), given.model, prefix="model.")
    defaults = {**kind.training_defaults(space, model_settings, shots)}
    if folds := kind.default_folds(space, shots, states):
        defaults["folds"] = folds
    if given.train.zero:
        defaults["optimizer"] = "adamw"
    training = check(Training, defaults, given.train.model_dump(exclude_unset=True), prefix="train.")
    if training.zero and training.optimizer == "muon":
        raise QdistError(
            f"ZeRO stage {training.zero} cuts up the matrices that muon needs whole; use train.optimizer=adamw."
        )
    return name, model_settings, training


def require_trainable(config: RunConfig, dataset: Dataset) -> None:
    """The refusals that should come before a folder is made."""
    if isinstance(dataset, MapDataset):
        Holdout.of_maps(dataset, config.train)
    else:
        Holdout.of(shots := RecordDataset.open(dataset), config.train)
        if not config.model_class.takes_missing and any(MISSING in records for _, records in shots.blocks("train")):
            raise QdistError(
                f"{dataset.path} has missing tokens, which {config.model_name} cannot train on; use --model born."
            )
    dataset.check("train")


def implied_settings(model_settings: type[Settings]) -> Overrides:
    return {"model": defaults_of(model_settings), "train": defaults_of(Training), "survey": defaults_of(Survey)}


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


def is_finished(folder: OutputFolder, steps: int) -> bool:
    if (folder.path / RUN).exists() and StoredRun.open(folder.path).config.train.steps == steps:
        return True
    if (folder.path / CHECKPOINT).exists():
        done = checkpoint_progress(read_tensors(folder.path / CHECKPOINT)[1])["step"]
        if done > steps:
            raise QdistError(
                f"--out {folder.path} is already at step {done}, past train.steps={steps}; "
                "raise that, or choose another --out."
            )
    return False
