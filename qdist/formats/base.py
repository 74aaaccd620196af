"""What a file format gives and takes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

import numpy as np

from qdist.errors import QdistError
from qdist.schema.space import RecordSpace
from qdist.shards.manifest import Origin


@dataclass(frozen=True)
class Records:
    """A whole dataset in memory, on its way in or out."""

    space: RecordSpace
    records: list[np.ndarray]
    """For each of N conditions, its shots (M, L)."""
    conditions: np.ndarray
    """(N, p)"""
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    origin: Origin = "measured"
    test_shots: np.ndarray | None = None
    """(N,): how many of each condition's shots, the last ones, are in the test split."""
    names: list[str] | None = None
    """Of the records, where the file names them."""


@dataclass(frozen=True)
class Hints:
    """What is known of a file from outside it."""

    povm: str | None = None
    letters: str | None = None
    space: RecordSpace | None = None
    """That of the run which is to score the records."""


class Format(ABC):
    """Subclass it, and name the class as `--format module:Class`."""

    endings: ClassVar[tuple[str, ...]] = ()

    def recognises(self, path: Path) -> bool:
        return path.name.lower().removesuffix(".gz").endswith(self.endings)

    @abstractmethod
    def read(self, path: Path, hints: Hints) -> Records: ...

    def read_all(self, paths: Sequence[Path], hints: Hints) -> Records:
        return concatenate([self.read(path, hints) for path in paths], paths)

    def write(self, path: Path, records: Records) -> None:
        raise QdistError("this format can be imported but not exported; use --format npz.")


def concatenate(parts: Sequence[Records], paths: Sequence[Path]) -> Records:
    """The conditions of several files, one after another."""
    first = parts[0]
    for part, path in zip(parts, paths, strict=True):
        if part.space != first.space:
            raise QdistError(f"{path} and {paths[0]} differ in sites, POVM or conditions; import them apart.")
    shared = [name for name in first.labels if all(name in part.labels for part in parts)]
    splits = [np.zeros(len(p.records), int) if p.test_shots is None else p.test_shots for p in parts]
    return Records(
        first.space,
        [records for part in parts for records in part.records],
        np.concatenate([part.conditions for part in parts]),
        {name: np.concatenate([part.labels[name] for part in parts]) for name in shared},
        "model" if any(part.origin == "model" for part in parts) else first.origin,
        np.concatenate(splits),
    )
