"""Tables with a header, as spreadsheets save them."""

import csv
import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from qdist.errors import QdistError, first_line
from qdist.files import MAX_TEXT, text_lines
from qdist.formats.quantities import quantity
from qdist.formats.rows import UNNAMED, Rows
from qdist.schema.conditions import spelling

_SEPARATORS = ",;\t| "
_BLANK = _SEPARATORS + '"\r\n'
_ROWS_AT_ONCE = 20_000
_TITLE_LINES = 50
_ASSIGNMENT = re.compile(r"#+\s*([^=:]+?)\s*[=:]\s*(\S+)")

Header = tuple[int, str, list[str]]
"""Its line's number, the separator, and the names."""


def find_header(lines: Sequence[str], needed: Sequence[str]) -> Header | None:
    """The first of these lines that has those columns. Lines above it are a title."""
    wanted = set(map(spelling, needed))
    for number, line in enumerate(lines[:_TITLE_LINES], 1):
        splits = [(separator, _split(line, separator)) for separator in _SEPARATORS]
        fitting = [(separator, names) for separator, names in splits if wanted <= set(map(spelling, names))]
        if not fitting or not line.strip(_BLANK):
            continue
        # A title may hold the same words, but then has no row like it below.
        below = next((text for text in lines[number:] if text.strip(_BLANK)), "")
        cells_below = {spelling(cell) for separator in _SEPARATORS for cell in _split(below, separator)}
        if wanted <= cells_below if wanted else not _heads_numbers(line, below):
            continue
        for separator, names in sorted(fitting, key=lambda pair: (pair[0] == " ", -len(pair[1]))):
            if separator != " " or len(_split(below, separator)) >= len(list(filter(None, names))):
                return number, separator, names
    return None


def _heads_numbers(line: str, below: str) -> bool:
    """Whether a line of no numbers stands above one with some."""
    upper, lower = ([quantity(cell)[0] for cell in re.split(r'[,;|"\s]+', text)] for text in (line, below))
    return bool(np.isnan(upper).all() and np.isfinite(lower).any())


def has_header(path: Path, needed: Sequence[str]) -> bool:
    return bool(find_header(list(islice(_lines(path, needed), 2 * _TITLE_LINES)), needed))


def _lines(path: Path, needed: Sequence[str]) -> Iterator[str]:
    return iter(_sheet(path, needed)) if path.suffix.lower() == ".xlsx" else text_lines(path)


def read_table(path: Path, needed: Sequence[str]) -> Iterator[Rows]:
    """In pieces, so that its size does not matter. Empty rows and comments are passed over."""
    lines = _lines(path, needed)
    some = list(islice(lines, _ROWS_AT_ONCE))
    if not (header := find_header(some, needed)):
        columns = f"the columns {', '.join(needed):.200}" if needed else "the names of its columns"
        raise QdistError(f"{path} has no header line with {columns}; add one.")
    number, separator, written = header
    names = [_column_name(name, place) for place, name in enumerate(written)]
    if len(set(names)) < len(names):
        raise QdistError(f"{path}, line {number}: two columns have one name; rename or remove one.")
    stated: dict[str, str] = {}
    start, found = 1, False
    while some:
        numbers: list[int] = []
        for line_number, line in enumerate(some, start):
            if line.startswith(("# ", "##")):
                _note_comment(line, stated, f"{path}, line {line_number}", among_rows=found or bool(numbers))
            elif line_number > number and line.strip(_BLANK):
                numbers.append(line_number)
        if numbers:
            found = True
            yield _parsed([some[n - start] for n in numbers], numbers, separator, names, path)
        start, some = start + len(some), list(islice(lines, _ROWS_AT_ONCE))
    if not found:
        raise QdistError(f"{path} has no rows below its header; check the file.")


def read_whole_table(path: Path, needed: Sequence[str]) -> Rows:
    return Rows.stacked(list(read_table(path, needed)))


def _split(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line[:100_000].strip("\r\n")], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip().lstrip("# ") for cell in cells]


def _column_name(written: str, place: int) -> str:
    return f"{UNNAMED} {place + 1}" if not written or written.lower().startswith("unnamed: ") else written


def _note_comment(line: str, stated: dict[str, str], where: str, *, among_rows: bool) -> None:
    """Blocks of rows under `# h = 1` and `# h = 2` are two states, and must not become one."""
    if not (match := _ASSIGNMENT.match(line)):
        return
    name, value = match.groups()
    if stated.setdefault(name, value) != value and among_rows:
        raise QdistError(
            f"{where}: a comment changes {name!r:.40} between rows; make it a column, or remove the comment."
        )


def _parsed(lines: list[str], numbers: list[int], separator: str, names: list[str], path: Path) -> Rows:
    import pandas as pd

    width = max(len(names), 1 + max(line.count(separator) for line in lines))
    try:
        frame = pd.read_csv(
            io.StringIO("".join(lines)),
            sep=separator,
            names=range(width),
            dtype=object,
            na_filter=False,
            skipinitialspace=True,
        )
    except pd.errors.ParserError:
        unclosed = next((n for n, line in zip(numbers, lines, strict=True) if line.count('"') % 2), numbers[0])
        raise QdistError(f"{path}, line {unclosed}: a quotation mark is never closed; mend that line.") from None
    if len(frame) < len(lines):  # a cell in quotation marks has several lines, or a stray mark has swallowed rows
        numbers = _first_lines_of_rows(lines, numbers, separator, len(names), path)
    cells = [list(map(str.strip, column)) for column in frame.to_numpy().T.tolist()]
    rows = Rows(dict(zip(names, cells, strict=False)), lambda row: f"{path}, line {numbers[row]}")
    for place in range(len(names), width):
        if any(cells[place]):
            row = next(row for row, cell in enumerate(cells[place]) if cell)
            raise QdistError(
                f"{rows.where(row)}: {place + 1} cells where the header has {len(names)}; mend or remove that line, "
                "and write decimals with a point."
            )
    return rows


def _first_lines_of_rows(lines: list[str], numbers: list[int], separator: str, width: int, path: Path) -> list[int]:
    firsts, quoted = [], False
    for number, line in zip(numbers, lines, strict=True):
        if not quoted:
            firsts.append(number)
        elif line.partition('"')[0].count(separator) >= width - 1:
            raise QdistError(f"{path}, line {firsts[-1]}: a quotation mark is not closed in its row; mend that line.")
        quoted ^= bool(line.count('"') % 2)
    return firsts + firsts[-1:] * len(lines)


def _sheet(path: Path, needed: Sequence[str]) -> list[str]:
    """The one sheet of a workbook that has these columns, as lines of comma-separated text."""
    import pandas as pd

    try:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
        if size > MAX_TEXT:
            raise QdistError(f"{path} unpacks past the limit of {MAX_TEXT >> 20} MB for a workbook; save it as CSV.")
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, na_filter=False, engine="openpyxl")
    except (zipfile.BadZipFile, KeyError, ValueError, SyntaxError, TypeError) as error:
        raise QdistError(f"{path} is not a readable workbook ({first_line(error)}); save it again as .xlsx.") from None
    texts = {
        name: sheet.replace(r"[\r\n]+", " ", regex=True).to_csv(header=False, index=False).splitlines(keepends=True)
        for name, sheet in sheets.items()
    }
    fitting = [name for name, lines in texts.items() if find_header(lines, needed)]
    if len(fitting) > 1:
        raise QdistError(f"{path} has such a table on the sheets {', '.join(fitting):.200}; save each as a file.")
    return texts[fitting[0]] if fitting else []
