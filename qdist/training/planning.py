"""What a training will be, with every default filled in, and whether it can be done."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

from qdist.environment import usable_cores
from qdist.errors import QdistError
from qdist.extensions import source_hash
from qdist.models import default_model, may_be_dynamics, model_class
from qdist.models.capabilities import FitsTimes
from qdist.outputs import OutputFolder
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.schema.survey import Survey
from qdist.settings import Overrides, Settings, check, defaults_of, merge
from qdist.shards.dataset import Dataset, MapDataset, RecordDataset
from qdist.storage import STAMP
from qdist.training.holdout import Holdout, distinct_states
from qdist.training.runs import (
    CHECKPOINT,
    EXPLANATIONS,
    RUN,
    RunConfig,
    StoredRun,
    checkpoint_progress,
    read_tensors,
    surveyed,
)
from qdist.training.settings import MAY_CHANGE, Training

_OF_TOMOGRAPHY = {"members", "most_bond", "effort"}
_OF_DYNAMICS = {"time", "terms", "reach", "restarts"}
_OF_ANY_FIT = {"seed", "validation", "fringes"}


class TrainSettings(Settings):
    model: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Checked against the chosen model's own settings."""
    train: Training = Training()


def planned(dataset: Dataset, model: str | None, settings: Overrides | None) -> list[RunConfig]:
    """One, or several between which trials are to choose."""
    given, conditions = check(TrainSettings, settings), dataset.conditions[distinct_states(dataset)[0]]
    if not model and {key.lower() for key in given.model} & _OF_DYNAMICS:
        return _varieties(dataset, "dynamics", settings)
    configs = _varieties(dataset, model, settings)
    is_tuned = given.model or given.train.model_fields_set - _OF_ANY_FIT
    if not model and not is_tuned and may_be_dynamics(dataset.space, conditions):
        with suppress(QdistError):  # too many sites or terms
            require_times(dynamics := _varieties(dataset, "dynamics", settings)[0], dataset)
            return [dynamics, *configs]
    return configs


def require_times(config: RunConfig, dataset: Dataset) -> None:
    conditions = dataset.conditions[distinct_states(dataset)[0]]
    config.model_class.require_times(config.space, config.make_model().settings, conditions)


def _varieties(dataset: Dataset, model: str | None, settings: Overrides | None) -> list[RunConfig]:
    shots, states = int(dataset.shots("train").sum()), distinct_states(dataset)[1].max() + 1
    given = check(TrainSettings, settings)
    found = Survey() if (model or "").lower() == "dynamics" else _survey(dataset, given.train.fringes)
    space, configs = surveyed(dataset.space, found), []
    kind = model_class(resolve(space, shots, states, model, settings)[0], space)
    for variety, changes in kind.varieties(space, given.model).items() or [(None, {})]:
        name, model_settings, training = resolve(space, shots, states, model, merge({"model": changes}, settings))
        config = RunConfig(
            model_name=name,
            model=model_settings.model_dump(mode="json"),
            train=training,
            space=dataset.space,
            dataset_sha256=dataset.sha256,
            shard_sha256=tuple(shard.sha256 for shard in dataset.shards("train")),
            survey=found,
            reason=None if model else _default(space, states, given)[1],
            variety=variety,
        )
        configs.append(config)
    return configs


def output_folder(config: RunConfig, out: Path) -> OutputFolder:
    """Refused if it holds another job."""
    of_its_data = dict.fromkeys(["format_version", "space", "shard_sha256", "fold", *EXPLANATIONS], True)
    identity = {"command": "train", **config.model_dump(mode="json", exclude={**of_its_data, "train": MAY_CHANGE})}
    identity["model_source_sha256"] = source_hash(config.model_class)
    return OutputFolder.checked(out, identity, implied_settings(config.model_class.settings_type))


def model_in(out: Path) -> str | None:
    """The name of the model that was trained there, or begun."""
    with suppress(OSError, ValueError, LookupError, TypeError):
        return json.loads((out / STAMP).read_bytes())["model_name"]
    return None


def begun(configs: list[RunConfig], out: Path) -> list[RunConfig]:
    """The one of them whose work lies in `out`; all of them if it is free."""
    fitting, refusals = [], []
    for config in configs:
        try:
            fitting += [] if output_folder(config, out).holds_another_job() else [config]
        except QdistError as refusal:
            refusals.append(refusal)
    if refusals and not fitting:
        raise refusals[0]
    return fitting or configs


def _survey(dataset: Dataset, most_fringes: int) -> Survey:
    if not isinstance(dataset, RecordDataset) or dataset.space.alphabet:
        return Survey()
    from qdist.shadows.survey import survey  # it brings Numba

    return survey(dataset, most_fringes)


def resolve(
    space: Any, shots: int, states: int, model: str | None, settings: Overrides | None
) -> tuple[str, Settings, Training]:
    """The model's name, its settings and those of the training, with every default filled in."""
    given = check(TrainSettings, settings)
    name = model or _default(space, states, given)[0]
    name = name if ":" in name else name.lower()
    kind = model_class(name, space)
    if isinstance(space, RecordSpace) and space.has_local_bases and not kind.takes_local_bases:
        raise QdistError(f"{name} cannot train on shots in local bases; use --model born, or tomography for one state.")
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


def _default(space: Any, states: int, given: TrainSettings) -> tuple[str, str]:
    of_networks = {key.lower() for key in given.model} - _OF_TOMOGRAPHY or given.train.model_fields_set - _OF_ANY_FIT
    return default_model(space, states, is_tuned=bool(of_networks))


def require_trainable(config: RunConfig, dataset: Dataset) -> None:
    """The refusals that should come before a folder is made."""
    if isinstance(dataset, MapDataset):
        Holdout.of_maps(dataset, config.train)
    else:
        Holdout.for_run(shots := RecordDataset.open(dataset), config)
        if issubclass(config.model_class, FitsTimes):
            require_times(config, dataset)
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
