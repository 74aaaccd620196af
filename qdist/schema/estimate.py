"""A value with its error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Values, each with one standard error. Indexing it indexes both."""

    value: np.ndarray
    error: np.ndarray
    sampling_error: np.ndarray | None = None
    """Of a prediction from a model's samples: the part of the error that more of them would remove."""
    spread: np.ndarray | None = None
    """Of a prediction: the error that the model by itself would claim."""
    checked: np.ndarray | None = None
    """Of a prediction: whether shots could have shown each value wrong."""

    @classmethod
    def exact(cls, value: np.ndarray) -> "Estimate":
        return cls(value, np.zeros_like(value))

    @classmethod
    def joined(cls, parts: Sequence["Estimate"], join: Callable[[list[np.ndarray]], np.ndarray]) -> "Estimate":
        return cls(**{field: join([part.fields[field] for part in parts]) for field in parts[0].fields})

    @property
    def variance(self) -> np.ndarray:
        return self.error**2

    @property
    def fields(self) -> dict[str, np.ndarray]:
        """The arrays that it has."""
        return {name: array for name, array in vars(self).items() if array is not None}

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Estimate":
        """With its arrays rearranged alike."""
        return Estimate(**{name: change(array) for name, array in self.fields.items()})

    def with_values(self, values: np.ndarray, slopes: np.ndarray) -> "Estimate":
        """Of a function of it, which has these values, and slopes of these sizes."""
        errors = {name: array * slopes for name, array in self.fields.items() if name not in ("value", "checked")}
        return replace(self, value=values, **errors)

    def constant(self, values: np.ndarray) -> "Estimate":
        """Values that are certain, with the same fields."""
        errors = {
            name: np.zeros(values.shape) if name != "checked" else np.ones(values.shape, bool) for name in self.fields
        }
        return Estimate(**errors | {"value": values})

    def __getitem__(self, index: Any) -> "Estimate":
        return self.map(lambda array: array[index])

    def __setitem__(self, index: Any, other: "Estimate") -> None:
        self.value[index], self.error[index] = other.value, other.error

    def __repr__(self) -> str:
        if np.size(self.value) == 1:
            mark = "" if self.checked is None or self.checked.all() else " (unchecked)"
            return f"{np.ravel(self.value)[0]:.5g} ± {np.ravel(self.error)[0]:.2g}{mark}"
        some = self.error[:: 1 + len(self.error) // 20]
        typical = np.median(some[some > 0]) if (some > 0).any() else 0
        return f"{self.value.shape}: typical error {typical:.2g}"


Estimates = dict[str, Estimate]
"""By the name of the property."""


def stack(rows: Sequence[Estimates], join: Callable[[list[np.ndarray]], np.ndarray] = np.stack) -> Estimates:
    """One row for each state; or with `np.concatenate`, end to end. Each name comes from those `rows` that have it."""
    names = dict.fromkeys(name for row in rows for name in row)
    return {name: Estimate.joined([row[name] for row in rows if name in row], join) for name in names}


def row_of(estimates: Estimates, state: int) -> Estimates:
    """Views, so that a large table can be changed in place."""
    return {name: estimate[state] for name, estimate in estimates.items()}
