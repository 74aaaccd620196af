"""From the shots of one or many files, and the columns beside them, to states with conditions."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np

from qdist.errors import QdistError, unknown
from qdist.formats.base import Records
from qdist.formats.job_columns import JobColumns
from qdist.formats.quantities import quantity
from qdist.formats.rows import Rows, codes_of
from qdist.formats.spool import Joined
from qdist.schema.conditions import ConditionTable, Names

_NO_COLUMNS = Rows({}, str)


def with_conditions(data: Records, table: ConditionTable) -> Records:
    """More conditions, after those that it has."""
    geometry = data.space.geometry
    _require_new(table.names, geometry.condition_names)
    table.require_finite()
    return replace(
        data.with_geometry(geometry.model_copy(update={"conditions": geometry.conditions + table.columns})),
        conditions=np.hstack([data.conditions, table.values]),
        is_laid_out=data.is_laid_out and not table.columns,
    )


def with_columns(data: Records, table: Rows) -> Records:
    """More columns to be judged, from a table with a row for each state."""
    own = data.columns or _NO_COLUMNS
    _require_new(table.columns, [name for name in own.columns if np.isfinite(own.numbers(name)).all()])
    kept = {name: cells for name, cells in own.columns.items() if name not in table.columns}

    def where(row: int) -> str:
        return f"{own.where(row)}, with {table.where(row)}" if kept else table.where(row)

    return replace(data, columns=Rows(kept | table.columns, where, own.nested))


def _require_new(names: Collection[str], known: Collection[str]) -> None:
    if twice := sorted(set(names) & set(known)):
        raise QdistError(f"the condition {twice[0]!r} is both in a file and in the table; leave it out of one.")


def settled(
    data: Records, chosen: Sequence[str] | None, *, stated: Collection[str] = (), by_file: bool = False
) -> Records:
    """With those of its columns that are conditions: the `chosen`, or else as the data show.

    The `stated` columns came from a table of conditions. With `by_file`, files are apart unless conditions join them.
    """
    rows = data.columns or _NO_COLUMNS
    if chosen is not None:
        present = list(rows.columns)
        names = [present[place] for place in Names(present).places_of(chosen) if place is not None]
    else:
        names = _swept(rows, stated) if data.has_parameters else []
        if (unsure := rows.only(stated) if data.has_parameters else rows).columns:
            # Parts that are not pooled afterwards are states already, whatever the columns say.
            fixed = np.zeros(len(data.records)) if data.pools else np.arange(len(data.records))
            apart, files = codes_of(fixed, *data.conditions.T, *map(rows.codes, names)), data.files if by_file else None
            names += JobColumns(unsure, data.records, data.space.has_bits, apart, stated, files).conditions()
    unread = [*data.unread, *(name for name in rows.columns if name not in names and any(rows[name]))]
    table = rows.only(names).conditions("the conditions", len(data.records))
    return replace(with_conditions(data, table), columns=None, unread=tuple(dict.fromkeys(unread)))


def _swept(rows: Rows, stated: Collection[str]) -> list[str]:
    """The parameters that have several values. The `stated` columns are none."""
    own = [name for name in rows.columns if name not in stated]
    return [name for name in own if len({quantity(cell) for cell in set(rows[name]) - {""}}) > 1]


def by_program(data: Records) -> Records:
    """With a condition that numbers the programs, if some that may differ have equal conditions."""
    known: dict[tuple[float, ...], dict[str, int]] = {}
    numbers = []
    for row, program in zip(data.conditions.tolist(), data.programs or (), strict=False):
        others = known.setdefault(tuple(row), {})
        numbers.append(others.setdefault(program, len(others)))
    if not any(numbers):
        return data
    note = "no condition tells some tasks or circuits apart, so `program` numbers them (merge=true joins them)"
    numbered = with_conditions(data, ConditionTable.of(np.array(numbers)[:, None], "the programs", ["program"]))
    return replace(numbered, notes=(*data.notes, note), is_laid_out=data.is_laid_out)


def only_conditions(data: Records, names: Sequence[str]) -> Records:
    """Only these, in this order."""
    geometry, places = data.space.geometry, []
    for name, place in zip(names, Names(geometry.condition_names).places_of(names), strict=True):
        if place is None or place in places:
            known = [*geometry.condition_names, *data.unread] or ["none"]
            raise unknown("condition", name, known) if place is None else QdistError(f"columns= has {name!r} twice.")
        places.append(place)
    kept = geometry.model_copy(update={"conditions": tuple(geometry.conditions[place] for place in places)})
    return replace(data.with_geometry(kept), conditions=data.conditions[:, places])


def pooled(data: Records) -> Records:
    """With the shots of equal conditions as one state's. Each part remains a job of its own."""
    members: dict[tuple[float, ...], list[int]] = {}
    for part, row in enumerate(data.conditions.tolist()):
        members.setdefault(tuple(row), []).append(part)
    if len(members) == len(data.records):
        return data
    shots, jobs = [], []
    for parts in members.values():
        shots.append(Joined([data.records[part] for part in parts]))
        offsets = accumulate((len(data.records[part]) for part in parts), initial=0)
        jobs.append(np.concatenate([offset + data.jobs_of(part) for part, offset in zip(parts, offsets, strict=False)]))
    conditions = np.array(list(members))
    of_parts: dict[str, Any] = {"labels": {}, "test_shots": None, "files": None, "programs": None}
    return replace(data, records=shots, conditions=conditions, jobs=jobs, **of_parts)
