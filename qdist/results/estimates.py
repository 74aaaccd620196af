"""Properties with their errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, combinations, pairwise
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from qdist.errors import QdistError
from qdist.properties.asked import Properties
from qdist.properties.base import Property
from qdist.properties.spatial import SpatialProperty
from qdist.results.arrays import NamedArrays
from qdist.schema.estimate import Estimate, Estimates, row_of

if TYPE_CHECKING:
    from qdist.reports.estimate_plots import Curves
    from qdist.reports.plots import Figure
    from qdist.reports.spatial_plots import Field

ErrorKind = Literal["exact", "statistical", "sampling-only", "sampling and model"]
_MOST_MAPS, _MOST_SERIES, _MOST_NAMED = 4, 8, 4
_MEANING = {
    "exact": "none: the values are those of the given state",
    "statistical": "one standard error of the measured shots",
    "sampling-only": "sampling error only: these are a model's samples, and its own error is not included "
    "(`qdist predict` includes it)",
    "sampling and model": "one standard error, with both sampling and model error",
}


@dataclass(frozen=True, eq=False, repr=False)
class Results(NamedArrays):
    """Arrays by name, one row a state: `results["correlation"]`, `results["correlation_error"]`, …

    `results.estimates["correlation"]` has both, as `.value` and `.error`.
    """

    estimates: Estimates
    conditions: np.ndarray
    condition_names: list[str]
    properties: Properties
    error_kind: ErrorKind
    notes: tuple[str, ...] = ()
    outside: np.ndarray | None = None
    """(N,), of a prediction: whether each state lies outside the training range."""

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        estimates = dict(self.estimates)
        arrays: dict[str, np.ndarray] = {}
        for item, own in self._by_property():
            fields = {field: item.also_as(array) for field, array in own.fields.items()}
            estimates |= {key: Estimate(**{f: fields[f][key] for f in fields}) for key in fields["value"]}
        for name, estimate in estimates.items():
            arrays |= {
                name if field == "value" else f"{name}_{field}": array for field, array in estimate.fields.items()
            }
        places = [item.places for item in self.properties.named]
        for key in dict.fromkeys(key for own in places for key in own):
            arrays[key] = np.concatenate([own[key] for own in places if key in own])
        return arrays if self.outside is None else arrays | {"outside_training_range": self.outside}

    def rows(self, *more: str) -> Iterator[tuple[Any, ...]]:
        """(state, property, what it is of, value, error), with each pair once; and any `more` of its fields."""
        for name, estimate in self.estimates.items():
            arrays = [estimate.fields[field] for field in ("value", "error", *more)]
            for state, own in enumerate(zip(*arrays, strict=True)):
                for index, label in self._labels(name):
                    yield state, name, label, *(array[index].item() for array in own)

    def about(self) -> dict[str, Any]:
        kinds = {name: items[0].labels_name for name, items in self.properties.by_name.items()}
        return {
            "conditions": self.conditions,
            "condition_names": np.array(self.condition_names, str),
            **{key: [label for _, label in self._labels(name)] for name, key in kinds.items() if key},
            "error_kind": self.error_kind,
            "notes": np.array(self.notes, str),
        }

    def table(self) -> Iterator[list[Any]]:
        # With many conditions a row, such as all the couplings, only the row's number is repeated.
        shown = len(self.condition_names) if len(self.condition_names) <= 32 else 0
        flags = {} if self.outside is None else {"outside_training_range": self.outside}
        more = [field for field in ("checked", "spread") if field in next(iter(self.estimates.values())).fields]
        names = self.condition_names[:shown]
        yield ["condition", *names, "property", "of", "value", "error", "error_kind", *flags, *more]
        for state, *cells in self.rows(*more):
            marks = [flag[state] for flag in flags.values()]
            yield [state, *self.conditions[state, :shown], *cells[:4], self.error_kind, *marks, *cells[4:]]

    def plot(self, state: int | None = None, *, measured: "Results | None" = None) -> "Figure":
        """Named properties along the condition that varies, with any `measured` ones beside them.

        Functions in space are also drawn as maps: of one `state`, or else of a few. For all pairs, the matrices of one
        `state`, by default the first.
        """
        from qdist.reports.estimate_plots import curves_figure, pairs_figure  # they bring matplotlib
        from qdist.reports.plots import styled
        from qdist.reports.spatial_plots import spatial_figure

        count = len(self.conditions)
        if state is not None and not 0 <= state < count:
            raise QdistError(f"state={state} is not among the states 0 to {count - 1}.")
        if self.properties.all_pairs:
            return styled(pairs_figure, row_of(self.estimates, state or 0), self._state_name(state or 0))
        label, drawn = self._along(measured)
        states = np.linspace(0, count - 1, min(count, _MOST_MAPS)).round().astype(int) if state is None else [state]
        if maps := list(zip(*map(self.fields, states), strict=True)):
            is_all_mapped = count == 1 and len(maps) == len(self.properties.named)
            return styled(spatial_figure, maps, label, [] if is_all_mapped else drawn)
        return styled(curves_figure, label, drawn)

    def of_states(self, states: slice | np.ndarray) -> "Results":
        estimates = {name: estimate[states] for name, estimate in self.estimates.items()}
        outside = None if self.outside is None else self.outside[states]
        return replace(self, estimates=estimates, conditions=self.conditions[states], outside=outside)

    def telling(self) -> list[int]:
        """Which of the values `by_label` a plot follows: all, but only a few of a function in space."""
        found, first = [], 0
        for item, own in self._by_property():
            found += [first + number for number in item.telling(own.value)]
            first += len(item.labels)
        return found

    def curves(self, column: int | None, shown: list[int], *, is_line: bool = False) -> "Curves":
        """Some of the values `by_label` along one condition, or else along the states' numbers."""
        from qdist.reports.estimate_plots import Curves

        x = np.arange(len(self.conditions)) if column is None else self.conditions[:, column]
        values, bounds = self.by_label(), np.hstack(list(self.properties.named_bounds.values()))
        return Curves(x, [values[number] for number in shown], bounds[:, shown], self._source, is_line)

    def fields(self, state: int) -> "list[Field]":
        """One state's functions in space."""
        from qdist.reports.spatial_plots import Field

        title = self._values_of(state, range(len(self.condition_names)), 4) or f"condition {state}"
        return [
            Field(item.symbol.format(item.letters), title, key, places, own[state], item.bounds, self._source)
            for item, own in self._by_property()
            for key, places in item.places.items()
            if isinstance(item, SpatialProperty) and len(places) > 1
        ]

    @property
    def _source(self) -> Any:
        return {"sampling and model": "prediction", "exact": "model"}.get(self.error_kind, "shots")

    def _along(self, measured: "Results | None") -> "tuple[str, list[Curves]]":
        """The name of the horizontal axis, and what is drawn along it."""
        shown, both = self.telling(), [self] if measured is None else [self, measured]
        if (column := self._axis()) is not None:
            return self.condition_names[column], [results.curves(column, shown, is_line=True) for results in both]
        # A grid is drawn along its finest condition, with a colour for each value of the others.
        counts = np.array([len(np.unique(values)) for values in self.conditions.T], int)
        finest = int(counts.argmax()) if len(counts) else 0
        others = [number for number in np.flatnonzero(counts > 1).tolist() if number != finest]
        series, firsts = np.unique(self.conditions[:, others], axis=0, return_index=True)
        if not 0 < len(others) <= _MOST_NAMED or len(series) > min(_MOST_SERIES, len(self.conditions) / 3):
            return "state", [self.curves(None, shown)]
        drawn = []
        for number, (values, first) in enumerate(zip(series, firsts, strict=True)):
            for results in both:
                if (is_own := np.isclose(results.conditions[:, others], values).all(1)).any():
                    curves = results.of_states(is_own).curves(finest, shown, is_line=True)
                    drawn.append(replace(curves, series=(self._values_of(first, others, 4), f"C{number}")))
        return self.condition_names[finest], drawn

    def _by_property(self) -> Iterator[tuple[Property, Estimate]]:
        """Each named one with its values (N, labels)."""
        for name, items in self.properties.by_name.items():
            stops = accumulate((len(item.labels) for item in items), initial=0)
            for item, (start, stop) in zip(items, pairwise(stops), strict=True):
                yield item, self.estimates[name][:, start:stop]

    def described(self, room: int) -> str:
        """Each value if they fit, and else each property's typical error."""
        notes = [f"error bars: {_MEANING[self.error_kind]}", *self.notes]
        if unknown := sum(int(np.isnan(estimate.value).sum()) for estimate in self.estimates.values()):
            notes.insert(0, f"{unknown:,} values are NaN: too few shots measured the bases that they need")
        checks = [e.checked | np.isnan(e.value) for e in self.estimates.values() if e.checked is not None]
        if unchecked := sum(int((~checked).sum()) for checked in checks):
            reason = "no shots could have shown them wrong, so each error is half its range"
            notes.insert(0, f"{unchecked:,} values are unchecked: {reason}")
        summary = [f"{name} {estimate!r}" for name, estimate in self.estimates.items()]
        if self.properties.all_pairs or sum(estimate.value.size for estimate in self.estimates.values()) > 100:
            return "\n".join(summary + notes)
        columns = self.by_label()
        each = [
            f"{self._state_name(n)}: {label} = {own[n]}" for label, own in columns for n in range(len(self.conditions))
        ]
        whole = "\n".join(each + notes)
        return whole if len(whole) <= room else "\n".join(summary + notes)

    def _state_name(self, state: int) -> str:
        values = self._values_of(state, range(len(self.condition_names)), 6)
        return f"condition {state} ({values})" if values else f"condition {state}"

    def _values_of(self, state: int, columns: Sequence[int], digits: int) -> str:
        """Of these conditions, by name; nothing if they are many."""
        named = (f"{self.condition_names[column]}={self.conditions[state, column]:.{digits}g}" for column in columns)
        return ", ".join(named) if len(columns) <= _MOST_NAMED else ""

    def _axis(self) -> int | None:
        """The condition that varies, if just one does or all that do are equal."""
        varying = np.flatnonzero(np.ptp(self.conditions, axis=0))
        if not len(varying):
            return 0 if len(self.condition_names) == 1 else None
        return None if np.ptp(self.conditions[:, varying], axis=1).any() else int(varying[0])

    def by_label(self) -> list[tuple[str, Estimate]]:
        """Each named value (N,), as it is shown."""
        return [
            (item.symbol.format(label[:60]), self.estimates[name][:, number])
            for name in self.properties.by_name
            for number, (item, label) in enumerate(self.properties.columns(name))
        ]

    def _labels(self, name: str) -> Iterator[tuple[Any, str]]:
        """Each value's index and label. Those of pairs are many, and are made as they are needed."""
        if not self.properties.all_pairs:
            return enumerate(label for _, label in self.properties.columns(name))
        shape = self.estimates[name].value.shape
        if len(shape) == 2:
            return ((i, str(i)) for i in range(shape[1]))
        return (((i, j), f"{i} {j}") for i, j in combinations(range(shape[1]), 2))
