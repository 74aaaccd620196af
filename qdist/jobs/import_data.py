"""`qdist import`: other people's files, or shots in Python, become a dataset."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import reduce
from operator import add
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator
from tqdm.auto import tqdm

from qdist.errors import QdistError
from qdist.formats import format_named, read_files, recognise, unfolded
from qdist.formats.base import Hints, Records, concatenate, pooled, with_conditions
from qdist.formats.calibration import read_calibration
from qdist.formats.objects import from_object
from qdist.formats.spool import Spool, chunks
from qdist.formats.wigner import holds_maps
from qdist.jobs import describing
from qdist.jobs.import_maps import import_maps
from qdist.jobs.outputs import OutputFolder, PathLike, output_path
from qdist.jobs.splitting import split_conditions, split_shots
from qdist.schema.geometry import Edge
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.schema.symmetries import Symmetry
from qdist.settings import Overrides, Settings, check, stated
from qdist.shards.manifest import Block, Shard
from qdist.shards.reader import Dataset
from qdist.shards.writer import ShardPlan, plan_shards, write_dataset, write_shard
from qdist.storage import is_remote


class ImportSettings(Settings):
    test_fraction: float | None = Field(None, ge=0, le=1)
    split: Literal["last", "interleaved"] = "last"
    """Which conditions are the test split; `interleaved` suits a sorted sweep."""
    seed: int = Field(0, ge=0)
    """Of the split of a single state's shots."""
    alphabet: str | None = None
    """The letters of sequences that are neither nucleotides nor amino acids."""
    columns: tuple[str, ...] | None = None
    """The conditions to keep, by name; by default every numeric column."""
    merge: bool = False
    """Whether files without conditions are shots of one state."""
    one: Literal[-1, 1] | None = None
    """The eigenvalue that a bit 1 stands for; −1 in the formats that define it."""
    geometry: str | tuple[Edge, ...] | None = None
    place: Literal["edges", "sites"] | None = None
    symmetries: tuple[Symmetry, ...] | None = None

    @field_validator("columns", "symmetries", mode="before")
    @classmethod
    def _from_words(cls, given: Any) -> Any:
        return [word.strip() for word in given.split(",")] if isinstance(given, str) else given


def import_data(
    paths: Any,
    *,
    out: PathLike,
    format: str | None = None,
    test_fraction: float | None = None,
    povm: str | None = None,
    conditions: Any = None,
    calibration: Any = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Read shots into a dataset at `out`. Conditions keep their order; the last `test_fraction` are for testing.

    `paths` is a file or several; or else an array of tokens, a PennyLane shadow, Qiskit counts, Mitiq's pair of
    lists, or a pandas table. A table of `conditions` is joined to files by its column `file`.
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    is_files = isinstance(listed, Sequence) and all(isinstance(path, str | os.PathLike) for path in listed)
    files = [Path(path).expanduser() for path in listed] if is_files else []
    if files and (format.lower() == "wigner" if format else holds_maps(files)):
        others = stated(test_fraction=test_fraction, povm=povm, conditions=conditions, calibration=calibration)
        return import_maps(files, out, settings, others)
    chosen = check(ImportSettings, settings, stated(test_fraction=test_fraction))
    beside = () if is_remote(path := output_path(out)) else path.parents  # /tmp may be memory
    spool = Spool(next((folder for folder in beside if folder.exists()), None))
    hints = Hints(povm, chosen.alphabet, None, chosen.columns, chosen.one, spool)
    name, data = (
        _read(files or paths, format, conditions, chosen, hints) if files else _take(paths, format, conditions, hints)
    )
    data = _described(data, chosen, calibration)
    if chosen.test_fraction is not None and len(data.records) > 1:  # it overrules a split that the files carry
        data = split_conditions(data, chosen.test_fraction, chosen.split == "interleaved")
    elif chosen.test_fraction is not None:
        data = split_shots(data, chosen.test_fraction, chosen.seed, spool)
    always = chosen.model_dump(include={"test_fraction", "split", "seed", "alphabet"})
    return _write(data, out, {"format": name, **always, **chosen.model_dump(mode="json", exclude_defaults=True)})


def _read(
    files: list[Path], name: str | None, conditions: Any, chosen: ImportSettings, hints: Hints
) -> tuple[str, Records]:
    table = describing.conditions_by_file(conditions)
    files = files if table else unfolded(files, name)
    if len({file.resolve() for file in files}) < len(files):
        raise QdistError("a file is given twice, which would count its shots twice; list each once.")
    if table:
        own = Path(conditions).expanduser().resolve() if isinstance(conditions, str | os.PathLike) else None
        files = describing.files_of(table, [file for file in files if file.resolve() != own])
        reader = format_named(name := name or recognise(files))
        parts = [reader.read(file, hints) for file in tqdm(files, desc="read", unit="file", delay=2)]
        data = concatenate(describing.joined(parts, table, chosen.columns), files)
        if len(files) > 1 and not data.conditions.size and not chosen.merge:
            raise QdistError(
                "the table of conditions has no column of numbers, so its files would become one state; fill one in, "
                "or set merge=true."
            )
        return name, pooled(data)
    name, data = read_files(files, name, hints)
    if conditions is not None and len(files) > 1:
        raise QdistError("conditions are joined to several files by name; give a table with a column 'file'.")
    if conditions is not None:
        return name, describing.in_order(data, conditions, chosen.columns)
    if len(files) > 1 and len(data.records) == len(files) and not data.conditions.size and not chosen.merge:
        listing = ", ".join(f"{number} {file.name}" for number, file in enumerate(files))
        data = with_conditions(
            data, np.arange(len(files))[:, None], ["file"]
        )  # or a model would take them for one state
        return name, replace(
            data, notes=(*data.notes, f"each file is a state of its own (merge=true joins them): {listing:.300}")
        )
    return name, pooled(data) if chosen.merge or (len(files) > 1 and name in ("counts", "qiskit")) else data


def _take(given: Any, name: str | None, conditions: Any, hints: Hints) -> tuple[str, Records]:
    name, data = from_object(given, name, hints)
    return name, data if conditions is None else describing.in_order(data, conditions, hints.columns)


def _described(data: Records, chosen: ImportSettings, calibration: Any) -> Records:
    if chosen.columns is not None:
        data = describing.chosen_by_name(data, chosen.columns)
    changes = stated(symmetries=chosen.symmetries)
    if chosen.geometry is not None or chosen.place:
        changes["geometry"] = describing.laid_out(data.space, chosen.geometry, chosen.place)
    if calibration is not None:
        if data.space.readout:
            raise QdistError("these records carry a readout calibration already; leave --calibration out.")
        changes["readout"] = read_calibration(calibration, data.space.sites, chosen.one == 1)
    data = replace(data, space=check(RecordSpace, dict(data.space) | changes))
    if data.origin == "measured" or chosen.symmetries:
        _check_symmetries(data)
    return data


def _check_symmetries(data: Records) -> None:
    if not data.space.symmetries:
        return
    from qdist.shadows.symmetry_check import check_symmetries, symmetry_estimator  # it brings Numba

    if estimator := symmetry_estimator(data.space):
        tallies = (reduce(add, map(estimator.tally, chunks(shots))) for shots in data.records)
        check_symmetries(estimator, enumerate(tallies))


def _write(data: Records, out: PathLike, recipe: dict[str, Any]) -> Dataset:
    shots = np.array([len(records) for records in data.records])
    tests = 0 * shots if data.test_shots is None else data.test_shots
    plans = plan_shards((shots - tests).tolist(), tests.tolist(), data.space.sites, 64)
    fingerprint, notes = _survey(data)
    folder = OutputFolder.checked(out, {"command": "import", **recipe, "data_sha256": fingerprint})

    def draw(block: Block) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        records = data.records[block.condition][block.start : block.start + block.shots]
        return records, {label: values[block.condition] for label, values in data.labels.items()}

    def write(missing: list[ShardPlan]) -> Iterator[Shard]:
        for plan in tqdm(missing, desc="import", unit="shard", delay=2):
            yield write_shard(folder.path, plan, data.conditions, draw)

    with folder.claimed() as path:
        about: dict[str, Any] = {"space": data.space, "conditions": data.conditions, "origin": data.origin}
        return write_dataset(path, plans, write, **about, recipe=recipe, seed=None, notes=notes)


def _survey(data: Records) -> tuple[str, list[str]]:
    """The records' fingerprint, and what to tell of them."""
    space, shots, missing = data.space, [len(records) for records in data.records], 0
    digest = hashlib.sha256(f"{space.model_dump_json()}{data.origin}{shots}".encode())
    digest.update(str(None if data.test_shots is None else data.test_shots.tolist()).encode())
    for records in (records for state in data.records for records in chunks(state)):
        digest.update(np.ascontiguousarray(records).data)
        missing += int(np.count_nonzero(records == MISSING))
    for array in (data.conditions, *data.labels.values()):
        digest.update(np.ascontiguousarray(array).data)
    notes = list(dict.fromkeys(data.notes))
    if min(shots) < max(shots):
        notes.append(f"{min(shots):,} to {max(shots):,} shots a condition")
    if missing:
        notes.append(f"{missing:,} tokens ({missing / sum(shots) / space.sites:.2%}) are missing")
    if space.readout:
        low, high = space.readout.flips.min(), space.readout.flips.max()
        notes.append(f"readout errors of {low:.2%} to {high:.2%} are undone by estimate and predict")
    return digest.hexdigest(), notes
