"""The bases of circuits whose results do not name them."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_json
from qdist.formats.tables import has_header, read_whole_table
from qdist.number_tables import split_lines


@dataclass
class Bases:
    """One for each circuit, as the user wrote them. Several files take theirs in turn, or each takes all."""

    written: list[str]
    source: str
    taken: int = 0

    @classmethod
    def read(cls, given: Any) -> "Bases":
        """From a list, or a file: a JSON list, a table with a column `basis`, or one a line."""
        source, listed = "bases=", given
        if isinstance(given, str | os.PathLike):
            path = Path(given).expanduser()
            source, listed = str(path), _listed_in(path)
        is_list = isinstance(listed, list | tuple | np.ndarray) and np.ndim(np.array(listed, object)) == 1
        if not is_list or not len(listed) or not all(isinstance(basis, str) and basis.strip() for basis in listed):
            raise QdistError(f"{source} must list a string such as XZZ for each circuit.")
        return cls([str(basis) for basis in listed], source)

    def take(self, circuits: int, source: object) -> list[str]:
        start = 0 if circuits == self.taken == len(self.written) else self.taken
        self.taken = start + circuits
        if self.taken > len(self.written):
            raise QdistError(
                f"{self.source} has {len(self.written)} bases, and {source} brings the circuits to {self.taken}; give "
                "one for each, a line each."
            )
        return self.written[start : self.taken]

    def require_all_taken(self, format: str) -> None:
        if not self.taken:
            raise QdistError(f"--bases is for circuits whose results name none; leave it out for this {format} data.")
        if self.taken < len(self.written):
            raise QdistError(
                f"{self.source} has {len(self.written)} bases; give one for each of {self.taken} circuits."
            )


def _listed_in(path: Path) -> Any:
    if ".json" in map(str.lower, path.suffixes):
        return read_json(path)
    if not has_header(path, ["basis"]):
        return ["".join(words) for _, words, _ in split_lines(path)]
    return list(read_whole_table(path, ["basis"])["basis"])
