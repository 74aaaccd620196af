"""Calibration shots: bit strings that were prepared, and what was read."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_json
from qdist.formats.base import BitOrder, Hints
from qdist.formats.rows import Rows
from qdist.formats.strings import bits_of
from qdist.formats.tables import read_table
from qdist.formats.toolkits import bare_counts, is_bare, qiskit_rows
from qdist.schema.povm import MISSING
from qdist.schema.readout import WRONG_AS_A_WHOLE, Readout
from qdist.settings import check

Shots = tuple[np.ndarray, np.ndarray, np.ndarray]
"""Bits prepared and bits read (M, L), and how often each row occurred (M,)."""


def read_calibration(given: Any, sites: int, inverted: bool, bit_order: BitOrder | None = None) -> Readout:
    """From a table of `prepared`, `outcome` and `count`, or Qiskit's counts with `prepared` in place of `basis`.

    With `inverted`, a 1 stands for the eigenvalue +1, here as in the shots.
    """
    source = Path(given).expanduser() if isinstance(given, str | os.PathLike) else "the calibration"
    if is_bare(given):
        pieces: Iterable[Rows] = bare_counts(given, source, Hints(bit_order=bit_order), "prepared")
    elif not isinstance(source, Path):
        pieces = [Rows.of(given, source)] if hasattr(given, "columns") else qiskit_rows(given, source, "prepared")
    elif ".json" in map(str.lower, source.suffixes):
        pieces = qiskit_rows(read_json(source), source, "prepared")
    else:
        pieces = read_table(source, ["prepared", "outcome", "count"])
    parts: list[Shots] = []
    for rows in map(Rows.counted, pieces):
        if not all(map(rows.name, ("prepared", "outcome", "count"))):
            raise QdistError(f"{source} needs the columns prepared, outcome and count.")
        prepared, read = (bits_of(rows[name], sites, name, rows.where) for name in ("prepared", "outcome"))
        parts.append((prepared, read, rows.counts()))
    totals = _totals(parts, sites)
    shots, wrong, lost = totals[..., ::-1] if inverted else totals
    if not _depends_on_outcome(shots, lost):
        lost = lost * (shots == 0).any(1, keepdims=True)  # a qubit that is always lost is dead, and not unprepared
    counts = {"shots": shots.tolist(), "wrong": wrong.tolist(), "lost": lost.tolist() if lost.any() else []}
    try:
        readout = check(Readout, counts)
    except QdistError as error:
        raise QdistError(f"{source}: {error}") from None
    for site in np.flatnonzero(readout.dead).tolist():
        _require_own_bit(parts, site, source)
    return readout


def _totals(parts: list[Shots], sites: int) -> np.ndarray:
    """(3, L, 2): how often each prepared bit was read, misread and lost."""
    totals = np.zeros((3, sites, 2), np.int64)
    for prepared, read, counts in parts:
        present = read != MISSING
        for bit in (0, 1):
            totals[..., bit] += counts @ ((prepared == bit) & np.array([present, read == 1 - bit, ~present]))
    return totals


def _depends_on_outcome(shots: np.ndarray, lost: np.ndarray) -> bool:
    """Whether 0 and 1 are lost at rates that differ beyond chance: on average, in scatter, or at one site."""
    usable = lost.any(1) & (shots > 0).all(1)
    if not usable.any():
        return False
    from scipy.special import chdtrc

    lost, prepared = lost[usable], (shots + lost)[usable]
    rates, pooled = lost / prepared, lost.sum(1) / prepared.sum(1)
    scores = (rates[:, 1] - rates[:, 0]) / np.sqrt(pooled * (1 - pooled) * (1 / prepared).sum(1))
    on_average = abs(scores.sum()) > 2 * np.sqrt(len(scores))
    return bool(on_average or chdtrc(len(scores), scores @ scores) < 0.05 or np.abs(scores).max() > 4)


def _require_own_bit(parts: list[Shots], site: int, source: object) -> None:
    """A qubit that seems dead, but follows what another was prepared in, has been listed in that one's place."""
    seen, ones = np.zeros((2, 2, parts[0][0].shape[1]))
    for prepared, read, counts in parts:
        for bit in (0, 1):
            seen[bit] += (counts * (read[:, site] != MISSING)) @ (prepared == bit)
            ones[bit] += (counts * (read[:, site] == 1)) @ (prepared == bit)
    shares = ones / np.maximum(seen, 1)
    contrast = np.where((seen >= 20).all(0), shares[1] - shares[0], 0)
    if contrast.max() > 0.6:
        raise QdistError(
            f"{source}: what qubit {site} reads follows what qubit {contrast.argmax()} was prepared in; "
            f"{WRONG_AS_A_WHOLE}."
        )
