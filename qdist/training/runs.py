"""The run folder: a trained model and all that is known of how it came to be. It opens without DeepSpeed."""

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from qdist.errors import QdistError, first_line
from qdist.files import read_arrays
from qdist.models import model_class
from qdist.models.capabilities import FitsShots, FitsTimes, ReadsOut
from qdist.outputs import PathLike
from qdist.schema.maps import MapSpace
from qdist.schema.space import RecordSpace
from qdist.schema.survey import Survey
from qdist.settings import Overrides, Settings, check
from qdist.shards.manifest import file_sha256, read_versioned
from qdist.storage import locate
from qdist.stored import Stored
from qdist.training.seen import SEEN, Seen
from qdist.training.settings import Training

if TYPE_CHECKING:
    from torch import Tensor

    from qdist.shadows.kept import KeptShots

FORMAT_VERSION = 2
RUN = "run.json"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.json"
SHOTS = "shots.npz"
EXPLANATIONS = {"reason", "variety", "trials"}
"""What a run says of how its model was chosen, which makes it no other job."""


class RunConfig(Settings):
    """run.json. It is written last, so a folder that has it holds a finished run."""

    format_version: int = FORMAT_VERSION
    model_name: str
    model: dict[str, Any]
    train: Training
    space: RecordSpace | MapSpace
    dataset_sha256: str
    shard_sha256: tuple[str, ...]
    """Of the training shards."""
    fold: int | None = None
    survey: Survey = Survey()
    reason: str | None = None
    """Why this model is the default, if none was named."""
    variety: str | None = None
    """Which of the model's `varieties` it is, if there was a choice."""
    trials: tuple[str, ...] = ()
    """The held-out loss of each, if trials chose."""

    @property
    def model_class(self) -> Any:
        return model_class(self.model_name, self.space)

    def is_like(self, other: "RunConfig") -> bool:
        return self.model_dump(exclude=EXPLANATIONS) == other.model_dump(exclude=EXPLANATIONS)

    def make_model(self, changes: Overrides | None = None, space: RecordSpace | None = None) -> Any:
        settings = check(self.model_class.settings_type, self.model, changes)
        return self.model_class.variant(settings)(surveyed(space or self.space, self.survey), settings)


def surveyed(space: Any, survey: Survey) -> Any:
    return space.model_copy(update={"survey": survey}) if isinstance(space, RecordSpace) else space


def fold_path(run: Path, fold: int) -> Path:
    return run / "folds" / str(fold)


@dataclass(frozen=True, eq=False, repr=False)
class StoredRun(Stored):
    """What runs of records and of maps share."""

    config: RunConfig
    space_type: ClassVar[Any] = object
    otherwise: ClassVar[str] = ""
    """What to say of a run of the other kind."""

    @classmethod
    def open(cls, source: "PathLike | StoredRun") -> Self:
        if isinstance(source, cls):
            return source
        if isinstance(source, StoredRun):
            run = cls(source.path, source.config, home=source.home)
        elif not ((path := locate(source)) / RUN).is_file():
            raise QdistError(
                f"{source} is not a finished run (it has no {RUN}); make one with `qdist train`, or repeat that "
                "command if it was interrupted."
            )
        else:
            run = cls(path, read_versioned(path / RUN, RunConfig, FORMAT_VERSION))
        if not isinstance(run.space, cls.space_type):
            raise QdistError(f"{run.path} {cls.otherwise}.")
        return run

    @property
    def space(self) -> Any:
        return self.config.space

    @cached_property
    def folds(self) -> list[Self]:
        count = self.config.train.folds if self.config.fold is None else 0
        return [self.open(fold_path(self.path, fold)) for fold in range(count)]

    @property
    def seconds(self) -> float:
        return sum(run.metrics[-1]["seconds"] for run in (self, *self.folds))

    @property
    def metrics(self) -> list[dict[str, float]]:
        """A row for each logged step."""
        return json.loads((self.path / METRICS).read_bytes())

    @property
    def kept(self) -> dict[str, float]:
        """The row of the weights that were kept."""
        return [row for row in self.metrics if row.get("kept")][-1]

    @property
    def weights_sha256(self) -> str:
        return file_sha256(self.path / WEIGHTS)

    def load_model(self, sampler: Overrides | None = None, sites: int | None = None) -> Any:
        """The model with its best validated weights, on the CPU; for a chain of another length if `sites` is given."""
        from torch.random import fork_rng

        space = self.space.resized(sites) if sites else self.space
        with fork_rng(devices=[]):  # its first weights are random, and the user's own seed must not feel that
            model = self.config.make_model({"sampler": sampler} if sampler else {}, space)
        try:
            model.load_state_dict(read_tensors(self.path / WEIGHTS)[0])
        except RuntimeError as error:
            if space != self.space:
                raise QdistError(
                    f"{self.path} has weights for each of its {self.space.sites} sites; leave sites= out."
                ) from None
            raise QdistError(f"{self.path / WEIGHTS} does not fit the model's code; train it again.") from error
        if space != self.space and self.space.readout and not space.readout and not isinstance(model, ReadsOut):
            raise QdistError(
                f"{self.path} has learned the readout errors of its own {self.space.sites} qubits; leave sites= out."
            )
        return model.eval()

    def __str__(self) -> str:
        rows, best = self.metrics, self.kept
        lines = [
            f"{self.where}: {self.config.model_name}, {rows[-1]['step']:,} steps in {rows[-1]['seconds']:.0f} s",
            f"kept the weights of step {best['step']:,}, with validation loss {best['validation_loss']:.5g}",
        ]
        if len(rows) == rows[-1]["step"] == 1:
            lines = [f"{self.where}: {self.config.model_name}, fitted in {rows[-1]['seconds']:.0f} s"]
        if folds := self.config.train.folds:
            lines.append(
                f"cross-validated in {folds} folds, then fitted to all conditions: {self.seconds:.0f} s in all"
            )
        lines += [f"{self.config.model_name} is the default, since {self.config.reason}"] if self.config.reason else []
        if trials := "; ".join(self.config.trials):
            lines.append(f"chose {self.config.variety}, by the loss of held-out shots in short trials ({trials})")
        lines += self.config.survey.notes()
        if isinstance(self.config.space, MapSpace) or issubclass(self.config.model_class, FitsShots | FitsTimes):
            lines += self.load_model().extra_repr().splitlines()
        return "\n  ".join(lines)


class RecordRun(StoredRun):
    space: RecordSpace
    space_type = RecordSpace
    otherwise = "is a model of Wigner maps; use it with mitigate or evaluate"

    @property
    def checks(self) -> list[Self]:
        """The runs whose held-out shots show this one's error: its folds, or else itself."""
        return self.folds or [self]

    @cached_property
    def seen(self) -> Seen:
        return Seen.load(self.path)

    @cached_property
    def shots(self) -> "KeptShots":
        """Its training split. A run that kept none has only the shots that it, or its folds, held out."""
        from qdist.shadows.kept import KeptShots  # it brings Numba

        if (self.path / SHOTS).exists():
            return KeptShots.load(self.path / SHOTS)
        held = [run.seen for run in self.checks]
        conditions = np.concatenate([seen.held_conditions for seen in held])
        return KeptShots.without_jobs(conditions, [records for seen in held for records in seen.held_records])


class MapRun(StoredRun):
    space: MapSpace
    space_type = MapSpace
    otherwise = "is a model of records; train one on a dataset of Wigner maps"

    @cached_property
    def seen(self) -> dict[str, np.ndarray]:
        """The `conditions` of its training states, and the `horizon` of its durations."""
        return read_arrays(self.path / SEEN)


def read_tensors(path: Path) -> tuple[dict[str, "Tensor"], dict[str, str]]:
    """A safetensors file's tensors and metadata."""
    from safetensors import SafetensorError
    from safetensors.torch import load

    try:
        tensors = load(content := path.read_bytes())
        return tensors, json.loads(content[8 : 8 + int.from_bytes(content[:8], "little")]).get("__metadata__", {})
    except (SafetensorError, FileNotFoundError) as error:
        raise QdistError(f"{path} is damaged ({first_line(error)}); restore it, or train to a new --out.") from error


def checkpoint_progress(metadata: dict[str, str]) -> dict[str, Any]:
    """Its `step` and `history`. A checkpoint that names no step is at its history's last."""
    progress = {name: json.loads(text) for name, text in metadata.items()}
    return progress if "step" in progress else progress | {"step": progress["history"][-1]["step"]}
