"""Reading a dataset: one layer of checked shards, under a type for records and one for maps."""

import hashlib
import io
import tarfile
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays, sha256_of
from qdist.outputs import PathLike
from qdist.schema.conditions import conditions_of
from qdist.schema.maps import Maps, MapSpace
from qdist.schema.space import RecordSpace
from qdist.shards.local_bases import as_tokens
from qdist.shards.manifest import (
    CONDITIONS,
    FORMAT_VERSION,
    MANIFEST,
    Block,
    Manifest,
    Shard,
    Split,
    file_sha256,
    labels_path,
    read_versioned,
)
from qdist.shards.tars import samples_in
from qdist.storage import locate
from qdist.stored import Stored

if TYPE_CHECKING:
    from pandas import DataFrame

Layout = dict[str, tuple[tuple[int, ...], type]]
"""Each array's shape and type. A size of −1 may be any."""
REMEDY = "restore it from a copy, or repeat the command that made the dataset"


@dataclass(frozen=True, eq=False, repr=False)
class Dataset(Stored, ABC):
    """Shots of qubits, sequences or Wigner maps, with all that says what they mean."""

    manifest: Manifest
    conditions: np.ndarray
    """(N, p)"""
    source: Callable[[Shard], bytes] | None = field(default=None, kw_only=True)
    """Gives the shards in place of the folder, and has checked them."""
    otherwise: ClassVar[str] = ""
    """What to say of a dataset of the other kind."""

    @classmethod
    def open(cls, source: "PathLike | Dataset") -> Self:
        dataset = source if isinstance(source, Dataset) else _opened(source)
        if not isinstance(dataset, cls):
            raise QdistError(f"{dataset.path} {cls.otherwise}.")
        return dataset

    @staticmethod
    def lies_at(source: PathLike) -> bool:
        return (locate(source) / MANIFEST).is_file()

    @property
    def space(self) -> Any:
        return self.manifest.space

    @property
    def sha256(self) -> str:
        """A fingerprint of the shots, their conditions and their meaning; labels do not count."""
        parts = [self.manifest.space.model_dump_json(), *(f"{s.name} {s.sha256}" for s in self.manifest.shards)]
        return sha256_of("\n".join(parts))

    def shards(self, split: Split | None = None) -> list[Shard]:
        return [shard for shard in self.manifest.shards if split in (None, shard.split)]

    def shots(self, split: Split | None = None) -> np.ndarray:
        """How many shots each condition has (N,)."""
        counts = np.zeros(len(self.conditions), np.int64)
        for shard in self.shards(split):
            for block in shard.blocks:
                counts[block.condition] += block.shots
        return counts

    def comparable_conditions(self) -> np.ndarray:
        """(N, p), with equal rows for equal states."""
        return self.conditions

    def check(self, split: Split | None = None, *, labels: bool = False) -> None:
        """Refuse a dataset with a missing or changed file, before any work is spent on it."""
        if self.source:
            return
        faults = [fault for shard in self.shards(split) if (fault := damage(self.path, shard, labels=labels))]
        if faults:
            more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            raise QdistError(f"{faults[0]}{more}; {REMEDY}.")

    def content(self, shard: Shard) -> bytes:
        """Empty if its file is missing."""
        if self.source:
            return self.source(shard)
        path = self.path / shard.name
        return path.read_bytes() if path.is_file() else b""

    def require_whole(self, shard: Shard, content: bytes) -> None:
        if hashlib.sha256(content).hexdigest() != shard.sha256:
            path = self.path / shard.name
            raise QdistError(f"{_fault(path, shard.sha256) or f'{path} was not read whole'}; {REMEDY}.")

    @abstractmethod
    def verify_shard(self, shard: Shard) -> None:
        """Refuse one whose content does not fit the manifest."""

    def to_pandas(self) -> "DataFrame":
        """A row for each state: its conditions, and how many records each split has of it."""
        from pandas import DataFrame, concat

        counts = DataFrame({"train": self.shots("train"), "test": self.shots("test")})
        return concat([DataFrame(self.conditions, columns=self._names()), counts], axis=1).rename_axis("state")

    def _names(self) -> list[str] | None:
        return None

    @abstractmethod
    def _described(self) -> list[str]: ...

    def __str__(self) -> str:
        first, *rest = self._described()
        return "\n  ".join([f"{self.where}: {self.manifest.origin}{first}", *rest, *self.manifest.notes])

    def __repr__(self) -> str:
        return f"<qdist.Dataset, {self!s:.900}>"

    def _repr_html_(self) -> str:
        return f"<pre>{escape(str(self))}</pre>{self.to_pandas().to_html(max_rows=10, max_cols=10)}"

    def _read(self, shard: Shard, layout: Callable[[Block], Layout]) -> Iterator[tuple[Block, dict[str, np.ndarray]]]:
        path, content = self.path / shard.name, self.content(shard)
        self.require_whole(shard, content)
        try:
            for block, (key, files) in zip(shard.blocks, samples_in(content), strict=True):
                expected = layout(block)
                arrays = {name: np.load(io.BytesIO(files[f"{name}.npy"]), allow_pickle=False) for name in expected}
                if key != block.key or not all(_fits(arrays[name], *expected[name]) for name in expected):
                    raise ValueError(block.key)
                yield block, arrays
        except (ValueError, KeyError, tarfile.TarError) as error:
            raise QdistError(f"{path} does not hold the blocks that the manifest lists; {REMEDY}.") from error


class RecordDataset(Dataset):
    space: RecordSpace
    otherwise = "holds Wigner maps, not shots; use it with train, mitigate or evaluate"

    def conditions_for(self, space: RecordSpace) -> np.ndarray:
        """Its conditions (N, p) as a model of `space` takes them: matched by name."""
        table = conditions_of(self.space.geometry, self.conditions, self.path)
        return table.values_for(space.geometry.conditions, ignore_others=False)

    def comparable_conditions(self) -> np.ndarray:
        return self.space.comparable(self.conditions)

    def jobs(self, condition: int) -> np.ndarray:
        """The number of the first shot of each job that measured this state. A machine may drift between them."""
        return np.array(self.manifest.jobs.get(condition, (0,)))

    def blocks(self, split: Split | None = None) -> Iterator[tuple[Block, np.ndarray]]:
        """Each block with its records (M, L), one shard in memory at a time."""
        for shard in self.shards(split):
            yield from self.read(shard)

    def read(self, shard: Shard) -> Iterator[tuple[Block, np.ndarray]]:
        for block, arrays in self.read_arrays(shard):
            yield block, as_tokens(arrays) if self.space.has_local_bases else arrays["records"]

    def read_arrays(self, shard: Shard) -> Iterator[tuple[Block, dict[str, np.ndarray]]]:
        """Each block's `records` as they are stored and, in local bases, its `unitaries` and `settings`."""
        sites = self.space.sites

        def layout(block: Block) -> Layout:
            bases: Layout = {"unitaries": ((-1, sites, 2, 2), np.complex128), "settings": ((block.shots,), np.int64)}
            return {"records": ((block.shots, sites), np.uint8)} | (bases if self.space.has_local_bases else {})

        return self._read(shard, layout)

    def verify_shard(self, shard: Shard) -> None:
        for block, arrays in self.read_arrays(shard):
            self.space.check_records(arrays["records"], f"{self.path / shard.name}, block {block.key},")

    def _names(self) -> list[str]:
        return self.space.geometry.condition_names

    def _described(self) -> list[str]:
        space, conditions = self.space, self.space.geometry.conditions
        splits = [
            f"{split}: {self.shots(split).sum():,} records" + (f" of {len(ids):,} conditions" if conditions else "")
            for split, ids in self.manifest.splits.items()
            if ids
        ]
        lines = [f", {space.sites} sites, {space.vocabulary}", "; ".join(splits)]
        if conditions:
            local = sum(bool(condition.sites) for condition in conditions)
            lines.append(f"values in a condition: {len(conditions)}, with {local} tied to a site or an edge")
            if len(conditions) <= 6:
                spans = zip(conditions, self.conditions.min(0), self.conditions.max(0), strict=True)
                lines += [f"  {c.name}: {low:.6g} to {high:.6g} {c.unit}".rstrip() for c, low, high in spans]
        if not space.alphabet:
            lines.append(f"declared: {', '.join(space.symmetries) or 'no symmetry'}")
        return lines


class MapDataset(Dataset):
    space: MapSpace
    otherwise = "holds records, not Wigner maps; give a dataset or a file of maps"

    def read_maps(self, shard: Shard) -> Iterator[tuple[Block, dict[str, np.ndarray]]]:
        """Each block's `noisy` (B, R, P, Q), `tau` and `time` (B,) and, of fiducial pairs, `reference` (P, Q)."""
        space = self.space

        def layout(block: Block) -> Layout:
            maps: dict[str, tuple[int, ...]] = {"noisy": (block.shots, max(1, len(space.rates)), *space.grid.shape)}
            maps |= {"reference": space.grid.shape} if self.has_references(shard.split) else {}
            times: Layout = dict.fromkeys(["tau", "time"], ((block.shots,), np.float64))
            return {name: (shape, np.float32) for name, shape in maps.items()} | times

        return self._read(shard, layout)

    def maps(self, split: Split) -> tuple[Maps, dict[str, np.ndarray]]:
        """A whole split in memory, with each row's `state`, `time` and, of fiducial pairs, `reference`."""
        space, parts = self.space, []
        for block, arrays in (pair for shard in self.shards(split) for pair in self.read_maps(shard)):
            if "reference" in arrays:
                arrays["reference"] = np.broadcast_to(arrays["reference"], (block.shots, *space.grid.shape))
            parts.append(arrays | {"state": np.full(block.shots, block.condition)})
        if not parts:
            raise QdistError(f"{self.path} has no {split} split; choose the other, or another dataset.")
        joined = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
        return Maps(space, joined.pop("noisy"), joined.pop("tau"), "reference" in joined), joined

    def has_references(self, split: Split) -> bool:
        return split == "train" or bool(self.manifest.recipe.get("pairs"))

    def verify_shard(self, shard: Shard) -> None:
        list(self.read_maps(shard))

    def _described(self) -> list[str]:
        what = {"train": "fiducial pairs", "test": "sets of test maps"}
        splits = self.manifest.splits.items()
        counts = [f"{self.shots(split).sum():,} {what[split]} of {len(ids):,} states" for split, ids in splits if ids]
        return [f" {self.space}", "; ".join(counts)]


def _fits(array: np.ndarray, shape: tuple[int, ...], dtype: type) -> bool:
    return array.dtype == dtype and array.shape == tuple(len(array) if size < 0 else size for size in shape)


def _opened(source: PathLike) -> Dataset:
    path = locate(source)
    if not (path / MANIFEST).is_file():
        raise QdistError(
            f"{source} is not a dataset (it has no {MANIFEST}); make one with `qdist generate` or "
            "`qdist import`, or repeat that command if it was interrupted."
        )
    manifest = read_versioned(path / MANIFEST, Manifest, FORMAT_VERSION)
    if fault := _fault(path / CONDITIONS, manifest.conditions_sha256):
        raise QdistError(f"{fault}; {REMEDY}.")
    kind = MapDataset if isinstance(manifest.space, MapSpace) else RecordDataset
    return kind(path, manifest, read_arrays(path / CONDITIONS)[""])


def damage(folder: Path, shard: Shard, *, labels: bool) -> str | None:
    """What is wrong with a shard's files, if anything."""
    fault = _fault(folder / shard.name, shard.sha256)
    if not fault and labels and shard.labels_sha256:
        return _fault(labels_path(folder, shard.name), shard.labels_sha256)
    return fault


def _fault(path: Path, sha256: str) -> str | None:
    if not path.is_file():
        return f"{path} is missing"
    return None if file_sha256(path) == sha256 else f"{path} is damaged: its SHA-256 differs from the manifest's"
