"""Calibration shots: bit strings that were prepared, and what was read."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_json
from qdist.formats.objects import rows_of
from qdist.formats.strings import bits_of
from qdist.formats.tables import read_table
from qdist.formats.toolkits import qiskit_rows
from qdist.schema.povm import MISSING
from qdist.schema.readout import Readout
from qdist.settings import check


def read_calibration(given: Any, sites: int, inverted: bool) -> Readout:
    """From a table of `prepared`, `outcome` and `count`, or Qiskit's counts with `prepared` in place of `basis`.

    With `inverted`, a 1 stands for the eigenvalue +1, here as in the shots.
    """
    source = Path(given).expanduser() if isinstance(given, str | os.PathLike) else "the calibration"
    if not isinstance(source, Path):
        pieces = [rows_of(given, source)] if hasattr(given, "columns") else qiskit_rows(given, source, "prepared")
    elif ".json" in map(str.lower, source.suffixes):
        pieces = qiskit_rows(read_json(source), source, "prepared")
    else:
        pieces = read_table(source, ["prepared", "outcome", "count"])
    totals = np.zeros((2, sites, 2), np.int64)
    for rows in pieces:
        if not all(map(rows.name, ("prepared", "outcome", "count"))):
            raise QdistError(f"{source} needs the columns prepared, outcome and count.")
        prepared, read = (bits_of(rows[name], sites, name, rows.where) for name in ("prepared", "outcome"))
        for bit, column in zip((0, 1), (1, 0) if inverted else (0, 1), strict=True):
            tried = (prepared == bit) & (read != MISSING)
            totals[:, :, column] += rows.counts() @ np.array([tried, tried & (read != bit)])
    try:
        return check(Readout, {"shots": totals[0].tolist(), "wrong": totals[1].tolist()})
    except QdistError as error:
        raise QdistError(f"{source}: {error}") from None
