"""A state's exact properties, under the names that the shadow estimator gives them."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, reduce
from typing import Any, Protocol

import numpy as np

from qdist.errors import QdistError
from qdist.schema import pairs
from qdist.schema.pauli import PauliString, PauliSum
from qdist.schema.space import RecordSpace
from qdist.shadows.properties import Estimates, Properties, density_weights


class State(Protocol):
    def pair_paulis(self) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4)"""

    def expectations(self, observable: PauliSum) -> np.ndarray:
        """Of each term's string."""

    def pauli_values(self, sites: Sequence[int], /) -> np.ndarray:
        """Of every Pauli string on these sites (4, …, 4)."""


@dataclass(frozen=True)
class PairState:
    """A state of which only the pairs are known."""

    paulis: np.ndarray

    def pair_paulis(self) -> np.ndarray:
        return self.paulis

    def expectations(self, observable: PauliSum) -> np.ndarray:
        return np.array([self.expectation(string) for _, string in observable.terms])

    def expectation(self, string: PauliString) -> float:
        sites, axes = zip(*string, strict=True) if string else ((0,), (0,))
        return float(self.pauli_values(sites)[axes])

    def pauli_values(self, sites: Sequence[int]) -> np.ndarray:
        if len(sites) > 2:
            raise QdistError(f"a regressor knows one or two sites at a time, not {len(sites)}; use a generative model.")
        return self.paulis[sites[0], sites[1]] if len(sites) == 2 else self.paulis[sites[0], 0, :, 0]


def read_out(state: State, damping: np.ndarray, space: RecordSpace, properties: Properties) -> Estimates:
    """`damping` (4,) is a depolarising channel's factor on each Pauli."""
    if properties.all_pairs:
        matrix = state.pair_paulis() * np.outer(damping, damping)
        if space.povm.basis is None:
            purity = pairs.purity(matrix)
            return {"correlation": pairs.correlation(matrix), "renyi2": -np.log(purity), "purity": purity}
        sites, axes = np.arange(space.sites), space.povm.axes(space.sites)
        two_site = matrix[sites[:, None], sites, axes[:, None], axes]
        np.fill_diagonal(two_site, 1)
        return {"one_site": matrix[sites, 0, axes, 0], "two_site": two_site}

    @cache
    def paulis(sites: tuple[int, ...]) -> np.ndarray:
        return (state.pauli_values(sites) * reduce(np.multiply.outer, [damping] * len(sites))).ravel()

    def entropy(sites: tuple[int, ...]) -> float:
        return -np.log(np.square(paulis(sites)).sum() / 2 ** len(sites))

    def expectation(observable: PauliSum) -> float:
        lengths = np.array([len(string) for _, string in observable.terms])
        return (observable.weights * damping[1] ** lengths) @ state.expectations(observable)

    found: dict[str, list[Any]] = {
        "observables": list(map(expectation, properties.observables)),
        "entropies": list(map(entropy, properties.subsystems)),
        "mutual_information": [entropy(a) + entropy(b) - entropy(a + b) for a, b in properties.mutual],
        "density_entries": [density_weights(len(sites)) @ paulis(sites) for sites in properties.densities],
        "fidelities": [target.weights @ paulis(target.sites) for target in properties.targets],
    }
    return {name: np.hstack(values).astype(float) for name, values in found.items() if values}
