"""Tables with a header, as spreadsheets save them."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from operator import itemgetter
from pathlib import Path

import numpy as np

from qdist.errors import QdistError
from qdist.files import text_lines

_SEPARATORS = ",;\t| "
_ROWS_AT_ONCE = 20_000
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+")


@dataclass(frozen=True)
class Rows:
    """Some rows of a table: the cells of each column by its name, and where each row came from."""

    columns: dict[str, Sequence[str]]
    where: Callable[[int], str]

    def name(self, wanted: str) -> str | None:
        """The column called that, in any letter case."""
        close = [name for name in self.columns if name.lower() == wanted.lower()]
        return wanted if wanted in self.columns else close[0] if len(close) == 1 else None

    def __getitem__(self, name: str) -> Sequence[str]:
        return self.columns[self.name(name) or name]

    def is_numeric(self, name: str) -> bool:
        """Most of it, that is: a column with one bad cell is still meant as numbers."""
        return 2 * sum(np.isfinite(_number(cell)) for cell in self[name][:200]) >= len(self[name][:200])

    def numbers(self, name: str) -> np.ndarray:
        parsed = {cell: _number(cell) for cell in set(self[name])}
        values = np.array([parsed[cell] for cell in self[name]])
        for row in np.flatnonzero(~np.isfinite(values))[:1]:
            raise QdistError(f"{self.where(row)}: {name} is {self[name][row]!r:.40}; give a number.")
        with_comma = [cell for cell in parsed if "," in cell]
        if with_comma and all(_THOUSANDS.fullmatch(cell.lstrip("+-")) for cell in with_comma):
            row = min(map(self[name].index, with_comma))
            raise QdistError(
                f"{self.where(row)}: the comma in {self[name][row]} may mark decimals or thousands; write decimals "
                "with a point, and no thousands separator."
            )
        return values

    def counts(self) -> np.ndarray:
        if not self.name("count"):
            return np.ones(len(next(iter(self.columns.values()))), np.int64)
        values, grouped = self.numbers("count"), {cell for cell in set(self["count"]) if _THOUSANDS.fullmatch(cell)}
        wrong = (values < 0) | (values % 1 != 0) | (values > 1e15) | np.isin(self["count"], list(grouped))
        for row in np.flatnonzero(wrong)[:1]:
            raise QdistError(
                f"{self.where(row)}: the count is {self['count'][row]!r:.40}; give a whole number of shots, with no "
                "thousands separator."
            )
        return values.astype(np.int64)


def _number(cell: str) -> float:
    try:
        return float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return np.nan


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().lstrip("# ") for cell in cells]


def find_header(path: Path, needed: Sequence[str]) -> tuple[int, str, list[str]] | None:
    """The number, separator and names of the first line that has these columns. Lines above it are a title."""
    for number, line in enumerate(islice(text_lines(path), 50), 1):
        splits = [(separator, _split(line[:100_000], separator)) for separator in _SEPARATORS]
        fitting = [(s, names) for s, names in splits if {n.lower() for n in needed} <= {n.lower() for n in names}]
        # A title may hold the same words, but then has no row like it below.
        for separator, names in sorted(fitting, key=lambda pair: (pair[0] == " ", -len(pair[1]))):
            below = next((text for text in islice(text_lines(path), number, None) if text.strip(" ,;\t|\r\n")), "")
            cells = _split(below.strip("\r\n"), separator)
            headed = {n.lower() for n in needed} <= {cell.lower() for s in _SEPARATORS for cell in _split(below, s)}
            if not headed and (separator != " " or len(cells) >= len(list(filter(None, names)))):
                return number, separator, names
    return None


def read_table(path: Path, needed: Sequence[str]) -> Iterator[Rows]:
    """In pieces, so that its size does not matter. Empty rows, comments and columns without a name are passed over."""
    if not (header := find_header(path, needed)):
        raise QdistError(f"{path} has no header line with the columns {', '.join(needed):.200}; add one.")
    first, separator, names = header
    kept = [(place, name) for place, name in enumerate(names) if name and not name.lower().startswith("unnamed: ")]
    if len({name for _, name in kept}) < len(kept):
        raise QdistError(f"{path}, line {first}: two columns have one name; rename or remove one.")
    reader, width = (
        csv.reader(islice(text_lines(path), first, None), delimiter=separator, skipinitialspace=True),
        kept[-1][0] + 1,
    )

    def is_row(cells: list[str], line: int) -> bool:
        if not "".join(cells).strip(" ,;\t|") or cells[0].startswith(("# ", "##")):
            return False
        if len(cells) < width or "".join(cells[len(names) :]).strip():
            raise QdistError(
                f"{path}, line {line}: {len(cells)} cells where the header has {width}; mend or remove that line, and "
                "write decimals with a point."
            )
        return True

    found = False
    while True:
        some, lines = [], list[int]()
        try:
            for cells in reader:
                if (len(cells) == width and cells[0][:1].isalnum()) or is_row(cells, first + reader.line_num):
                    some.append(cells)
                    lines.append(reader.line_num)
                    if len(some) == _ROWS_AT_ONCE:
                        break
        except csv.Error as error:
            raise QdistError(f"{path}, line {first + reader.line_num}: {error}; mend that line.") from None
        if not some:
            break
        found, columns = True, {name: list(map(str.strip, map(itemgetter(place), some))) for place, name in kept}
        yield Rows(dict(columns), lambda row, lines=lines: f"{path}, line {first + lines[row]}")  # type: ignore[misc]
    if not found:
        raise QdistError(f"{path} has no rows below its header; check the file.")


def read_whole_table(path: Path, needed: Sequence[str]) -> Rows:
    parts = list(read_table(path, needed))
    columns: dict[str, Sequence[str]] = {n: [cell for part in parts for cell in part[n]] for n in parts[0].columns}
    return Rows(columns, lambda row: parts[row // _ROWS_AT_ONCE].where(row % _ROWS_AT_ONCE))
