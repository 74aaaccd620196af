"""Shots written as a string of bases and a string of bits, with qubit 0 on the left."""

import re
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from qdist.errors import QdistError
from qdist.formats.spool import Shots, chunks
from qdist.schema.povm import MISSING

UNMEASURED = "I-?"
_INVALID = 254
_SPREADSHEET_DIGITS = 15
_DRESSING = re.compile(r"""^['=]|["\s]|\.0*$""")
Where = Callable[[int], str]


def _lookup(symbols: str, unknown: str) -> np.ndarray:
    table = np.full(256, _INVALID, np.uint8)
    for case in (str.upper, str.lower):
        table[list(case(symbols).encode())] = range(len(symbols))
        table[list(case(unknown).encode())] = MISSING
    return table


_BASES, _BITS = _lookup("XYZ", UNMEASURED), _lookup("01", "?-XL")


def _decoded(cells: Sequence[str], sites: int, table: np.ndarray, what: str, where: Where) -> np.ndarray:
    wrong = np.fromiter(map(len, cells), int, len(cells)) != sites
    if not wrong.any():
        text = "".join(cells).encode("ascii", "xmlcharrefreplace")[: len(cells) * sites]
        codes = table[np.frombuffer(text, np.uint8)].reshape(-1, sites)
        if not (wrong := (codes == _INVALID).any(1)).any():
            return codes
    cell = cells[row := int(wrong.argmax())]
    if re.fullmatch(r"[\d.,]+[eE]\+?\d+", cell):
        raise QdistError(f"{where(row)}: a spreadsheet has rounded the {what} to {cell}; save that column as text.")
    allowed = "X, Y or Z" if table is _BASES else "0 or 1 (? for a lost one)"
    raise QdistError(f"{where(row)}: the {what} is {cell!r:.50}; give {allowed} for each of the {sites} qubits.")


def undressed(cell: str) -> str:
    """Without the marks that keep a spreadsheet from taking bits for a number, or that it adds when it does."""
    return _DRESSING.sub("", cell)


def axes_of(bases: Sequence[str], sites: int, where: Where) -> np.ndarray:
    """(M, L), with X, Y, Z = 0, 1, 2. One letter stands for all qubits."""
    if len(bases[0]) == 1:
        bases = [basis * sites if len(basis) == 1 else basis for basis in bases]
    return _decoded(bases, sites, _BASES, "basis", where)


def bits_of(cells: Sequence[str], sites: int, what: str, where: Where, axes: np.ndarray | None = None) -> np.ndarray:
    """(M, L). Leading zeros are put back where a spreadsheet took them all away.

    Given the `axes` (M, L), a cell may also have one bit for each qubit that was measured.
    """
    if set(map(len, cells)) == {sites}:
        return _decoded(cells, sites, _BITS, what, where)
    cells = [undressed(cell) for cell in cells]
    keeps_zeros = any(len(cell) > 1 and cell[0] == "0" and cell.isdecimal() for cell in cells)
    if axes is not None and MISSING in axes:
        cells = _with_unmeasured(cells, axes != MISSING, keeps_zeros, where)
    if not keeps_zeros:
        _require_all_digits(cells, sites, what, where)
        cells = [cell.zfill(sites) if cell.isdecimal() else cell for cell in cells]
    return _decoded(cells, sites, _BITS, what, where)


def spread_out(bits: str, measured: Sequence[bool]) -> str:
    """A bit for each measured qubit, as a string with one for every qubit."""
    remaining = iter(bits)
    return "".join(next(remaining) if is_measured else "?" for is_measured in measured)


def _with_unmeasured(cells: list[str], measured: np.ndarray, keeps_zeros: bool, where: Where) -> list[str]:
    """If no cell is longer than its measured qubits are many, each may hold just those."""
    widths, sites = measured.sum(1), measured.shape[1]
    lengths = np.fromiter(map(len, cells), int, len(cells))
    if keeps_zeros:
        fits = (lengths == widths) & (widths < sites)
        return [spread_out(cell, row) if fit else cell for cell, row, fit in zip(cells, measured, fits, strict=True)]
    if (lengths > widths).any():
        return cells
    for row, (cell, width) in enumerate(zip(cells, widths.tolist(), strict=True)):
        of_all = "".join(np.array(list(cell.zfill(sites)))[measured[row]])
        if of_all != cell.zfill(width):
            raise QdistError(
                f"{where(row)}: the outcome {cell!r:.50} may lack the qubits that were not measured, or its leading "
                f"zeros; give {sites} characters, with ? for each of those qubits."
            )
    return cells


def _require_all_digits(cells: Sequence[str], sites: int, what: str, where: Where) -> None:
    if sites <= _SPREADSHEET_DIGITS or all(len(cell) >= sites for cell in cells):
        return
    tails = [(row, tail) for row, cell in enumerate(cells) if (tail := cell[_SPREADSHEET_DIGITS:])]
    if tails and not any(tail.strip("0") for _, tail in tails):
        raise QdistError(
            f"{where(tails[0][0])}: a spreadsheet has kept only {_SPREADSHEET_DIGITS} digits of each {what}; "
            "save that column as text, from the original."
        )


def strings_of(records: np.ndarray) -> tuple[list[str], list[str]]:
    """The bases and the outcomes of Pauli shots (M, L)."""
    spelt = (np.frombuffer(letters, np.uint8).take(records, mode="clip") for letters in (b"XXYYZZI", b"010101?"))
    bases, outcomes = (array.view(f"S{records.shape[1]}")[:, 0].astype(str).tolist() for array in spelt)
    return bases, outcomes


def counted(shots: Shots) -> Iterator[tuple[str, str, int]]:
    """Each run of equal shots, so that their order is kept."""
    for records in chunks(shots):
        distinct, counts = runs_of(records)
        yield from zip(*strings_of(distinct), counts.tolist(), strict=True)


def runs_of(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first shot of each run of equal ones, and the run's length."""
    starts = np.flatnonzero(np.append(True, (records[1:] != records[:-1]).any(1)))
    return records[starts], np.diff(starts, append=len(records))
