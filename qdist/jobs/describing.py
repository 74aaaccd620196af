"""What the user says of imported records: their conditions, geometry and symmetries."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

from qdist.errors import QdistError, unknown
from qdist.formats import files_in
from qdist.formats.base import Records, pooled, with_conditions
from qdist.formats.objects import has_columns, rows_of
from qdist.formats.strings import condition_columns
from qdist.formats.tables import Rows, read_whole_table
from qdist.jobs.conditions import is_table, read_array
from qdist.schema.geometry import Condition, Edge, Geometry, chain_edges, lattice_edges
from qdist.schema.space import RecordSpace
from qdist.settings import check

_PLACED = re.compile(r"(.+?)_(\d+)(?:_(\d+))?")


def conditions_by_file(given: Any) -> Rows | None:
    """The table, if the conditions are given as one with a column `file`."""
    if isinstance(given, str | os.PathLike):
        return read_whole_table(Path(given).expanduser(), ["file"]) if is_table(given) else None
    rows = rows_of(given, "the conditions") if has_columns(given) else None
    return rows if rows and rows.name("file") else None


def files_of(table: Rows, paths: Sequence[Path]) -> list[Path]:
    """The file of each row, found by its name. A folder stands for those of its files that the table names."""
    loose = [path for path in paths if not path.is_dir()]
    files = loose + [file for path in paths if path.is_dir() for file in files_in(path)]
    by_stem: dict[str, list[Path]] = {}
    for file in files:
        by_stem.setdefault(file.name.lower().partition(".")[0], []).append(file)
    found: dict[Path, None] = {}
    for row, cell in enumerate(table["file"]):
        tail = "/" + cell.replace("\\", "/").removeprefix("./").lstrip("/").lower()
        near = by_stem.get(tail.rpartition("/")[2].partition(".")[0], [])
        spellings = [(file, file.absolute().as_posix().lower()) for file in near]
        fitting = [f for f, text in spellings if text.endswith(tail)] or [
            f for f, text in spellings if text.rpartition(".")[0].endswith(tail)
        ]
        if len(fitting) != 1 or fitting[0] in found:
            fault = "is listed twice" if len(fitting) == 1 else f"fits {len(fitting)} of the given files"
            raise QdistError(f"{table.where(row)}: {cell!r:.80} {fault}; each row must name one file of its own.")
        found[fitting[0]] = None
    for file in set(loose) - set(found):
        raise QdistError(f"{file} has no row in the table of conditions; add one, or leave the file out.")
    return list(found)


def joined(parts: Sequence[Records], table: Rows, columns: Sequence[str] | None) -> list[Records]:
    """Each file's records with its row's conditions, after any that the file has itself."""
    names = condition_columns(table, ("file",), columns)
    values = np.array([table.numbers(name) for name in names]).reshape(len(names), len(parts)).T
    for row, part in enumerate(parts):
        if len(part.records) > 1 and not part.conditions.size:
            raise QdistError(f"{table.where(row)}: that file holds {len(part.records)} states; give one a file.")
    return [
        with_conditions(part, np.tile(row, (len(part.records), 1)), names)
        for part, row in zip(parts, values, strict=True)
    ]


def in_order(data: Records, given: Any, columns: Sequence[str] | None) -> Records:
    """Conditions with a row for each state of one source."""
    if has_columns(given):
        table = rows_of(given, "the conditions")
        names = condition_columns(table, (), columns)
        values = np.column_stack([table.numbers(name) for name in names] or [np.zeros((0, 0))])
    else:
        values = read_array(given)
        values = values.reshape((1, -1) if len(data.records) == 1 else (-1, 1)) if values.ndim < 2 else values
        names = [f"x{column}" for column in range(values.shape[1])]
    if values.ndim != 2 or len(values) != len(data.records) or data.conditions.size:
        raise QdistError(
            f"the conditions have shape {values.shape}; give a row for each of the {len(data.records)} states, and "
            "only where they have none of their own."
        )
    return with_conditions(data, values, names)


def chosen_by_name(data: Records, columns: Sequence[str]) -> Records:
    """Only these conditions, in this order. States that then have the same values are one."""
    geometry = data.space.geometry
    known = {name.lower(): place for place, name in enumerate(geometry.condition_names)}
    for name in (name for name in columns if name.lower() not in known):
        raise unknown("condition", name, geometry.condition_names or ["none"])
    places = [known[name.lower()] for name in columns]
    kept = geometry.model_copy(update={"conditions": tuple(geometry.conditions[place] for place in places)})
    return pooled(
        replace(data, space=data.space.model_copy(update={"geometry": kept}), conditions=data.conditions[:, places])
    )


def laid_out(
    space: RecordSpace, layout: str | Sequence[Edge] | None, place: Literal["edges", "sites"] | None
) -> Geometry:
    """With these edges. A condition lies where its name says (J_0_1, h_3), or all lie on each `place` in turn."""
    sites, old = space.sites, space.geometry
    edges = old.edges if layout is None else _edges(layout, sites) if isinstance(layout, str) else tuple(layout)
    if place:
        places: Sequence[tuple[int, ...]] = edges if place == "edges" else [(site,) for site in range(sites)]
        if len(places) != len(old.conditions):
            raise QdistError(
                f"place={place} needs {len(places)} conditions, one for each, and there are {len(old.conditions)}."
            )
        conditions = [
            Condition(name=c.name, kind=place, sites=at) for c, at in zip(old.conditions, places, strict=True)
        ]
    else:
        conditions = [_by_name(condition) for condition in old.conditions]
    return check(Geometry, {"sites": sites, "edges": edges, "conditions": conditions})


def _by_name(condition: Condition) -> Condition:
    if condition.sites or not (match := _PLACED.fullmatch(condition.name)):
        return condition
    return Condition(name=condition.name, kind=match[1], sites=tuple(int(n) for n in match.groups()[1:] if n))


def _edges(layout: str, sites: int) -> tuple[Edge, ...]:
    named = {"chain": chain_edges(sites), "ring": (*chain_edges(sites), *[(sites - 1, 0)] * (sites > 2)), "none": ()}
    if layout.lower() in named:
        return named[layout.lower()]
    if (match := re.fullmatch(r"(\d+)[x×](\d+)", layout.lower())) and int(match[1]) * int(match[2]) == sites:
        return lattice_edges(int(match[1]), int(match[2]))
    raise QdistError(
        f"geometry={layout} does not fit {sites} sites; give chain, ring, none, rows and columns as in 4x5, or edges "
        "as in [[0,1],[1,2]]."
    )
