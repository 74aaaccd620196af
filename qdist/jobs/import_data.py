"""`qdist import`: other people's files become a dataset."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

import numpy as np
from pydantic import Field
from tqdm.auto import tqdm

from qdist.errors import QdistError
from qdist.formats import read_files
from qdist.formats.base import Hints, Records
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.seeds import Stream, stream
from qdist.settings import Overrides, Settings, check, stated
from qdist.shards.manifest import Block, Shard
from qdist.shards.reader import Dataset
from qdist.shards.writer import ShardPlan, plan_shards, write_dataset, write_shard


class ImportSettings(Settings):
    test_fraction: float | None = Field(None, ge=0, le=1)
    split: Literal["last", "interleaved"] = "last"
    """Which conditions are the test split; `interleaved` suits a sorted sweep."""
    seed: int = Field(0, ge=0)
    """Of the split of a single state's shots."""
    alphabet: str | None = None
    """The letters of sequences that are neither nucleotides nor amino acids."""


def import_data(
    paths: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    format: str | None = None,
    test_fraction: float | None = None,
    povm: str | None = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Read files into a dataset at `out`. Conditions keep their order; the last `test_fraction` are for testing."""
    chosen = check(ImportSettings, settings, stated(test_fraction=test_fraction))
    files = [Path(path).expanduser() for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
    name, data = read_files(files, format, Hints(povm, chosen.alphabet))
    data = _with_split(data, chosen)
    shots = np.array([len(records) for records in data.records])
    tests = 0 * shots if data.test_shots is None else data.test_shots
    plans = plan_shards((shots - tests).tolist(), tests.tolist(), data.space.sites, 64)
    recipe = {"format": name, **chosen.model_dump()}
    folder = OutputFolder.checked(out, {"command": "import", **recipe, "data_sha256": _fingerprint(data)})

    def draw(block: Block) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        records = data.records[block.condition][block.start : block.start + block.shots]
        return records, {label: values[block.condition] for label, values in data.labels.items()}

    def write(missing: list[ShardPlan]) -> Iterator[Shard]:
        for plan in tqdm(missing, desc="import", unit="shard", delay=2):
            yield write_shard(folder.path, plan, data.conditions, draw)

    with folder.claimed() as path:
        return write_dataset(
            path,
            plans,
            write,
            space=data.space,
            conditions=data.conditions,
            origin=data.origin,
            recipe=recipe,
            seed=None,
        )


def _with_split(data: Records, settings: ImportSettings) -> Records:
    """A stated fraction overrules the split that the files carry."""
    if settings.test_fraction is None:
        return data
    shots = np.array([len(records) for records in data.records])
    if len(shots) == 1:
        return _split_shots(data, settings.test_fraction, settings.seed)
    tests = _share(settings.test_fraction, len(shots), "conditions")
    chosen = np.arange(len(shots) - tests, len(shots))
    if settings.split == "interleaved":
        chosen = ((np.arange(tests) + 0.5) * len(shots) / max(tests, 1)).astype(int)
    return replace(data, test_shots=shots * np.isin(np.arange(len(shots)), chosen))


def _split_shots(data: Records, fraction: float, seed: int) -> Records:
    """One state's shots, split at random. Copies of a sequence stay together, as do shots of one Pauli setting."""
    records = data.records[0]
    unit = np.arange(len(records))
    if data.space.alphabet:
        _, unit = np.unique(records, axis=0, return_inverse=True)
    elif data.space.povm.name == "pauli6":
        _, unit = np.unique(records // 2, axis=0, return_inverse=True)
    units = unit.max() + 1
    tested = np.isin(unit, stream(seed, Stream.SPLIT).permutation(units)[: _share(fraction, units, "settings")])
    return replace(data, records=[records[np.argsort(tested, kind="stable")]], test_shots=np.array([tested.sum()]))


def _share(fraction: float, total: int, what: str) -> int:
    count = round(fraction * total)
    if 0 < fraction < 1 and not 0 < count < total:
        raise QdistError(f"--test-fraction {fraction} of {total} {what} leaves a split empty; choose another.")
    return count


def _fingerprint(data: Records) -> str:
    digest = hashlib.sha256(f"{data.space.model_dump_json()}{data.origin}{[len(r) for r in data.records]}".encode())
    digest.update(str(None if data.test_shots is None else data.test_shots.tolist()).encode())
    for array in (*data.records, data.conditions, *data.labels.values()):
        digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()
