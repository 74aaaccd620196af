"""A table's cells as text, and what they say."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.formats.quantities import plain_number, quantity
from qdist.schema.conditions import ConditionTable, Names
from qdist.schema.geometry import Condition

UNNAMED = "unnamed column"
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([.,]\d{3})+(?!\d)")


@dataclass(frozen=True)
class Rows:
    """Some rows of a table: the cells of each column by its name, and where each row came from."""

    columns: dict[str, Sequence[str]]
    where: Callable[[int], str]
    nested: frozenset[str] = frozenset()
    """Columns that lay deep in a JSON entry, among its metadata."""
    jobs: np.ndarray | None = None
    """The number of each row's job, where the file tells jobs apart."""

    @classmethod
    def of(cls, table: Any, source: str) -> "Rows":
        """From a pandas table, or a mapping of names to columns; a single value stands for a whole column."""
        names = [str(name) for name in table]
        if len(set(names)) < len(names):
            raise QdistError(f"two columns of {source} have one name; rename or remove one.")
        given = {str(name): table[name] for name in table}
        if not isinstance(table, Mapping):  # a pandas index that has a name is a column too
            index = table.index
            given = {str(name): index.get_level_values(name) for name in index.names if name is not None} | given
        try:
            columns = np.broadcast_arrays(*map(np.ravel, given.values()))
        except ValueError:
            raise QdistError(f"the columns of {source} differ in length; give each as many values.") from None
        cells = (list(map(str, column.tolist())) for column in columns)
        return cls(dict(zip(given, cells, strict=True)), lambda row: f"{source}, row {row}")

    @classmethod
    def stacked(cls, parts: Sequence["Rows"], sizes: Sequence[int] | None = None) -> "Rows":
        """One below another, with columns matched by name. A part that lacks a column has empty cells there."""
        starts = [0, *accumulate(sizes or map(len, parts))]
        columns: dict[str, list[str]] = {}
        for part, start in zip(parts, starts, strict=False):
            known = list(columns)
            for name, place in zip(part.columns, Names(known).places_of(list(part.columns)), strict=True):
                if place is None:
                    columns[name] = [""] * starts[-1]
                columns[name if place is None else known[place]][start : start + len(part)] = part[name]
        places = [part.where for part in parts]

        def where(row: int) -> str:
            number = bisect_right(starts, row) - 1
            return places[number](row - starts[number])

        return cls(dict(columns), where, frozenset().union(*(part.nested for part in parts)))

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: str) -> Sequence[str]:
        return self.columns[self.name(name) or name]

    @cached_property
    def _names(self) -> tuple[Names, list[str]]:
        return Names(self.columns), list(self.columns)

    def name(self, wanted: str) -> str | None:
        """The column called that, in any letter case."""
        index, names = self._names
        place = index.place(wanted)
        return None if place is None else names[place]

    def take(self, rows: Sequence[int]) -> "Rows":
        columns: dict[str, Sequence[str]] = {name: [cells[row] for row in rows] for name, cells in self.columns.items()}
        return Rows(columns, lambda row: self.where(rows[row]), self.nested)

    def only(self, names: Iterable[str]) -> "Rows":
        return replace(self, columns={name: self[name] for name in names})

    def counted(self, name: str | None = None) -> "Rows":
        """With that column as `count`; by default the one called count or counts, if there is one."""
        if not (name := name or self.name("count") or self.name("counts")):
            return self
        others = {key: cells for key, cells in self.columns.items() if key != name and key.lower() != "count"}
        return replace(self, columns=others | {"count": self.columns[name]})

    def codes(self, name: str) -> np.ndarray:
        return codes_of(np.array(self[name], object))

    def numbers(self, name: str) -> np.ndarray:
        """NaN where a cell is no plain number."""
        parsed = {cell: plain_number(cell) for cell in set(self[name])}
        return np.array([parsed[cell] for cell in self[name]])

    def quantities(self, name: str) -> tuple[np.ndarray, str]:
        """The column's values, and their one unit."""
        cells = self[name]
        parsed = {cell: quantity(cell) for cell in dict.fromkeys(cells)}
        unit = next((unit for _, unit in parsed.values() if unit), "")
        for cell, (value, own_unit) in parsed.items():
            if not np.isfinite(value):
                raise self._fault(name, cell, "give a number, such as 0.5, pi/4, 10% or 20 us")
            if own_unit != unit and (value or own_unit):
                raise self._fault(name, cell, f"give the whole column in one unit, such as {unit}")
        with_comma = [cell for cell in parsed if "," in cell]
        if with_comma and all(_THOUSANDS.match(cell.lstrip("+-−")) for cell in with_comma):
            raise QdistError(
                f"{self.where(cells.index(with_comma[0]))}: the comma in {with_comma[0]} may mark decimals or "
                "thousands; write decimals with a point, and no thousands separator."
            )
        return np.array([parsed[cell][0] for cell in cells]) + 0.0, "" if unit == "%" else unit

    def conditions(self, source: str, states: int | None = None) -> ConditionTable:
        """Every column as a condition."""
        read = {name: self.quantities(name) for name in self.columns}
        columns = tuple(Condition(name=name, kind=name, unit=unit) for name, (_, unit) in read.items())
        values = np.array([values for values, _ in read.values()]).reshape(len(read), states or len(self))
        return ConditionTable(columns, values.T, source)

    def counts(self) -> np.ndarray:
        if not self.name("count"):
            return np.ones(len(self), np.int64)
        for cell in dict.fromkeys(self["count"]):
            value = plain_number(cell)
            if not (0 <= value <= 1e15 and value % 1 == 0) or _THOUSANDS.fullmatch(cell):
                raise self._fault("count", cell, "give a whole number of shots, with no thousands separator", "the ")
        return self.numbers("count").astype(np.int64)

    def _fault(self, name: str, cell: str, remedy: str, article: str = "") -> QdistError:
        return QdistError(f"{self.where(self[name].index(cell))}: {article}{name} is {cell!r:.40}; {remedy}.")


def has_columns(given: Any) -> bool:
    """Whether `Rows.of` takes it."""
    return isinstance(given, Mapping) or hasattr(given, "columns")


def codes_of(*columns: np.ndarray) -> np.ndarray:
    """The same number for rows that agree in all these columns, counting from 0 in the order of their first row."""
    from pandas import factorize

    codes = factorize(columns[0])[0]
    for column in columns[1:]:
        codes = factorize(codes * len(codes) + factorize(column)[0])[0]
    return codes
