"""Shots written as a string of bases and a string of bits, with qubit 0 on the left."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain

import numpy as np

from qdist.errors import QdistError
from qdist.formats.base import Hints, Records, pauli_records
from qdist.formats.spool import CHUNK_TOKENS, Shots, Spooled, check_size, chunks
from qdist.formats.tables import Rows
from qdist.schema.povm import MISSING

MAX_CONDITIONS = 100_000
_OWN = ("basis", "outcome", "count")
_INVALID = 254
_SPREADSHEET_DIGITS = 15
_DRESSING = re.compile(r"""^['=]|["\s]|\.0*$""")


def _lookup(symbols: str, unknown: str) -> np.ndarray:
    table = np.full(256, _INVALID, np.uint8)
    for case in (str.upper, str.lower):
        table[list(case(symbols).encode())] = range(len(symbols))
        table[list(case(unknown).encode())] = MISSING
    return table


_BASES, _BITS = _lookup("XYZ", "I-?"), _lookup("01", "?-XL")


def _decoded(cells: Sequence[str], sites: int, table: np.ndarray, what: str, where: Callable[[int], str]) -> np.ndarray:
    wrong = np.fromiter(map(len, cells), int, len(cells)) != sites
    if not wrong.any():
        codes = table[
            np.frombuffer("".join(cells).encode("ascii", "xmlcharrefreplace")[: len(cells) * sites], np.uint8)
        ]
        if not (wrong := (codes.reshape(-1, sites) == _INVALID).any(1)).any():
            return codes.reshape(-1, sites)
    cell = cells[row := int(wrong.argmax())]
    if re.fullmatch(r"[\d.,]+[eE]\+?\d+", cell):
        raise QdistError(f"{where(row)}: a spreadsheet has rounded the {what} to {cell}; save that column as text.")
    allowed = "X, Y or Z" if table is _BASES else "0 or 1 (? for a lost one)"
    raise QdistError(f"{where(row)}: the {what} is {cell!r:.50}; give {allowed} for each of the {sites} qubits.")


def bits_of(cells: Sequence[str], sites: int, what: str, where: Callable[[int], str]) -> np.ndarray:
    """(M, L). Leading zeros that a spreadsheet took away are put back."""
    if set(map(len, cells)) - {sites}:
        cells = [_DRESSING.sub("", cell) for cell in cells]
        if sites > _SPREADSHEET_DIGITS and any(len(cell) < sites for cell in cells):
            tails = [(row, tail) for row, cell in enumerate(cells) if (tail := cell.lstrip("0")[_SPREADSHEET_DIGITS:])]
            if tails and not any(tail.strip("0") for _, tail in tails):
                raise QdistError(
                    f"{where(tails[0][0])}: a spreadsheet has kept only {_SPREADSHEET_DIGITS} digits of each {what}; "
                    "save that column as text, from the original."
                )
        cells = [cell.zfill(sites) if cell.isdecimal() else cell for cell in cells]
    return _decoded(cells, sites, _BITS, what, where)


def from_rows(pieces: Iterable[Rows], hints: Hints, source: object) -> Records:
    """From the columns `basis`, `outcome` and `count`. Other numeric columns are conditions."""
    states: dict[tuple[float, ...], Spooled] = {}
    first, total = next(pieces := iter(pieces), None), 0
    if first is None:
        raise QdistError(f"{source} holds no shot; check the file.")
    sites, names = _sites(_bases(first, hints, source)[0], first), condition_columns(first, _OWN, hints.columns)
    ignored = [name for name in first.columns if name.lower() not in _OWN and name not in names]
    if names and not first.name("count") and hints.columns is None:
        raise QdistError(
            f"{source} has no column 'count', and numbers under {names[0]!r}; rename that if it counts the shots, or "
            "name the conditions with columns=."
        )
    for rows in chain([first], pieces):
        counts, bases = rows.counts(), _bases(rows, hints, source)
        check_size(total := total + sum(counts.tolist()), sites, source)
        if len(bases[0]) == 1:
            bases = [basis * sites for basis in bases]
        axes = _decoded(bases, sites, _BASES, "basis", rows.where)
        tokens = hints.tokens(axes, bits_of(rows["outcome"], sites, "outcome", rows.where))
        values = np.array([rows.numbers(name) for name in names]).reshape(len(names), len(counts)).T
        _, firsts, state = np.unique(values + 0.0, axis=0, return_index=True, return_inverse=True)
        members = np.split(np.argsort(state, kind="stable"), np.cumsum(np.bincount(state))[:-1])
        for own in (members[number] for number in np.argsort(firsts)):
            for repeated in _repeated(tokens[own], counts[own]):
                states.setdefault(tuple(values[own[0]]), Spooled(hints.spool)).append(repeated)
        if len(states) > MAX_CONDITIONS:
            raise QdistError(
                f"{source} has over {MAX_CONDITIONS:,} conditions in {names}; name the right ones with columns=."
            )
    if not states:
        raise QdistError(f"{source} holds no shot; check the file.")
    records = pauli_records(list(states.values()), np.array(list(states)), names, hints)
    return replace(records, notes=(f"columns that were not read: {', '.join(ignored):.200}",) * bool(ignored))


def condition_columns(rows: Rows, others: Sequence[str], chosen: Sequence[str] | None) -> list[str]:
    if chosen is None:
        return [name for name in rows.columns if name.lower() not in others and rows.is_numeric(name)]
    return [name for wanted in chosen if (name := rows.name(wanted))]


def _bases(rows: Rows, hints: Hints, source: object) -> list[str]:
    if rows.name("basis"):
        return [basis.replace(" ", "") for basis in rows["basis"]]
    if not (hints.povm and set(hints.povm.upper()) <= set("XYZ") and hints.one):
        raise QdistError(
            f"{source} has outcomes and no column 'basis'; state the basis, as in --povm Z, and the eigenvalue that a "
            "1 stands for: one=-1 or one=1."
        )
    return [hints.povm] * len(rows["outcome"])


def _sites(basis: str, rows: Rows) -> int:
    if not re.fullmatch("[XYZI?-]+", basis.upper()):
        raise QdistError(f"{rows.where(0)}: the basis is {basis!r:.50}; give X, Y or Z for each qubit.")
    if len(basis) > 1:
        return len(basis)
    lengths = [len(_DRESSING.sub("", cell)) for cell in rows["outcome"]]
    if min(lengths) < max(lengths):
        raise QdistError(
            f"{rows.where(int(np.argmin(lengths)))}: the outcomes differ in length, and the basis {basis} does not say "
            "how many qubits there are; write a letter for each."
        )
    return lengths[0]


def _repeated(tokens: np.ndarray, counts: np.ndarray) -> Iterator[np.ndarray]:
    ends, size = np.cumsum(counts), max(1, CHUNK_TOKENS // max(8, tokens.shape[1]))
    for start in range(0, ends[-1], size):
        yield tokens[np.searchsorted(ends, np.arange(start, min(start + size, ends[-1])), "right")]


def strings_of(records: np.ndarray) -> tuple[list[str], list[str]]:
    """The bases and the outcomes of Pauli shots (M, L)."""
    spelt = (np.frombuffer(letters, np.uint8).take(records, mode="clip") for letters in (b"XXYYZZI", b"010101?"))
    bases, outcomes = (array.view(f"S{records.shape[1]}")[:, 0].astype(str).tolist() for array in spelt)
    return bases, outcomes


def counted(shots: Shots) -> Iterator[tuple[str, str, int]]:
    """Each run of equal shots, so that their order is kept."""
    for records in chunks(shots):
        starts = np.flatnonzero(np.append(True, (records[1:] != records[:-1]).any(1)))
        yield from zip(*strings_of(records[starts]), np.diff(starts, append=len(records)).tolist(), strict=True)
