"""The values of conditions, with their names."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from qdist.errors import QdistError
from qdist.schema.geometry import Condition, Geometry, place_in_name

FEW_CONDITIONS = 4
"""With fewer states, none can be spared to check a model on."""


class Names:
    """Finds a name as it is written or else, where only one fits, in another letter case or as J_1_0 for J_0_1."""

    def __init__(self, names: Iterable[str]) -> None:
        self.places = {name: place for place, name in enumerate(names)}
        self.alike = defaultdict(list)
        for name, place in self.places.items():
            self.alike[spelling(name)].append(place)

    def place(self, name: str) -> int | None:
        if name in self.places:
            return self.places[name]
        alike = self.alike.get(spelling(name), [])
        return alike[0] if len(alike) == 1 else None

    def places_of(self, wanted: Sequence[str]) -> list[int | None]:
        """No column stands for two names: where both h and H are wanted, a lone h is not H too."""
        taken = {self.places[name] for name in wanted if name in self.places}
        places = []
        for name in wanted:
            place = self.place(name)
            places.append(place if name in self.places or place not in taken else None)
            if place is not None:
                taken.add(place)
        return places


def spelling(name: str) -> tuple[str, frozenset[int]]:
    """Equal for names that mean the same."""
    kind, sites = place_in_name(name)
    return kind.lower(), frozenset(sites)


@dataclass(frozen=True, eq=False)
class ConditionTable:
    """A row for each state, and a column for each condition."""

    columns: tuple[Condition, ...]
    values: np.ndarray
    """(N, p)"""
    source: str
    """Where it came from, for messages."""
    has_names: bool = True
    """A bare array has none, and its columns are called x0, x1, …"""

    @classmethod
    def of(cls, values: np.ndarray, source: str, names: Sequence[str] | None = None) -> "ConditionTable":
        """From an array (N, p)."""
        if values.dtype.kind not in "fiub":
            raise QdistError(f"{source} holds {values.dtype} values; conditions must be real numbers.")
        if values.ndim != 2 or not len(values):
            raise QdistError(f"{source} has shape {values.shape}; give (N, p), a row for each state.")
        count = values.shape[1]
        if names is not None and not len(names) == len(set(names)) == count:
            raise QdistError(f"{source} needs {count} different condition_names, one for each column.")
        called = [f"x{column}" for column in range(count)] if names is None else names
        columns = tuple(Condition(name=name, kind=name) for name in called)
        return cls(columns, values.astype(np.float64), source, names is not None)

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    def require_finite(self) -> None:
        if not np.isfinite(self.values).all():
            row, column = np.argwhere(~np.isfinite(self.values))[0]
            raise QdistError(
                f"{self.source} has {self.values[row, column]} in row {row}, column {column} ({self.names[column]}); "
                "give a finite value, or leave that row out."
            )

    def values_for(self, wanted: Sequence[Condition], *, ignore_others: bool = True) -> np.ndarray:
        """The values (N, len(wanted)) of these conditions: by name, or by position where either side has no names."""
        names = [condition.name for condition in wanted]
        places = Names(self.names).places_of(names)
        if not self.has_names or (None in places and (are_numbered(names) or are_numbered(self.names))):
            if len(self.columns) != len(wanted):
                raise QdistError(f"{self.source} has {len(self.columns)} columns; give {len(wanted)} ({_few(names)}).")
            places = list(range(len(wanted)))
        found = []
        for condition, place in zip(wanted, places, strict=True):
            if place is None:
                has = _few(self.names) or "none"
                raise QdistError(f"{self.source} lacks the condition {condition.name!r}, and has {has}; add it.")
            self._require_same_meaning(self.columns[place], condition)
            found.append(place)
        others = [] if ignore_others else sorted(set(range(len(self.columns))) - set(found))
        for place in others:
            if np.ptp(self.values[:, place]):
                raise QdistError(
                    f"{self.source} varies {self.names[place]!r}, which the run does not know; give data with its "
                    f"conditions only ({_few(names) or 'none'})."
                )
        chosen = ConditionTable(tuple(wanted), self.values[:, found], self.source)
        chosen.require_finite()
        return chosen.values

    def _require_same_meaning(self, given: Condition, wanted: Condition) -> None:
        if given.unit and given.unit != wanted.unit:
            expected = f"in {wanted.unit}" if wanted.unit else "as plain numbers, in the unit of the training data"
            raise QdistError(f"{self.source} has {given.name} in {given.unit}; give it {expected}.")
        if given.sites and wanted.sites and set(given.sites) != set(wanted.sites):
            raise QdistError(
                f"{self.source} has {given.name} on the sites {list(given.sites)}, where {wanted.name} lies on "
                f"{list(wanted.sites)}; import both with one geometry, or with names such as J_0_1."
            )


def conditions_of(geometry: Geometry, values: np.ndarray, source: object) -> ConditionTable:
    return ConditionTable(geometry.conditions, values, str(source))


def are_numbered(names: Sequence[str]) -> bool:
    """Whether these are the names that the columns of a bare array get."""
    return bool(names) and all(re.fullmatch(r"x\d+", name) for name in names)


def _few(names: Sequence[str]) -> str:
    return ", ".join(names if len(names) < 6 else [names[0], "…", names[-1]])[:200]


def time_column(names: Sequence[str], name: str | None = None) -> int | None:
    """Which of these conditions is the time: that of this `name`, or else `t` or `time` in any letter case."""
    plain = [own.lower() for own in names]
    for wanted, among in [(name, names)] if name else [("t", names), ("time", plain)]:
        if wanted in among:
            return list(among).index(wanted)
    return None
