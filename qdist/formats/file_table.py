"""A table that gives the conditions of each file."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from qdist.errors import QdistError
from qdist.formats import files_in
from qdist.formats.rows import Rows
from qdist.formats.tables import has_header


def files_of(table: Rows, paths: Sequence[Path]) -> list[Path]:
    """The file of each row, found by its name. A folder stands for those of its files that the table names."""
    loose = [path for path in paths if not path.is_dir()]
    with_ending, without_ending = defaultdict(list), defaultdict(list)
    for file in loose + [file for path in paths if path.is_dir() for file in files_in(path)]:
        text = file.absolute().as_posix().lower()
        for tail in _tails(text):
            with_ending[tail].append(file)
        for tail in _tails(text.removesuffix(file.suffix.lower())):
            without_ending[tail].append(file)
    found: dict[Path, None] = {}
    for row, cell in enumerate(table["file"]):
        tail = cell.replace("\\", "/").removeprefix("./").lstrip("/").lower()
        fitting = with_ending.get(tail) or without_ending.get(tail, [])
        if len(fitting) != 1 or fitting[0] in found:
            fault = "is listed twice" if len(fitting) == 1 else f"fits {len(fitting)} of the given files"
            raise QdistError(f"{table.where(row)}: {cell!r:.80} {fault}; each row must name one file of its own.")
        found[fitting[0]] = None
    if unlisted := [file for file in loose if file not in found]:
        raise QdistError(f"{unlisted[0]} has no row in the table of conditions; add one, or leave the file out.")
    return list(found)


def own_table(folder: Path) -> Path | None:
    """The folder's one table with a column 'file' and no shots, if it has such."""
    tables = [file for file in folder.iterdir() if file.suffix.lower() in (".csv", ".tsv")] if folder.is_dir() else []
    listings = [table for table in tables if has_header(table, ["file"]) and not has_header(table, ["outcome"])]
    return listings[0] if len(listings) == 1 else None


def _tails(path: str) -> Iterator[str]:
    """c, b/c and a/b/c for /a/b/c."""
    parts = path.lstrip("/").split("/")
    return ("/".join(parts[first:]) for first in range(len(parts)))
