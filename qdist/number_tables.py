"""Tables of numbers in text files, as people save them."""

import io
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_text

_SEPARATORS = str.maketrans(dict.fromkeys(',;|"', " "))
_COMMENT = re.compile(r"#(?!N/A|[A-Z/0]+[!?]).*")  # a spreadsheet's error, such as #DIV/0!, is none
_DECIMAL_COMMA = re.compile(r"^[^.,]*\d,\d[^.]*$")


def split_lines(path: Path) -> Iterator[tuple[int, list[str], str]]:
    """Each line's number, words and text. Words end at white space, commas or semicolons, and lines at #."""
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if words := _COMMENT.sub("", line).translate(_SEPARATORS).split():
            yield number, words, line


def _plain_table(text: str) -> np.ndarray | None:
    """NumPy is far faster at a table that has only numbers and blanks."""
    if not text.strip() or text.encode().translate(None, b"0123456789.e+- \t\n"):
        return None
    try:
        return np.loadtxt(io.StringIO(text), ndmin=2)
    except ValueError:
        return None


def read_numbers(path: Path, columns: int | None = None) -> np.ndarray:
    """A table (rows, columns). Lines above it that are mostly words, a title or a header, are passed over."""
    if (plain := _plain_table(read_text(path))) is not None and columns in (None, plain.shape[1]):
        return plain
    rows: list[list[float]] = []
    for number, words, line in split_lines(path):
        try:
            row = [float(word) for word in words]
        except ValueError:
            if not rows and 2 * sum(word[0] in "+-.0123456789" for word in words) < len(words):
                continue
            raise QdistError(f"{path}, line {number}: {line.strip()!r:.50} is not a row of numbers; mend it.") from None
        columns = columns or len(row)
        if len(row) != columns:
            hint = "write decimals with a point" if _DECIMAL_COMMA.match(line) else "mend or remove that line"
            raise QdistError(f"{path}, line {number}: {len(row)} values where {columns} are expected; {hint}.")
        rows.append(row)
    if not rows:
        raise QdistError(f"{path} holds no numbers; restore it, or remove it.")
    return np.array(rows)
