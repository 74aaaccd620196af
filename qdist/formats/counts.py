"""A table of `basis`, `outcome` and `count`, with qubit 0 on the left."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path

import numpy as np

from qdist.errors import QdistError, unknown
from qdist.files import write_csv
from qdist.formats.base import Format, Hints, Records, pauli_records
from qdist.formats.histograms import jobs_in_table
from qdist.formats.row_columns import RowColumns
from qdist.formats.rows import Rows, codes_of
from qdist.formats.spool import CHUNK_TOKENS, Spooled, check_size
from qdist.formats.strings import axes_of, bits_of, counted, undressed
from qdist.formats.tables import has_header, read_table
from qdist.schema.conditions import Names

MAX_CONDITIONS = 100_000
_OWN = ("basis", "outcome", "count")


class Counts(Format):
    endings = (".csv", ".tsv", ".xlsx")

    def recognises(self, path: Path) -> bool:
        return super().recognises(path) or (self.is_text(path) and has_header(path, ["outcome"]))

    def read(self, path: Path, hints: Hints) -> Records:
        return from_rows(read_table(path, ["outcome"]), hints, path)

    def write(self, path: Path, records: Records) -> None:
        if path.suffix.lower() == ".xlsx":
            raise QdistError(f"workbooks are read, but not written; end --out {path.name} with .csv.")
        records.require_pauli("counts", named_states=True)
        rows = (
            [basis, outcome.replace("?", "L"), count, *values]
            for shots, values in zip(records.records, records.written_conditions(), strict=True)
            for basis, outcome, count in counted(shots)
        )
        write_csv(path, chain([["basis", "outcome", "count", *records.space.geometry.condition_names]], rows))


@dataclass
class _Part:
    """The shots of rows that agree in every other column."""

    shots: Spooled
    where: str
    jobs: list[np.ndarray] = field(default_factory=list)

    def add(self, tokens: np.ndarray, counts: np.ndarray, jobs: np.ndarray | None) -> None:
        if jobs is not None:
            order = np.argsort(jobs, kind="stable")
            tokens, counts = tokens[order], counts[order]
            # The first of these rows may go on with the last job of the rows before, so none starts there.
            self.jobs.append(len(self.shots) + np.cumsum(counts)[np.flatnonzero(np.diff(jobs[order]))])
        for repeated in _repeated(tokens, counts):
            self.shots.append(repeated)

    def job_starts(self) -> np.ndarray:
        starts = np.unique(np.concatenate([[0], *self.jobs]))
        return starts[starts < len(self.shots)]


def from_rows(pieces: Iterable[Rows], hints: Hints, source: object) -> Records:
    """From the columns `basis`, `outcome` and `count`. The others are left for `settled` to judge."""
    pieces = (_with_count(rows, hints) for rows in pieces)
    if (first := next(pieces, None)) is None:
        raise QdistError(f"{source} holds no shot; check the file.")
    second = list(filter(None, [next(pieces, None)]))
    sites, total, names = _sites(_bases(first, hints, source)[0], first), 0, list[str]()
    parts: dict[tuple[str, ...], _Part] = {}
    for rows in chain([first], second, pieces):
        counts, bases = rows.counts(), _bases(rows, hints, source)
        check_size(total := total + sum(counts.tolist()), sites, source)
        axes = axes_of(bases, sites, rows.where)
        tokens = hints.tokens(axes, bits_of(rows["outcome"], sites, "outcome", rows.where, axes))
        settings, outcomes = codes_of(np.array(bases, object)), rows.codes("outcome")
        if rows is first:
            names = _part_columns(rows, settings, outcomes, counts, hints, is_whole=not second)
        part_of = codes_of(np.zeros(len(rows), int), *map(rows.codes, names))
        jobs = rows.jobs
        if jobs is None and rows.name("count"):
            jobs = jobs_in_table(codes_of(part_of, settings), outcomes, counts)
        for own in np.split(np.argsort(part_of, kind="stable"), np.cumsum(np.bincount(part_of))[:-1]):
            if not counts[own].any():
                continue
            key = tuple(rows.columns[name][own[0]] for name in names)
            if key not in parts:
                parts[key] = _Part(Spooled(hints.spool), rows.where(own[0]))
            if len(parts) > MAX_CONDITIONS:
                raise QdistError(
                    f"{source} has over {MAX_CONDITIONS:,} conditions in {names}; name the right ones with columns=."
                )
            parts[key].add(tokens[own], counts[own], None if jobs is None else jobs[own])
    if not parts:
        raise QdistError(f"{source} holds no shot; check the file.")
    cells = dict(zip(names, zip(*parts, strict=True), strict=True))
    return replace(
        pauli_records([part.shots for part in parts.values()], hints),
        columns=Rows(dict(cells), [part.where for part in parts.values()].__getitem__, first.nested),
        unread=tuple(name for name in _others(first) if name not in names and any(first[name])),
        jobs=[part.job_starts() for part in parts.values()],
        pools=True,
    )


def _others(rows: Rows) -> list[str]:
    return [name for name in rows.columns if name.lower() not in _OWN]


def _with_count(rows: Rows, hints: Hints) -> Rows:
    if hints.count is None or hints.count.lower() == "none":
        return rows.counted()
    if not (name := rows.name(hints.count)):
        raise unknown("column", hints.count, _others(rows))
    return rows.counted(name)


def _part_columns(
    rows: Rows, settings: np.ndarray, outcomes: np.ndarray, counts: np.ndarray, hints: Hints, *, is_whole: bool
) -> list[str]:
    """Those that may tell states apart."""
    others = _others(rows)
    chosen = None
    if hints.columns is not None:
        chosen = [others[place] for place in Names(others).places_of(hints.columns) if place is not None]
    if rows.jobs is not None or not others:  # a job's fields are the same in all its rows
        return others if chosen is None else chosen
    judge = RowColumns(rows, others, settings, outcomes, counts, is_whole)
    if not rows.name("count") and hints.count is None:
        judge.require_one_shot_a_row(chosen)
    if chosen is not None:
        return chosen
    dropped = judge.bookkeeping()
    return [name for name in others if name not in dropped]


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
    lengths = [len(undressed(cell)) for cell in rows["outcome"]]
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
