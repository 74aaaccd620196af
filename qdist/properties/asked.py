"""All that one call asks of a state."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pkgutil import resolve_name
from typing import Any

import numpy as np

from qdist.errors import unknown
from qdist.properties import PROPERTIES
from qdist.properties.base import LocalProperty, Property, Sites
from qdist.properties.entropy import Entropy
from qdist.properties.observable import Observable
from qdist.properties.pairs import pair_properties
from qdist.properties.states import Depolarised, State
from qdist.schema.pauli import PauliSum
from qdist.schema.space import RecordSpace


@dataclass(frozen=True)
class Properties:
    named: tuple[Property, ...] = ()
    """Those of one kind stand together. With none, the properties of all pairs are meant."""

    @classmethod
    def read(cls, sites: int, **given: Any) -> "Properties":
        """From the keywords of `PROPERTIES`, each with one thing or a list of them."""
        if strange := sorted(given.keys() - PROPERTIES.keys()):
            raise unknown("argument", strange[0], PROPERTIES, ", or see the function's help")
        named: list[Property] = []
        for keyword in (keyword for keyword in PROPERTIES if given.get(keyword) is not None):
            kind = resolve_name(f"qdist.properties.{PROPERTIES[keyword].kind}")
            for one in [given[keyword]] if kind.is_one(given[keyword]) else given[keyword]:
                named += kind.read(one, sites)
        return cls(tuple(named))

    @property
    def all_pairs(self) -> bool:
        return not self.named

    @cached_property
    def by_name(self) -> dict[str, list[Property]]:
        return {name: list(items) for name, items in groupby(self.named, lambda item: item.name)}

    @cached_property
    def observables(self) -> tuple[PauliSum, ...]:
        return tuple(item.operator for item in self.named if isinstance(item, Observable))

    @cached_property
    def local(self) -> tuple[LocalProperty, ...]:
        return tuple(item for item in self.named if isinstance(item, LocalProperty))

    @cached_property
    def tables(self) -> tuple[Sites, ...]:
        """The groups of sites whose joint distribution is needed."""
        return tuple(dict.fromkeys(item.sites for item in self.local))

    def columns(self, name: str) -> list[tuple[Property, str]]:
        """What each column of that result is of, and its label."""
        return [(item, label) for item in self.by_name[name] for label in item.labels]

    def half_ranges(self, space: RecordSpace) -> dict[str, np.ndarray]:
        """For each result: one for each column, or one for all pairs."""
        if self.all_pairs:
            return {item.name: np.array(item.half_range) for item in pair_properties(space)}
        return {name: np.array([item.half_range for item, _ in self.columns(name)]) for name in self.by_name}

    def nonlinear(self, space: RecordSpace) -> set[str]:
        """The names of the results that are not linear in the state."""
        return {item.name for item in self.named or pair_properties(space) if not item.is_linear}

    def of_states(self, states: Sequence[State], space: RecordSpace) -> dict[str, np.ndarray]:
        """Exact values by name, with a row for each state."""
        rows = [self._of_state(Depolarised(state) if self.local else state, space) for state in states]
        return {name: np.array([row[name] for row in rows], float) for name in rows[0]}

    def _of_state(self, state: State, space: RecordSpace) -> dict[str, np.ndarray]:
        if self.all_pairs:
            paulis = state.pair_paulis()
            return {item.name: item.of_paulis(paulis) for item in pair_properties(space)}
        return {name: np.hstack([item.of_state(state) for item in items]) for name, items in self.by_name.items()}

    def split(self, most: int) -> "list[Properties]":
        """The same properties in the same order, with up to `most` tables in each part."""
        if len(self.tables) <= most:
            return [self]
        parts = [self.local[start : start + most] for start in range(0, len(self.local), most)]
        return [Properties(part) for part in (tuple(self.by_name.get(Observable.name, ())), *parts) if part]

    def site_by_site(self) -> "Properties":
        """The single-site parts of these properties."""
        factors = {factor for operator in self.observables for _, string in operator.terms for factor in string}
        sites = {site for table in self.tables for site in table}
        singles = [Observable(PauliSum.of([(1, [factor])])) for factor in sorted(factors)]
        return Properties((*singles, *(Entropy((site,)) for site in sorted(sites))))
