"""Properties with their errors."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Literal

import numpy as np

from qdist.formats.arrays import NamedArrays
from qdist.shadows.properties import Properties, value_names

ErrorKind = Literal["statistical", "sampling-only", "sampling and model"]
_MEANING = {
    "statistical": "one standard error of the measured shots",
    "sampling-only": "sampling error only: these are a model's samples, and its own error is not included "
    "(`qdist predict` includes it)",
    "sampling and model": "one standard error, with both sampling and model error",
}


@dataclass(frozen=True, eq=False)
class Results(NamedArrays):
    """Arrays by name, one row a condition: `results["correlation"]`, `results["correlation_error"]`, …"""

    conditions: np.ndarray
    condition_names: list[str]
    properties: Properties
    error_kind: ErrorKind
    notes: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        """Each density matrix also stands by itself, as `density_0_1` (N, d, d), with a complex error."""
        start = 0
        for sites in self.properties.densities:
            size, name = 2 ** len(sites), "_".join(map(str, ["density", *sites]))
            for ending in ("", "_error"):
                parts = self[f"density_entries{ending}"][:, start : start + 2 * size**2]
                self.arrays[name + ending] = np.ascontiguousarray(parts).view(complex).reshape(-1, size, size)
            start += 2 * size**2

    def names(self) -> list[str]:
        return list(self.properties.labels()) or value_names(self.arrays)

    def rows(self) -> Iterator[tuple[int, str, str, float, float]]:
        """(condition, property, what it is of, value, error), with each pair once."""
        labels = self.properties.labels()
        for name in self.names():
            for condition, (values, errors) in enumerate(zip(self[name], self[f"{name}_error"], strict=True)):
                for index, label in self._labels(name, labels):
                    yield condition, name, label, float(values[index]), float(errors[index])

    def about(self) -> dict[str, Any]:
        listed = {"observables": "observable_names", "entropies": "subsystems"}
        listed |= {"mutual_information": "mutual_subsystems", "fidelities": "fidelity_targets"}
        return {
            "conditions": self.conditions,
            "condition_names": np.array(self.condition_names, str),
            **{listed[name]: labels for name, labels in self.properties.labels().items() if name in listed},
            "error_kind": self.error_kind,
            "notes": np.array(self.notes, str),
        }

    def table(self) -> Iterator[list[Any]]:
        # With many conditions a row, such as all the couplings, only the row's number is repeated.
        shown = len(self.condition_names) if len(self.condition_names) <= 32 else 0
        flags = [name for name in ("outside_training_range",) if name in self]
        yield ["condition", *self.condition_names[:shown], "property", "of", "value", "error", "error_kind", *flags]
        for condition, *cells in self.rows():
            marks = [self[flag][condition] for flag in flags]
            yield [condition, *self.conditions[condition, :shown], *cells, self.error_kind, *marks]

    def __str__(self) -> str:
        lines = []
        if self.properties.all_pairs or len(self.conditions) * sum(map(len, self.properties.labels().values())) > 100:
            for name in self.names():
                errors = self[f"{name}_error"][:: 1 + len(self.conditions) // 20]
                typical = np.median(errors[errors > 0]) if (errors > 0).any() else np.nan
                lines.append(f"{name} {self[name].shape}: typical error {typical:.2g}")
        else:
            for condition, name, label, value, error in self.rows():
                values = zip(self.condition_names, self.conditions[condition], strict=True)
                named = ", ".join(f"{key}={x:.6g}" for key, x in values) if len(self.condition_names) <= 4 else ""
                where = f"condition {condition}" + f" ({named})" * bool(named)
                lines.append(f"{where}: {spoken(name, label)} = {value:.5g} ± {error:.2g}")
        if unknown := sum(int(np.isnan(self[name]).sum()) for name in self.names()):
            lines.append(f"{unknown:,} values are NaN: too few shots measured the bases that they need")
        return "\n".join([*lines, f"error bars: {_MEANING[self.error_kind]}", *self.notes])

    def _labels(self, name: str, named: dict[str, list[str]]) -> Iterator[tuple[Any, str]]:
        """Each value's index and label. Those of pairs are many, and are made as they are needed."""
        if name in named:
            return enumerate(named[name])
        sites = range(self[name].shape[1])
        if self[name].ndim == 2:
            return ((i, str(i)) for i in sites)
        return (((i, j), f"{i} {j}") for i, j in combinations(sites, 2))


def spoken(name: str, label: str) -> str:
    symbols = {"entropies": "S2({})", "mutual_information": "I2({})", "density_entries": "ρ {}", "fidelities": "F({})"}
    return symbols.get(name, "<{}>").format(label[:60])
