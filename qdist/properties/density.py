"""The reduced density matrix of a few sites, ρ = 2^−k Σ_P ⟨P⟩ P, with the first site as the leading qubit."""

from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from typing import Any, Self

import numpy as np

from qdist.moments.base import Moments, Quantity
from qdist.properties.base import LocalProperty, Sites, spelt, subsystem
from qdist.properties.states import State
from qdist.schema.pauli import PAULI

MAX_DENSITY = 4


@dataclass(frozen=True)
class Density(LocalProperty):
    """It has a value for the real and the imaginary part of each entry."""

    sites: Sites
    name, symbol = "density_entries", "ρ {}"

    @classmethod
    def read(cls, given: Any, sites: int) -> list[Self]:
        return [cls(subsystem(given, sites, MAX_DENSITY))]

    @property
    def labels(self) -> list[str]:
        entries = product(range(2 ** len(self.sites)), range(2 ** len(self.sites)), ("real", "imaginary"))
        return [f"{spelt(self.sites)} [{row} {column}] {part}" for row, column, part in entries]

    @property
    def bounds(self) -> tuple[np.ndarray, np.ndarray]:
        diagonal = np.eye(2 ** len(self.sites))
        middle, reach = diagonal / 2 + 0j, (1 + 1j * (1 - diagonal)) / 2
        return (middle - reach).view(float).ravel(), (middle + reach).view(float).ravel()

    @property
    def wanted(self) -> str:
        return f"the density matrix of sites {spelt(self.sites)}"

    def of_moments(self, moments: Moments) -> list[Quantity]:
        return [moments.mean(weights) for weights in self._weights()]

    def of_state(self, state: State) -> np.ndarray:
        return self._weights() @ state.pauli_values(self.sites).ravel()

    def normalised(self, values: np.ndarray) -> np.ndarray:
        is_diagonal = self.bounds[1] == 1
        return np.where(is_diagonal, values / values[:, is_diagonal].sum(1, keepdims=True).clip(1e-12), values)

    def also_as(self, values: np.ndarray) -> dict[str, np.ndarray]:
        size, name = 2 ** len(self.sites), "_".join(map(str, ["density", *self.sites]))
        if values.dtype == bool:
            return {name: (values[:, ::2] & values[:, 1::2]).reshape(-1, size, size)}
        return {name: np.ascontiguousarray(values).view(complex).reshape(-1, size, size)}

    def _weights(self) -> np.ndarray:
        """(2·4^k, 4^k)"""
        matrices = pauli_matrices(len(self.sites)) / 2 ** len(self.sites)
        return matrices.reshape(len(matrices), -1).view(float).T


@cache
def pauli_matrices(sites: int) -> np.ndarray:
    """(4^k, 2^k, 2^k), in base-4 order."""
    return np.array([reduce(np.kron, factors) for factors in product(PAULI, repeat=sites)])
