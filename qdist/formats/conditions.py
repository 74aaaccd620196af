"""Conditions that the user brings: an array, a table, or a sweep."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from qdist.errors import QdistError, unknown
from qdist.files import read_arrays
from qdist.formats.quantities import quantity
from qdist.formats.rows import Rows, has_columns
from qdist.formats.tables import has_header, read_whole_table
from qdist.schema.conditions import ConditionTable, Names
from qdist.schema.geometry import Condition, Geometry
from qdist.storage import locate

Conditions = str | os.PathLike[str] | ArrayLike | Mapping[str, ArrayLike]
"""An array (N, p), or a NumPy file of one; or columns by name: a text table, a mapping or a pandas table."""
MAX_SWEEP = 10_000


def as_given(
    given: Conditions, needed: Sequence[str] = (), *, or_else_any: bool = False
) -> Rows | Mapping[str, np.ndarray]:
    """A table's cells, or else the arrays `conditions` and perhaps `condition_names`.

    A text table's header is the line with the `needed` names or, if there is none and `or_else_any`, its first.
    """
    source = source_of(given)
    given = _by_column(given, needed)
    if has_columns(given):
        return Rows.of(given, source)
    if not isinstance(given, str | os.PathLike):
        try:
            arrays = {"conditions": np.asarray(given)}
        except ValueError:
            raise QdistError("the rows of conditions differ in length; give an array (N, p).") from None
    elif (path := Path(given).expanduser()).suffix.lower() not in (".npy", ".npz"):
        return read_whole_table(path, needed if not or_else_any or has_header(path, needed) else ())
    else:
        path = locate(given) if "://" in str(given) else path  # a dataset's own conditions.npy may lie in a bucket
        names = read_arrays(path, names_only=True)
        wanted = {name for name in names if name.lower() in ("", "conditions", "condition_names")}
        if not wanted:  # np.savez(path, h=…, J=…)
            return Rows.of(read_arrays(path), source)
        arrays = {name.lower() or "conditions": array for name, array in read_arrays(path, wanted).items()}
    if "conditions" not in arrays:
        raise QdistError(f"{source} has no array 'conditions'; save them under that name, or as an .npy file.")
    if fields := arrays["conditions"].dtype.names:
        return Rows.of({name: arrays["conditions"][name] for name in fields}, source)
    return arrays


def _by_column(given: Any, needed: Sequence[str]) -> Any:
    """What carries names must not lose them: a row or a column of a pandas table, or a list of mappings."""
    if hasattr(given, "to_frame"):
        labels = [label for label in given.index if isinstance(label, str)]
        if isinstance(given.name, str) and not set(needed) & set(labels):
            return given.to_frame()
        return given.to_dict() if labels else given
    if isinstance(given, list | tuple) and given and all(isinstance(row, Mapping) for row in given):
        from pandas import DataFrame

        return DataFrame(given)
    return given


def source_of(given: Conditions) -> str:
    return os.fspath(given) if isinstance(given, str | os.PathLike) else "the table of conditions"


def table_in(arrays: Mapping[str, Any], source: str, *, flat_is_row: bool) -> ConditionTable:
    """From the array `conditions` and, if it is there, `condition_names`."""
    values = arrays["conditions"]
    names = np.ravel(arrays["condition_names"]).astype(str).tolist() if "condition_names" in arrays else None
    if values.ndim < 2:
        is_row = flat_is_row if names is None else len(names) != 1
        values = values.reshape((1, -1) if is_row else (-1, 1))
    return ConditionTable.of(values, source, names)


def read_conditions(given: Conditions | None, geometry: Geometry) -> np.ndarray:
    """(N, p), in the order of the geometry's conditions."""
    if given is not None:
        return _table(given, geometry.conditions).values_for(geometry.conditions)
    if count := len(geometry.conditions):
        raise QdistError(f"this run needs --conditions: an .npy file of shape (N, {count}), or a table of them.")
    return np.zeros((1, 0))


def _table(given: Conditions, wanted: Sequence[Condition]) -> ConditionTable:
    """Of a text table, only the wanted columns are read."""
    names, source = [condition.name for condition in wanted], source_of(given)
    found = as_given(given, names)
    if not isinstance(found, Rows):
        return table_in(found, source, flat_is_row=len(names) != 1)
    if not names:
        raise QdistError("this is of one state, and takes no conditions; leave them out.")
    if not len(found):
        raise QdistError(f"{source} has no rows; give one for each state.")
    present, chosen = list(found.columns), []
    for name, place in zip(names, Names(present).places_of(names), strict=True):
        if place is None:
            raise QdistError(f"{source} lacks the condition {name!r}, and has {', '.join(present):.200}; add it.")
        chosen.append(present[place])
    return found.only(chosen).conditions(source)


def whole_table(given: Conditions, states: int) -> ConditionTable:
    """Every column as a condition."""
    found, source = as_given(given), source_of(given)
    table = found.conditions(source) if isinstance(found, Rows) else table_in(found, source, flat_is_row=states == 1)
    if len(table.values) != states:
        raise QdistError(f"{source} has {len(table.values)} rows; give one for each of the {states} states.")
    table.require_finite()
    return table


def read_array(given: Conditions) -> np.ndarray:
    """For what has no names, such as a cavity's amplitudes."""
    if isinstance(found := as_given(given), Rows):
        raise QdistError(f"{source_of(given)} is a table; give these conditions as an array, or an .npy file.")
    return found["conditions"]


def swept(sweep: str, given: Conditions | None, geometry: Geometry) -> np.ndarray:
    """The rows of 'NAME=LOW:HIGH:POINTS'. NAME may be a whole kind.

    The one row that is `given` holds the other conditions.
    """
    name, _, span = sweep.rpartition("=")
    words = span.split(":")
    numbers = [quantity(word.strip())[0] for word in words]
    if len(numbers) != 3 or not np.isfinite(numbers).all() or not 2 <= numbers[2] <= MAX_SWEEP or numbers[2] % 1:
        raise QdistError(f"cannot read --sweep {sweep}; write it as field=0:2:41, with 2 to {MAX_SWEEP:,} points.")
    conditions = geometry.conditions
    moved = _moved_by(name, conditions)
    first = conditions[moved.argmax()]
    ends = Rows({first.name: [word.strip() for word in words[:2]]}, lambda _: "--sweep").conditions("--sweep")
    low, high = ends.values_for([first])[:, 0]
    rows = np.tile(np.linspace(low, high, int(numbers[2]))[:, None], len(conditions))
    others = [condition for condition, is_moved in zip(conditions, moved, strict=True) if not is_moved]
    if others:
        if given is None:
            listed = ", ".join(condition.name for condition in others)
            raise QdistError(f"--sweep needs values for {listed:.200}; give one row as --conditions.")
        found = as_given(given, [condition.name for condition in others])
        is_named = isinstance(found, Rows) or "condition_names" in found
        fixed = _table(given, others).values_for(others) if is_named else read_conditions(given, geometry)[:, ~moved]
        if len(fixed) != 1:
            raise QdistError(f"--sweep takes one row of --conditions for the others, not {len(fixed)}.")
        rows[:, ~moved] = fixed
    return rows


def _moved_by(name: str, conditions: Sequence[Condition]) -> np.ndarray:
    """Which conditions have that name or kind; in another letter case only if none has it as written."""
    known = list(dict.fromkeys(word for condition in conditions for word in (condition.name, condition.kind)))
    if (place := Names(known).place(name)) is None:
        raise unknown("condition", name, {condition.kind for condition in conditions} or ["none"])
    return np.array([known[place] in (condition.name, condition.kind) for condition in conditions])
