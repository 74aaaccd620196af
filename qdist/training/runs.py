"""The run folder: a trained model and all that is known of how it came to be. It opens without DeepSpeed."""

import json
import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from qdist.errors import QdistError, first_line
from qdist.files import read_arrays, write_arrays
from qdist.models import model_class
from qdist.schema.maps import MapSpace
from qdist.schema.space import RecordSpace
from qdist.seeds import Stream, stream
from qdist.settings import Overrides, Settings, check
from qdist.shards.manifest import file_sha256, read_versioned
from qdist.shards.reader import Dataset
from qdist.storage import locate
from qdist.training.settings import Training

if TYPE_CHECKING:
    from torch import Tensor

    from qdist.models.maps.base import MapModel
    from qdist.models.records.base import RecordModel

FORMAT_VERSION = 1
RUN = "run.json"
WEIGHTS = "model.safetensors"
CHECKPOINT = "checkpoint.safetensors"
METRICS = "metrics.json"
SEEN = "seen.npz"
MAX_SETTINGS = 4096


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

    @property
    def model_class(self) -> Any:
        return model_class(self.model_name, self.space)

    def make_model(self, changes: Overrides | None = None, space: RecordSpace | None = None) -> Any:
        kind = self.model_class
        return kind(space or self.space, check(kind.settings_type, self.model, changes))


def fold_path(run: Path, fold: int) -> Path:
    return run / "folds" / str(fold)


@dataclass(frozen=True)
class Seen:
    """What the run was shown."""

    conditions: np.ndarray
    """(N, p): the training split, validation included."""
    bases: np.ndarray
    """(n, L): the distinct Pauli settings, as X, Y, Z = 0, 1, 2; at most `MAX_SETTINGS`, and none for other POVMs."""
    held_conditions: np.ndarray
    """(V, p)"""
    held_records: list[np.ndarray]
    """V arrays (M, L): shots that never gave a gradient."""
    held_whole: bool
    """Whether those conditions gave no gradient at all, so that they show the error on an unseen state."""

    @classmethod
    def of(cls, dataset: Dataset, held: dict[int, np.ndarray], held_whole: bool) -> "Seen":
        bases = _some_settings(dataset) if dataset.space.is_pauli else np.zeros((0, dataset.space.sites), np.uint8)
        conditions = dataset.conditions[list(dataset.manifest.splits["train"])]
        return cls(conditions, bases, dataset.conditions[list(held)], list(held.values()), held_whole)

    def save(self, folder: Path) -> None:
        arrays = vars(self) | {"held_records": np.concatenate(self.held_records)}
        write_arrays(folder / SEEN, arrays | {"held_shots": [len(records) for records in self.held_records]})

    @classmethod
    def load(cls, folder: Path) -> "Seen":
        arrays: dict[str, Any] = read_arrays(folder / SEEN)
        arrays["held_records"] = np.split(arrays["held_records"], np.cumsum(arrays.pop("held_shots"))[:-1])
        arrays["held_whole"] = bool(arrays["held_whole"])
        return cls(**arrays)


def _some_settings(dataset: Dataset) -> np.ndarray:
    """Those with the lowest hashes: a fair sample, also of a table that is sorted by setting."""
    factors = stream(0, Stream.SPLIT).integers(1 << 64, size=dataset.space.sites, dtype=np.uint64)
    bases, hashes = np.zeros((0, dataset.space.sites), np.uint8), np.zeros(0, np.uint64)
    for _, records in dataset.blocks("train"):
        settings = records // 2
        keys = np.einsum("ml,l->m", settings, factors)
        low = keys < hashes[-1] if len(hashes) == MAX_SETTINGS else np.ones(len(keys), bool)
        if low.any():
            distinct, places = np.unique(np.append(hashes, keys[low]), return_index=True)
            hashes, bases = distinct[:MAX_SETTINGS], np.concatenate([bases, settings[low]])[places[:MAX_SETTINGS]]
    return bases


@dataclass(frozen=True)
class Run:
    path: Path
    config: RunConfig

    @classmethod
    def open(cls, source: "str | os.PathLike[str] | Run") -> "Run":
        if isinstance(source, Run):
            return source
        path = locate(source)
        if not (path / RUN).is_file():
            raise QdistError(
                f"{source} is not a finished run (it has no {RUN}); make one with `qdist train`, or repeat that "
                "command if it was interrupted."
            )
        return cls(path, read_versioned(path / RUN, RunConfig, FORMAT_VERSION))

    @property
    def space(self) -> RecordSpace:
        if isinstance(self.config.space, MapSpace):
            raise QdistError(f"{self.path} is a model of Wigner maps; use it with mitigate or evaluate.")
        return self.config.space

    def require_maps(self) -> None:
        if isinstance(self.config.space, RecordSpace):
            raise QdistError(f"{self.path} is a model of records; train one on a dataset of Wigner maps.")

    @cached_property
    def checks(self) -> "list[Run]":
        """The runs whose held-out shots show this one's error: its folds, or else itself."""
        folds = self.config.train.folds if self.config.fold is None else 0
        return [Run.open(fold_path(self.path, fold)) for fold in range(folds)] or [self]

    @property
    def seconds(self) -> float:
        return sum(run.metrics[-1]["seconds"] for run in {r.path: r for r in (self, *self.checks)}.values())

    @cached_property
    def seen(self) -> Seen:
        return Seen.load(self.path)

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

    @property
    def model_class(self) -> "type[RecordModel]":
        return model_class(self.config.model_name, self.space)

    def load_model(self, sampler: Overrides | None = None, sites: int | None = None) -> "RecordModel":
        """The model with its best validated weights, on the CPU; for a chain of another length if `sites` is given."""
        space = self.space.resized(sites or self.space.sites)
        model = self._with_weights(self.config.make_model({"sampler": sampler} if sampler else {}, space))
        if self.space.readout and not space.readout and not model.reads_out:
            raise QdistError(
                f"{self.path} has learned the readout errors of its own {self.space.sites} qubits; leave sites= out."
            )
        return model

    def load_map_model(self) -> "MapModel":
        self.require_maps()
        return self._with_weights(self.config.make_model())

    def _with_weights(self, model: Any) -> Any:
        try:
            model.load_state_dict(read_tensors(self.path / WEIGHTS)[0])
        except RuntimeError as error:
            if model.space != self.config.space:
                raise QdistError(
                    f"{self.path} has weights for each of its {self.space.sites} sites; leave sites= out."
                ) from None
            raise QdistError(f"{self.path / WEIGHTS} does not fit the model's code; train it again.") from error
        return model.eval()

    def __str__(self) -> str:
        rows, best = self.metrics, self.kept
        lines = [
            f"{self.path}: {self.config.model_name}, {rows[-1]['step']:,} steps in {rows[-1]['seconds']:.0f} s",
            f"kept the weights of step {best['step']:,}, with validation loss {best['validation_loss']:.5g}",
        ]
        if len(rows) == rows[-1]["step"] == 1:
            lines = [f"{self.path}: {self.config.model_name}, fitted in {rows[-1]['seconds']:.0f} s"]
        if folds := self.config.train.folds:
            lines.append(
                f"cross-validated in {folds} folds, then fitted to all conditions: {self.seconds:.0f} s in all"
            )
        if isinstance(self.config.space, MapSpace):
            lines += self.load_map_model().extra_repr().splitlines()
        return "\n  ".join(lines)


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
