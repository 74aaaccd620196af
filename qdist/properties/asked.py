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
from qdist.properties.spatial import SpatialProperty
from qdist.properties.states import Depolarised, PairState, State
from qdist.schema.geometry import Geometry
from qdist.schema.pauli import PauliSum
from qdist.schema.space import RecordSpace


@dataclass(frozen=True)
class Properties:
    named: tuple[Property, ...] = ()
    """Those of one kind stand together. With none, the properties of all pairs are meant."""

    @classmethod
    def read(cls, system: Geometry | int, **given: Any) -> "Properties":
        """From the keywords of `PROPERTIES`, each with one thing or a list of them. A number of sites is a chain."""
        if strange := sorted(given.keys() - PROPERTIES.keys()):
            raise unknown("argument", strange[0], PROPERTIES, ", or see the function's help")
        named: list[Property] = []
        for keyword in (keyword for keyword in PROPERTIES if given.get(keyword) is not None):
            kind = resolve_name(f"qdist.properties.{PROPERTIES[keyword].kind}")
            for one in [given[keyword]] if kind.is_one(given[keyword]) else given[keyword]:
                named += kind.read_on(one, system) if isinstance(system, Geometry) else kind.read(one, system)
        names = list(dict.fromkeys(item.name for item in named))
        return cls(tuple(sorted(named, key=lambda item: names.index(item.name))))

    @property
    def all_pairs(self) -> bool:
        return not self.named

    @cached_property
    def need_only_pairs(self) -> bool:
        """Whether the states of all pairs of sites determine them."""
        strings = (string for operator in self.observables for _, string in operator.terms)
        return all(len(part) <= 2 for parts in (strings, (item.sites for item in self.local)) for part in parts)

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
    def spatial(self) -> tuple[SpatialProperty, ...]:
        return tuple(item for item in self.named if isinstance(item, SpatialProperty))

    @cached_property
    def tables(self) -> tuple[Sites, ...]:
        """The groups of sites whose joint distribution is needed."""
        return tuple(dict.fromkeys(item.sites for item in self.local if not item.is_wide))

    def columns(self, name: str) -> list[tuple[Property, str]]:
        """What each column of that result is of, and its label."""
        return [(item, label) for item in self.by_name[name] for label in item.labels]

    def bounds(self, space: RecordSpace) -> dict[str, np.ndarray]:
        """The least and the most (2, …) that each value of each result can be."""
        if self.all_pairs:
            return {item.name: np.array(item.bounds(space.sites), float) for item in pair_properties(space)}
        return self.named_bounds

    @cached_property
    def named_bounds(self) -> dict[str, np.ndarray]:
        return {
            name: np.hstack([np.reshape(item.bounds, (2, -1)) * np.ones(len(item.labels)) for item in items])
            for name, items in self.by_name.items()
        }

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
        found = {Observable.name: self._observables_of(state)} if self.observables else {}
        of_pairs = PairState(state.pair_paulis()) if self.spatial else state
        for name, items in self.by_name.items():
            if name != Observable.name:
                source = of_pairs if isinstance(items[0], SpatialProperty) else state
                found[name] = np.hstack([item.of_state(source) for item in items])
        return found

    def _observables_of(self, state: State) -> np.ndarray:
        """All their strings are read at once, since that shares the work on those that are alike."""
        strings, owners, places, weights = self._terms
        return np.bincount(owners, weights * state.expectations(strings)[places], len(self.observables))

    @cached_property
    def _terms(self) -> tuple[PauliSum, np.ndarray, np.ndarray, np.ndarray]:
        """The distinct strings; and of each term, its observable, its place among those strings, and its weight."""
        terms = [(owner, *term) for owner, operator in enumerate(self.observables) for term in operator.terms]
        place = {string: number for number, string in enumerate(dict.fromkeys(string for *_, string in terms))}
        owners, places = np.array([(owner, place[string]) for owner, _, string in terms], int).reshape(-1, 2).T
        return PauliSum(tuple((1.0, string) for string in place)), owners, places, np.array([t[1] for t in terms])

    def beside(self, observables: Sequence[PauliSum]) -> "Properties":
        """With these observables before all else."""
        return Properties((*map(Observable, observables), *self.named))

    def split(self, most: int) -> "list[Properties]":
        """The same properties in the same order, with up to `most` tables in each part."""
        if len(self.tables) <= most:
            return [self]
        parts = [self.local[start : start + most] for start in range(0, len(self.local), most)]
        observables = tuple(self.by_name.get(Observable.name, ()))
        return [Properties(part) for part in (observables, *parts, self.spatial) if part]

    def wide_columns(self, name: str) -> np.ndarray:
        """Which of that result's are."""
        if self.all_pairs:
            return np.array(False)
        return np.array([item.is_wide for item, _ in self.columns(name)])

    def without_wide(self) -> "Properties":
        return Properties(tuple(item for item in self.named if not item.is_wide))

    def site_by_site(self) -> "Properties":
        """The single-site parts of these properties."""
        factors = {factor for operator in self.observables for _, string in operator.terms for factor in string}
        factors |= {(site, axis) for item in self.spatial for axis in item.axes for site in item.sites}
        sites = {site for table in self.tables for site in table}
        singles = [Observable(PauliSum.of([(1, [factor])])) for factor in sorted(factors)]
        return Properties((*singles, *(Entropy((site,)) for site in sorted(sites))))
