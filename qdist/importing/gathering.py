"""Reading the sources, and joining them to their conditions."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.formats import format_named, read_files, recognise, unfolded
from qdist.formats.base import Format, Hints, Records
from qdist.formats.conditions import as_given, source_of, table_in
from qdist.formats.file_table import files_of, own_table
from qdist.formats.objects import from_object
from qdist.formats.rows import Rows
from qdist.formats.states import by_program, only_conditions, pooled, settled, with_columns, with_conditions
from qdist.importing.settings import ImportSettings
from qdist.schema.conditions import ConditionTable


def gather(
    given: Any, files: list[Path], name: str | None, conditions: Any, chosen: ImportSettings, hints: Hints
) -> tuple[str, Records]:
    """The format and the states of these `files` or, if there are none, of the Python object that was `given`."""
    if len(files) == 1 and conditions is None and (own := own_table(files[0])):
        name, data = _read(files, name, own, chosen, replace(hints, has_table=True))
        return name, replace(data, notes=(f"read the files that {own.name} lists, with its conditions", *data.notes))
    if files:
        return _read(files, name, conditions, chosen, hints)
    name, data = from_object(given, name, hints)
    return name, _in_order(data, conditions, chosen)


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
        share_a_name = len({file.name for file in files}) < len(files)  # as Braket's results.json do
        names = [f"{file.parent.name}/{file.name}" if share_a_name else file.name for file in files]
        listing = ", ".join(f"{number} {own}" for number, own in enumerate(names))
        note = f"each file is a state of its own (merge=true joins them): {listing:.300}"
        data = with_conditions(data, ConditionTable.of(data.files[:, None], "the files", ["file"]))
        return name, pooled(by_program(replace(data, notes=(*data.notes, note))))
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
    parts, source = data, source_of(conditions)
    if data.pools:
        data = replace(pooled(by_program(data)), space=data.space, notes=data.notes, pools=False, programs=None)
        data = replace(data, conditions=data.conditions[:, : parts.conditions.shape[1]])
    found = as_given(conditions)
    is_one = len(data.records) == 1 and not (parts.programs and len(parts.records) > 1)
    table = found if isinstance(found, Rows) else table_in(found, source, flat_is_row=is_one)
    rows = len(table) if isinstance(table, Rows) else len(table.values)
    if parts.programs and rows == len(parts.records):  # a row for each task or circuit
        data = replace(parts, programs=None)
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
    if chosen.merge:
        return pooled(data)
    return pooled(by_program(data)) if data.pools else data
