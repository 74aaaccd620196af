"""manifest.json: what a dataset holds, and how to tell that it is whole."""

import hashlib
import json
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, ValidationError

from qdist.errors import QdistError
from qdist.schema.maps import MapSpace
from qdist.schema.space import RecordSpace
from qdist.settings import Settings

FORMAT_VERSION = 2
"""Version 1 is the same without jobs, units of conditions, local bases, and the newer kinds of readout."""
MANIFEST = "manifest.json"
CONDITIONS = "conditions.npy"

Split = Literal["train", "test"]
Origin = Literal["measured", "simulated", "model"]
LABELS = ("energy", "correlation", "renyi2", "density")
"""Exact values by condition: (N,), (N, L, L), (N, L, L), and two-site density matrices (N, L, L, 4, 4)."""


class Block(Settings):
    """One WebDataset sample: `shots` shots of one condition, from its shot number `start` on.

    For maps a condition is an initial state, and a shot is one time, at all loss rates.
    """

    condition: int = Field(ge=0)
    start: int = Field(ge=0)
    shots: int = Field(ge=1)

    @property
    def key(self) -> str:
        return f"{self.condition:08d}-{self.start:012d}"


class Shard(Settings):
    # The pattern keeps a manifest from naming a URL, a command or a file outside its folder.
    name: Annotated[str, Field(pattern=r"^(train|test)-\d{6,}\.tar$")]
    split: Split
    shots: int
    sha256: str
    labels_sha256: str | None = None
    blocks: tuple[Block, ...]


class Manifest(Settings):
    format_version: int = FORMAT_VERSION
    kind: Literal["records", "maps"] = "records"
    origin: Origin
    recipe: dict[str, Any]
    """The resolved recipe of a simulation, or what the records were imported or drawn from."""
    seed: int | None
    space: RecordSpace | MapSpace
    conditions_sha256: str
    splits: dict[Split, tuple[int, ...]]
    """The conditions that have shots in each split."""
    shards: tuple[Shard, ...]
    notes: tuple[str, ...] = ()
    """What its maker should know of it."""
    jobs: dict[int, tuple[int, ...]] = Field({}, exclude_if=lambda jobs: not jobs)
    """For each condition that was measured in several jobs, the number of each job's first shot."""


def labels_path(folder: Path, shard_name: str) -> Path:
    """Labels lie outside the tars, where the training reader never looks."""
    return folder / "labels" / shard_name.replace(".tar", ".npz")


def file_sha256(path: Path) -> str:
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_versioned[S: Settings](path: Path, kind: type[S], version: int) -> S:
    """Read a JSON file that carries a `format_version`."""
    try:
        content = json.loads(path.read_bytes())
        if content["format_version"] > version:
            raise QdistError(
                f"{path} has format version {content['format_version']}, and this qdist reads up to {version}; "
                "upgrade qdist."
            )
        return kind.model_validate(content)
    except (ValidationError, ValueError, KeyError, TypeError) as error:
        raise QdistError(f"{path} is damaged; restore it from a copy, or make it again elsewhere.") from error
