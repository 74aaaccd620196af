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
from qdist.formats.base import BitOrder, Format, Hints, Records
from qdist.formats.calibration import read_calibration
from qdist.formats.conditions import as_given, source_of, table_in
from qdist.formats.file_table import files_of
from qdist.formats.histograms import thinned
from qdist.formats.objects import from_object
from qdist.formats.rows import Rows
from qdist.formats.spool import Spool, chunks
from qdist.formats.states import only_conditions, pooled, settled, with_columns, with_conditions
from qdist.formats.toolkits import is_bare
from qdist.formats.wigner import holds_maps
from qdist.jobs.import_maps import import_maps
from qdist.jobs.outputs import OutputFolder, PathLike, output_path
from qdist.jobs.splitting import split_conditions, split_shots
from qdist.schema.conditions import ConditionTable
from qdist.schema.geometry import Edge
from qdist.schema.layout import Place, laid_out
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
    """The conditions to keep, by name; by default every column that the data show to be one."""
    count: str | None = None
    """The column that counts the shots, or `none` if each row is one."""
    bit_order: BitOrder | None = None
    merge: bool = False
    """Whether files without conditions are shots of one state."""
    one: Literal[-1, 1] | None = None
    """The eigenvalue that a bit 1 stands for; −1 in the formats that define it."""
    geometry: str | tuple[Edge, ...] | None = None
    place: Place | None = None
    symmetries: tuple[Symmetry, ...] | None = None

    @field_validator("columns", "symmetries", mode="before")
    @classmethod
    def _from_words(cls, given: Any) -> Any:
        if not isinstance(given, str):
            return given
        return [] if given.lower() == "none" else [word.strip() for word in given.split(",")]


def import_data(
    paths: Any,
    *,
    out: PathLike,
    format: str | None = None,
    test_fraction: float | None = None,
    povm: str | None = None,
    conditions: Any = None,
    calibration: Any = None,
    bit_order: BitOrder | None = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Read shots into a dataset at `out`. Conditions keep their order; the last `test_fraction` are for testing.

    `paths` is a file or several; or else an array of tokens, a PennyLane shadow, Qiskit counts, Mitiq's pair of
    lists, or a pandas table. A table of `conditions` is joined to files by its column `file`. A bare dictionary
    of counts needs its `bit_order`: "qiskit" for qubit 0 on the right, or "left".
    """
    listed = [paths] if isinstance(paths, str | os.PathLike) else paths
    is_files = isinstance(listed, Sequence) and all(isinstance(path, str | os.PathLike) for path in listed)
    files = [Path(path).expanduser() for path in listed] if is_files else []
    if files and (format.lower() == "wigner" if format else holds_maps(files)):
        others = stated(test_fraction=test_fraction, povm=povm, conditions=conditions, calibration=calibration)
        return import_maps(files, out, settings, others | stated(bit_order=bit_order))
    chosen = check(ImportSettings, settings, stated(test_fraction=test_fraction, bit_order=bit_order))
    beside = () if is_remote(path := output_path(out)) else path.parents  # /tmp may be memory
    spool = Spool(next((folder for folder in beside if folder.exists()), None))
    hints = Hints(
        povm,
        chosen.alphabet,
        None,
        chosen.columns,
        chosen.one,
        spool,
        chosen.count,
        chosen.bit_order,
        conditions is not None,
    )
    if files:
        name, data = _read(files, format, conditions, chosen, hints)
    else:
        name, data = from_object(paths, format, hints)
        data = _in_order(data, conditions, chosen)
    _require_own_order(chosen.bit_order, name, says_none=is_bare(paths) or is_bare(calibration))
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
    table = (
        None
        if conditions is None
        else as_given(conditions, ["file"], or_else_any=len(files) == 1 and files[0].is_file())
    )
    if isinstance(table, Rows) and table.name("file"):
        own = Path(conditions).expanduser().resolve() if isinstance(conditions, str | os.PathLike) else None
        _require_distinct(files)
        return _with_table(
            files_of(table, [file for file in files if file.resolve() != own]), name, table, chosen, hints
        )
    _require_distinct(files := unfolded(files, name))
    if conditions is not None and len(files) > 1:
        raise QdistError("conditions are joined to several files by name; give a table with a column 'file'.")
    name, data = read_files(files, name, hints)
    if len(files) == 1:
        return name, _in_order(data, conditions, chosen)
    data = settled(data, chosen.columns, by_file=not chosen.merge)
    is_one_each = data.pools or len(data.records) == len(files)
    if is_one_each and data.files is not None and not data.conditions.size and not chosen.merge:
        # Otherwise a model would take the files for one state.
        listing = ", ".join(f"{number} {file.name}" for number, file in enumerate(files))
        note = f"each file is a state of its own (merge=true joins them): {listing:.300}"
        data = with_conditions(data, ConditionTable.of(data.files[:, None], "the files", ["file"]))
        return name, replace(pooled(data), notes=(*data.notes, note))
    return name, _pooled_as_chosen(data, chosen)


def _require_distinct(files: list[Path]) -> None:
    if len({file.resolve() for file in files}) < len(files):
        raise QdistError("a file is given twice, which would count its shots twice; list each once.")


def _with_table(
    files: list[Path], name: str | None, table: Rows, chosen: ImportSettings, hints: Hints
) -> tuple[str, Records]:
    """Each file's records with its row's conditions, after any that the file has itself."""
    name = name or recognise(files)
    data = Format.read_all(format_named(name), files, hints)  # a file each, also where a format would join them
    assert data.files is not None
    if not data.pools and not data.conditions.size and len(data.records) > len(files):
        row = int((states := np.bincount(data.files)).argmax())
        raise QdistError(f"{table.where(row)}: that file holds {states[row]} states; give one a file.")
    columns = table.only(column for column in table.columns if column != table.name("file"))
    data = replace(with_columns(data, columns.take(data.files.tolist())), pools=True)
    data = settled(data, chosen.columns, stated=columns.columns)
    if len(files) > 1 and not data.conditions.size and not chosen.merge and chosen.columns is None:
        raise QdistError(
            "the table of conditions has no column of numbers, so its files would become one state; fill one in, "
            "or set merge=true."
        )
    return name, _pooled_as_chosen(data, chosen)


def _in_order(data: Records, conditions: Any, chosen: ImportSettings) -> Records:
    """The states of one source, and any conditions that have a row for each."""
    data = settled(data, chosen.columns)
    if conditions is None:
        return _pooled_as_chosen(data, chosen)
    data, source = replace(pooled(data) if data.pools else data, pools=False), source_of(conditions)
    found = as_given(conditions)
    table = found if isinstance(found, Rows) else table_in(found, source, flat_is_row=len(data.records) == 1)
    rows = len(table) if isinstance(table, Rows) else len(table.values)
    if rows != len(data.records) or data.conditions.size:
        raise QdistError(
            f"{source} has {rows} rows; give one for each of the {len(data.records)} states, and only where they have "
            "no conditions of their own."
        )
    if isinstance(table, Rows):
        data = settled(with_columns(data, table), chosen.columns, stated=table.columns)
    else:
        data = with_conditions(data, table)
    return _pooled_as_chosen(data, chosen)


def _pooled_as_chosen(data: Records, chosen: ImportSettings) -> Records:
    if chosen.columns is not None:
        return pooled(only_conditions(data, chosen.columns))
    return pooled(data) if data.pools or chosen.merge else data


def _require_own_order(order: BitOrder | None, format: str, *, says_none: bool) -> None:
    own = "qiskit" if format.lower() == "qiskit" else "left"
    if order not in (None, own) and not says_none:
        raise QdistError(
            f"bit_order={order} is for a bare dictionary of counts; the format {format} has qubit 0 on the "
            f"{'right' if own == 'qiskit' else 'left'}. Leave it out, or give a dictionary such as {{'XZ': counts}}."
        )


def _described(data: Records, chosen: ImportSettings, calibration: Any) -> Records:
    changes = stated(symmetries=chosen.symmetries)
    if chosen.geometry is not None or chosen.place or not data.is_laid_out:
        changes["geometry"] = laid_out(data.space.geometry, chosen.geometry, chosen.place)
    if calibration is not None:
        if data.space.readout:
            raise QdistError("these records carry a readout calibration already; leave --calibration out.")
        changes["readout"] = read_calibration(calibration, data.space.sites, chosen.one == 1, chosen.bit_order)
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
    jobs = thinned([data.jobs_of(state) for state in range(len(shots))])
    folder = OutputFolder.checked(out, {"command": "import", **recipe, "data_sha256": fingerprint})

    def draw(block: Block) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        records = data.records[block.condition][block.start : block.start + block.shots]
        return records, {label: values[block.condition] for label, values in data.labels.items()}

    def write(missing: list[ShardPlan]) -> Iterator[Shard]:
        for plan in tqdm(missing, desc="import", unit="shard", delay=2):
            yield write_shard(folder.path, plan, data.conditions, draw)

    with folder.claimed() as path:
        about: dict[str, Any] = {"space": data.space, "conditions": data.conditions, "origin": data.origin}
        return write_dataset(path, plans, write, **about, recipe=recipe, seed=None, notes=notes, jobs=jobs)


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
    if data.unread:
        notes.append(f"not read as conditions (columns= chooses them): {', '.join(data.unread):.200}")
    if min(shots) < max(shots):
        notes.append(f"{min(shots):,} to {max(shots):,} shots a condition")
    if missing:
        notes.append(f"{missing:,} tokens ({missing / sum(shots) / space.sites:.2%}) are missing")
    if space.readout:
        notes.append(str(space.readout))
    return digest.hexdigest(), notes
