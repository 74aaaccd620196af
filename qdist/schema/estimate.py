"""A value with its error."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False, repr=False)
class Estimate:
    """Values, each with one standard error. Indexing it indexes both."""

    value: np.ndarray
    error: np.ndarray
    sampling_error: np.ndarray | None = None
    """Of a prediction from a model's samples: the part of the error that more of them would remove."""

    @classmethod
    def exact(cls, value: np.ndarray) -> "Estimate":
        return cls(value, np.zeros_like(value))

    @property
    def variance(self) -> np.ndarray:
        return self.error**2

    def map(self, change: Callable[[np.ndarray], np.ndarray]) -> "Estimate":
        """With its arrays rearranged alike."""
        sampling = None if self.sampling_error is None else change(self.sampling_error)
        return Estimate(change(self.value), change(self.error), sampling)

    def __getitem__(self, index: Any) -> "Estimate":
        return self.map(lambda array: array[index])

    def __setitem__(self, index: Any, other: "Estimate") -> None:
        self.value[index], self.error[index] = other.value, other.error

    def __repr__(self) -> str:
        if np.size(self.value) == 1:
            return f"{np.ravel(self.value)[0]:.5g} ± {np.ravel(self.error)[0]:.2g}"
        some = self.error[:: 1 + len(self.error) // 20]
        typical = np.median(some[some > 0]) if (some > 0).any() else 0
        return f"{self.value.shape}: typical error {typical:.2g}"


Estimates = dict[str, Estimate]
"""By the name of the property."""


def stack(rows: Sequence[Estimates], join: Callable[[list[np.ndarray]], np.ndarray] = np.stack) -> Estimates:
    """One row for each state; or with `np.concatenate`, end to end. Each name comes from those `rows` that have it."""
    joined = {}
    for name in dict.fromkeys(name for row in rows for name in row):
        parts = [row[name] for row in rows if name in row]
        joined[name] = Estimate(join([part.value for part in parts]), join([part.error for part in parts]))
    return joined


def row_of(estimates: Estimates, state: int) -> Estimates:
    """Views, so that a large table can be changed in place."""
    return {name: estimate[state] for name, estimate in estimates.items()}
