"""Rényi-2 entropies in nats, S₂ = −ln tr ρ², and the mutual information that they give."""

from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, Self

import numpy as np

from qdist.moments.base import Moments, Quantity
from qdist.properties.base import BipartiteProperty, LocalProperty, Sites, spelt, subsystem
from qdist.properties.lists import read_subsystems
from qdist.properties.states import State, reduced_state


@dataclass(frozen=True)
class Entropy(LocalProperty):
    sites: Sites
    name, labels_name, symbol, is_linear = "entropies", "subsystems", "S2({})", False
    is_entropy = True

    @classmethod
    def read(cls, given: Any, sites: int) -> list[Self]:
        listed = read_subsystems(given, sites) if isinstance(given, Path) else [given]
        return [cls(subsystem(item, sites)) for item in listed]

    @property
    def wanted(self) -> str:
        return f"the entropy of sites {spelt(self.sites)}"

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, np.log(2) * len(self.sites)

    @property
    def terms(self) -> list[tuple[int, Sites]]:
        """The sign and the sites of each entropy in it."""
        return [(1, self.sites)]

    def of_moments(self, moments: Moments) -> list[Quantity]:
        return [renyi2(moments.purity, len(self.sites))]

    def of_state(self, state: State) -> float:
        if self.is_wide:
            return -np.log(reduced_state(state, self.sites).purity())
        return -np.log(np.square(state.pauli_values(self.sites)).sum() / 2 ** len(self.sites))


class MutualInformation(BipartiteProperty):
    """S₂(A) + S₂(B) − S₂(AB)"""

    name, labels_name, symbol, is_linear = "mutual_information", "mutual_subsystems", "I2({})", False

    @property
    def wanted(self) -> str:
        return f"the entropy of sites {self.labels[0]}"

    @property
    def bounds(self) -> tuple[float, float]:
        """Rényi's, unlike von Neumann's, can be a little below 0."""
        most = np.log(2) * min(map(len, self.parts))
        return -most / 4, 2 * most

    def of_moments(self, moments: Moments) -> list[Quantity]:
        """The three entropies share their shots, so their errors are taken together."""
        value, weights = np.zeros(1), np.zeros(moments.strings.means.shape)
        for sign, part in self.terms:
            within = reduce(np.kron, [np.ones(4) if site in part else np.eye(4)[0] for site in self.sites])
            dimension = 2 ** len(part)
            purity = moments.sum_of_squares(within / dimension)
            value += sign * renyi2(purity, len(part)).value
            weights -= sign * within / dimension / np.maximum(np.nan_to_num(purity.value), 1 / dimension)[:, None]
        return [moments.sum_of_squares(weights)._replace(value=value)]

    def of_state(self, state: State) -> float:
        return sum(sign * Entropy(part).of_state(state) for sign, part in self.terms)

    @property
    def terms(self) -> list[tuple[int, Sites]]:
        return [(1, self.parts[0]), (1, self.parts[1]), (-1, self.sites)]


def renyi2(purity: Quantity, sites: int) -> Quantity:
    """−ln tr ρ²

    Noise may take the purity below its physical minimum, and clipping there would bias the result. It is held
    at half that minimum, which only keeps the logarithm finite.
    """
    lowest = 0.5**sites
    scale = np.maximum(purity.value, lowest)
    return Quantity(
        -np.log(np.maximum(purity.value, lowest / 2)), purity.error / scale, -purity.slopes / scale[:, None]
    )
