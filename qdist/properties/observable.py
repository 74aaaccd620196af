"""The expectation value of a sum of Pauli strings."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self

from qdist.errors import QdistError
from qdist.properties.base import Property, Sites, require_sites
from qdist.properties.lists import read_observables
from qdist.properties.operators import is_operator, observable_of
from qdist.properties.states import State
from qdist.schema.pauli import PauliSum

MAX_TERMS = 50_000
_MOST_TERMS_SPELT = 2000  # a label of more would not fit in a spreadsheet's cell


@dataclass(frozen=True)
class Observable(Property):
    """Its strings may be of any length, so the estimator sums them shot by shot, and not from a table."""

    operator: PauliSum
    name, labels_name, symbol = "observables", "observable_names", "<{}>"

    @classmethod
    def read(cls, given: Any, sites: int) -> list[Self]:
        """From text, another library's operator, or the `Path` of a file of them."""
        found = list(map(cls, read_observables(given) if isinstance(given, Path) else [observable_of(given)]))
        for observable in found:
            require_sites(observable.wanted, observable.sites, sites)
            if (terms := len(observable.operator.terms)) > MAX_TERMS:
                raise QdistError(f"an observable has {terms:,} terms, past the limit of {MAX_TERMS:,}; split it.")
        return found

    @classmethod
    def is_one(cls, given: Any) -> bool:
        return is_operator(given) or isinstance(given, Path) or not hasattr(given, "__iter__")

    @cached_property
    def sites(self) -> Sites:  # type: ignore[override]
        return tuple(self.operator.sites)

    @cached_property
    def labels(self) -> list[str]:
        terms = self.operator.terms
        if len(terms) <= _MOST_TERMS_SPELT:
            return [str(self.operator)]
        return [f"{PauliSum(terms[:3])} + … ({len(terms):,} terms)"]

    @property
    def wanted(self) -> str:
        return f"the observable {self.labels[0]!r:.60}"

    @property
    def bounds(self) -> tuple[float, float]:
        middle = sum(weight for weight, string in self.operator.terms if not string)
        reach = sum(abs(weight) for weight, string in self.operator.terms if string)
        return middle - reach, middle + reach

    def of_state(self, state: State) -> float:
        return float(self.operator.weights @ state.expectations(self.operator))
