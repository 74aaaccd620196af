"""Reading a dataset's shots. Every shard is checked against the manifest as it is read."""

import hashlib
import io
import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays, sha256_of
from qdist.schema.conditions import conditions_of
from qdist.schema.maps import Maps, MapSpace
from qdist.schema.space import RecordSpace
from qdist.shards.library import webdataset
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
from qdist.storage import locate

Layout = dict[str, tuple[tuple[int, ...], type]]
REMEDY = "restore it from a copy, or repeat the command that made the dataset"


@dataclass(frozen=True, eq=False)
class Dataset:
    path: Path
    manifest: Manifest
    conditions: np.ndarray
    """(N, p)"""

    @classmethod
    def open(cls, source: "str | os.PathLike[str] | Dataset") -> "Dataset":
        if isinstance(source, Dataset):
            return source
        path = locate(source)
        if not (path / MANIFEST).is_file():
            raise QdistError(
                f"{source} is not a dataset (it has no {MANIFEST}); make one with `qdist generate` or "
                "`qdist import`, or repeat that command if it was interrupted."
            )
        manifest = read_versioned(path / MANIFEST, Manifest, FORMAT_VERSION)
        if fault := _fault(path / CONDITIONS, manifest.conditions_sha256):
            raise QdistError(f"{fault}; {REMEDY}.")
        return cls(path, manifest, read_arrays(path / CONDITIONS)[""])

    @property
    def space(self) -> RecordSpace:
        if isinstance(self.manifest.space, MapSpace):
            raise QdistError(f"{self.path} holds Wigner maps, not shots; use it with train, mitigate or evaluate.")
        return self.manifest.space

    @property
    def holds_maps(self) -> bool:
        return isinstance(self.manifest.space, MapSpace)

    @property
    def map_space(self) -> MapSpace:
        if isinstance(self.manifest.space, RecordSpace):
            raise QdistError(f"{self.path} holds records, not Wigner maps; give a dataset or a file of maps.")
        return self.manifest.space

    @property
    def sha256(self) -> str:
        """A fingerprint of the shots, their conditions and their meaning; labels do not count."""
        parts = [self.manifest.space.model_dump_json(), *(f"{s.name} {s.sha256}" for s in self.manifest.shards)]
        return sha256_of("\n".join(parts))

    def conditions_for(self, space: RecordSpace) -> np.ndarray:
        """Its conditions (N, p) as a model of `space` takes them: matched by name."""
        table = conditions_of(self.space.geometry, self.conditions, self.path)
        return table.values_for(space.geometry.conditions, ignore_others=False)

    def shards(self, split: Split | None = None) -> list[Shard]:
        return [shard for shard in self.manifest.shards if split in (None, shard.split)]

    def shots(self, split: Split | None = None) -> np.ndarray:
        """How many shots each condition has (N,)."""
        counts = np.zeros(len(self.conditions), np.int64)
        for shard in self.shards(split):
            for block in shard.blocks:
                counts[block.condition] += block.shots
        return counts

    def jobs(self, condition: int) -> np.ndarray:
        """The number of the first shot of each job that measured this state. A machine may drift between them."""
        return np.array(self.manifest.jobs.get(condition, (0,)))

    def blocks(self, split: Split | None = None) -> Iterator[tuple[Block, np.ndarray]]:
        """Each block with its records (M, L), one shard in memory at a time."""
        for shard in self.shards(split):
            yield from self.read(shard)

    def read(self, shard: Shard) -> Iterator[tuple[Block, np.ndarray]]:
        sites = self.space.sites
        for block, arrays in self._read(shard, lambda block: {"records": ((block.shots, sites), np.uint8)}):
            yield block, arrays["records"]

    def read_maps(self, shard: Shard) -> Iterator[tuple[Block, dict[str, np.ndarray]]]:
        """Each block's `noisy` (B, R, P, Q), `tau` and `time` (B,) and, of fiducial pairs, `reference` (P, Q)."""
        space = self.map_space

        def layout(block: Block) -> Layout:
            maps: dict[str, tuple[int, ...]] = {"noisy": (block.shots, max(1, len(space.rates)), *space.grid.shape)}
            maps |= {"reference": space.grid.shape} if self.has_references(shard.split) else {}
            times: Layout = dict.fromkeys(["tau", "time"], ((block.shots,), np.float64))
            return {name: (shape, np.float32) for name, shape in maps.items()} | times

        return self._read(shard, layout)

    def maps(self, split: Split) -> tuple[Maps, dict[str, np.ndarray]]:
        """A whole split in memory, with each row's `state`, `time` and, of fiducial pairs, `reference`."""
        space, parts = self.map_space, []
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

    def _read(self, shard: Shard, layout: Callable[[Block], Layout]) -> Iterator[tuple[Block, dict[str, np.ndarray]]]:
        path, tars = self.path / shard.name, webdataset().tariterators
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != shard.sha256:
            raise QdistError(f"{_fault(path, shard.sha256)}; {REMEDY}.")
        # Given bytes and no decoder, the library opens no URL and unpickles nothing.
        samples = tars.group_by_keys(tars.tar_file_expander([{"url": shard.name, "stream": io.BytesIO(content)}]))
        try:
            for block, sample in zip(shard.blocks, samples, strict=True):
                expected = layout(block)
                arrays = {name: np.load(io.BytesIO(sample[f"{name}.npy"]), allow_pickle=False) for name in expected}
                if sample["__key__"] != block.key or {n: (a.shape, a.dtype) for n, a in arrays.items()} != expected:
                    raise ValueError(block.key)
                yield block, arrays
        except (ValueError, KeyError) as error:
            raise QdistError(f"{path} does not hold the blocks that the manifest lists; {REMEDY}.") from error

    def check(self, split: Split | None = None, *, labels: bool = False) -> None:
        """Refuse a dataset with a missing or changed file, before any work is spent on it."""
        faults = [fault for shard in self.shards(split) if (fault := damage(self.path, shard, labels=labels))]
        if faults:
            more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            raise QdistError(f"{faults[0]}{more}; {REMEDY}.")

    def __str__(self) -> str:
        if self.holds_maps:
            what = {"train": "fiducial pairs", "test": "sets of test maps"}
            counts = [
                f"{self.shots(s).sum():,} {what[s]} of {len(ids):,} states"
                for s, ids in self.manifest.splits.items()
                if ids
            ]
            about = f"{self.path}: {self.manifest.origin} {self.map_space}"
            return "\n  ".join([about, "; ".join(counts), *self.manifest.notes])
        space, conditions = self.space, self.space.geometry.conditions
        splits = [
            f"{split}: {self.shots(split).sum():,} records" + (f" of {len(ids):,} conditions" if conditions else "")
            for split, ids in self.manifest.splits.items()
            if ids
        ]
        lines = [f"{self.path}: {self.manifest.origin}, {space.sites} sites, {space.vocabulary}", "; ".join(splits)]
        if conditions:
            local = sum(bool(condition.sites) for condition in conditions)
            lines.append(f"values in a condition: {len(conditions)}, with {local} tied to a site or an edge")
            if len(conditions) <= 6:
                spans = zip(conditions, self.conditions.min(0), self.conditions.max(0), strict=True)
                lines += [f"  {c.name}: {low:.6g} to {high:.6g} {c.unit}".rstrip() for c, low, high in spans]
        if not space.alphabet:
            lines.append(f"declared: {', '.join(space.symmetries) or 'no symmetry'}")
        return "\n  ".join([*lines, *self.manifest.notes])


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
