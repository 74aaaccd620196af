"""Conditions that the user brings."""

import os
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from qdist.errors import QdistError, unknown
from qdist.files import read_arrays
from qdist.formats.objects import has_columns, rows_of
from qdist.formats.tables import Rows, read_whole_table
from qdist.jobs.outputs import PathLike
from qdist.schema.space import RecordSpace

Conditions = PathLike | ArrayLike | Mapping[str, ArrayLike]
"""An array (N, p), or a NumPy file of one; or columns by name: a text table, a mapping or a pandas table."""
MAX_SWEEP = 10_000


def is_table(path: PathLike) -> bool:
    return Path(path).suffix.lower() not in (".npy", ".npz")


def read_conditions(given: Conditions | None, space: RecordSpace) -> np.ndarray:
    names = space.geometry.condition_names
    if given is None:
        if names:
            raise QdistError(
                f"this run needs --conditions: an .npy file of shape (N, {len(names)}), or a table of them."
            )
        return np.zeros((1, 0))
    if has_columns(given):
        return _by_name(rows_of(given, "conditions"), names)
    if not isinstance(given, str | os.PathLike):
        return space.check_conditions(read_array(given), "conditions")
    if is_table(given):
        return _by_name(read_whole_table(Path(given).expanduser(), names), names)
    return space.check_conditions(read_array(given), os.fspath(given))


def _by_name(table: Rows, names: list[str]) -> np.ndarray:
    for name in (name for name in names if not table.name(name)):
        raise QdistError(f"the conditions lack {name!r}, and have {', '.join(table.columns):.200}; add it.")
    if not names:
        raise QdistError("this is of one state, and takes no conditions; leave them out.")
    return np.column_stack([table.numbers(name) for name in names])


def swept(sweep: str, given: Conditions | None, space: RecordSpace) -> tuple[np.ndarray, int]:
    """The rows of 'NAME=LOW:HIGH:POINTS', and the first column that it sets. NAME may be a whole kind.

    The one row that is `given` holds the other conditions.
    """
    try:
        name, _, span = sweep.rpartition("=")
        low, high, points = (float(word) for word in span.split(":"))
        if not (np.isfinite([low, high]).all() and 2 <= points <= MAX_SWEEP and points % 1 == 0):
            raise ValueError
    except ValueError:
        raise QdistError(
            f"cannot read --sweep {sweep}; write it as field=0:2:41, with 2 to {MAX_SWEEP:,} points."
        ) from None
    conditions = space.geometry.conditions
    moved = np.array([name.lower() in (c.name.lower(), c.kind.lower()) for c in conditions], bool)
    if not moved.any():
        raise unknown("condition", name, {c.kind for c in conditions} or ["none"])
    others = space.geometry.model_copy(
        update={"conditions": tuple(c for c, m in zip(conditions, moved, strict=True) if not m)}
    )
    rows = np.tile(np.linspace(low, high, int(points))[:, None], len(conditions))
    if not moved.all():
        if given is None:
            raise QdistError(
                f"--sweep needs values for {', '.join(others.condition_names):.200}; give one row as --conditions."
            )
        named = has_columns(given) or (isinstance(given, str | os.PathLike) and is_table(given))
        fixed = (
            read_conditions(given, space.model_copy(update={"geometry": others}))
            if named
            else read_conditions(given, space)[:, ~moved]
        )
        if len(fixed) != 1:
            raise QdistError(f"--sweep takes one row of --conditions for the others, not {len(fixed)}.")
        rows[:, ~moved] = fixed
    return rows, int(moved.argmax())


def read_array(given: Conditions) -> np.ndarray:
    if not isinstance(given, str | os.PathLike):
        try:
            return np.asarray(given)
        except ValueError:
            raise QdistError("the rows of conditions differ in length; give an array (N, p).") from None
    arrays = read_arrays(Path(given).expanduser(), {"conditions"})
    if not arrays:
        raise QdistError(f"{given} has no array 'conditions'; save them under that name, or as an .npy file.")
    return arrays.popitem()[1]


def among(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each row (N,) is one of the `known`, to six digits. Only rows of about its size are compared with it."""
    weights = np.sqrt(1 + np.arange(rows.shape[1]))
    order = np.argsort(sizes := np.abs(known) @ weights)
    spans = np.searchsorted(
        sizes[order], np.outer(np.abs(rows) @ weights, [1 - 2e-6, 1 + 2e-6]) + np.array([0, 1e-300])
    )
    near = (known[order[low:high]] for low, high in spans)
    return np.array([np.isclose(some, row, 1e-6, 0).all(1).any() for some, row in zip(near, rows, strict=True)], bool)
