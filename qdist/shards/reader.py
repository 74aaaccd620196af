"""Reading a dataset's shots. Every shard is checked against the manifest as it is read."""

import hashlib
import io
import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays
from qdist.schema.space import RecordSpace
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
        path = Path(source).expanduser().absolute()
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
        return self.manifest.space

    @property
    def sha256(self) -> str:
        """A fingerprint of the shots, their conditions and their meaning; labels do not count."""
        parts = [self.space.model_dump_json(), *(f"{s.name} {s.sha256}" for s in self.manifest.shards)]
        return hashlib.sha256("\n".join(parts).encode()).hexdigest()

    def shards(self, split: Split | None = None) -> list[Shard]:
        return [shard for shard in self.manifest.shards if split in (None, shard.split)]

    def shots(self, split: Split | None = None) -> np.ndarray:
        """How many shots each condition has (N,)."""
        counts = np.zeros(len(self.conditions), np.int64)
        for shard in self.shards(split):
            for block in shard.blocks:
                counts[block.condition] += block.shots
        return counts

    def blocks(self, split: Split | None = None) -> Iterator[tuple[Block, np.ndarray]]:
        """Each block with its records (M, L), one shard in memory at a time."""
        for shard in self.shards(split):
            yield from self.read(shard)

    def read(self, shard: Shard) -> Iterator[tuple[Block, np.ndarray]]:
        from webdataset.tariterators import group_by_keys, tar_file_expander  # slow to import: it brings torch

        path = self.path / shard.name
        content = path.read_bytes() if path.is_file() else b""
        if hashlib.sha256(content).hexdigest() != shard.sha256:
            raise QdistError(f"{_fault(path, shard.sha256)}; {REMEDY}.")
        # Given bytes and no decoder, the library opens no URL and unpickles nothing.
        samples = group_by_keys(tar_file_expander([{"url": shard.name, "stream": io.BytesIO(content)}]))
        try:
            for block, sample in zip(shard.blocks, samples, strict=True):
                records = np.load(io.BytesIO(sample["records.npy"]), allow_pickle=False)
                expected = (block.key, (block.shots, self.space.sites), np.uint8)
                if (sample["__key__"], records.shape, records.dtype) != expected:
                    raise ValueError(block.key)
                yield block, records
        except (ValueError, KeyError) as error:
            raise QdistError(f"{path} does not hold the blocks that the manifest lists; {REMEDY}.") from error

    def check(self, split: Split | None = None, *, labels: bool = False) -> None:
        """Refuse a dataset with a missing or changed file, before any work is spent on it."""
        faults = [fault for shard in self.shards(split) if (fault := damage(self.path, shard, labels=labels))]
        if faults:
            more = f" (and {len(faults) - 1} more)" if len(faults) > 1 else ""
            raise QdistError(f"{faults[0]}{more}; {REMEDY}.")

    def __str__(self) -> str:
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
        if not space.alphabet:
            lines.append(f"declared: {', '.join(space.symmetries) or 'no symmetry'}")
        return "\n  ".join(lines)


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
