"""What is given of all pairs of sites when nothing is asked for by name. Each is a matrix (L, L), or a vector (L,)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from qdist.moments.base import Moments, Quantity
from qdist.properties.entropy import renyi2
from qdist.schema import pairs
from qdist.schema.space import RecordSpace


@dataclass(frozen=True, eq=False)
class PairProperty(ABC):
    axes: np.ndarray
    """(L,): each site's axis, where the basis is fixed."""
    name: ClassVar[str]
    limits: ClassVar[tuple[tuple[float, float], tuple[float, float]]] = ((1, 1), (-1, 1))
    """The least and the most that it can be: on a matrix's diagonal or in a vector, and of a pair."""
    is_linear: ClassVar[bool] = True
    sizes: ClassVar[tuple[int, ...]] = (2,)
    """Whether it is of single sites, of pairs or of both. A matrix that is of pairs alone has a diagonal of 1."""

    def bounds(self, sites: int) -> tuple[np.ndarray, np.ndarray]:
        """Of each of its values."""
        is_site = np.eye(sites, dtype=bool) if 2 in self.sizes else np.ones(sites, bool)
        low, high = (np.where(is_site, of_site, of_pair) for of_site, of_pair in zip(*self.limits, strict=True))
        return low, high

    @abstractmethod
    def of_moments(self, moments: Moments) -> Quantity:
        """Of many subsystems of one of those sizes."""

    @abstractmethod
    def of_paulis(self, paulis: np.ndarray) -> np.ndarray:
        """From ⟨σ_a^i σ_b^j⟩ (L, L, 4, 4)."""


class Correlation(PairProperty):
    name, limits = "correlation", ((1, 1), (-1, 1 / 3))

    def of_moments(self, moments: Moments) -> Quantity:
        return moments.mean(np.diag([0, 1, 1, 1]).ravel() / 3)

    def of_paulis(self, paulis: np.ndarray) -> np.ndarray:
        return pairs.correlation(paulis)


class Renyi2(PairProperty):
    name, limits, is_linear, sizes = "renyi2", ((0, np.log(2)), (0, np.log(4))), False, (1, 2)

    def of_moments(self, moments: Moments) -> Quantity:
        return renyi2(moments.purity, moments.sites.shape[1])

    def of_paulis(self, paulis: np.ndarray) -> np.ndarray:
        return -np.log(pairs.purity(paulis))


class Purity(PairProperty):
    name, limits, is_linear, sizes = "purity", ((1 / 2, 1), (1 / 4, 1)), False, (1, 2)

    def of_moments(self, moments: Moments) -> Quantity:
        return moments.purity

    def of_paulis(self, paulis: np.ndarray) -> np.ndarray:
        return pairs.purity(paulis)


class OneSite(PairProperty):
    name, limits, sizes = "one_site", ((-1, 1), (-1, 1)), (1,)

    def of_moments(self, moments: Moments) -> Quantity:
        return moments.mean(np.eye(4)[self.axes])

    def of_paulis(self, paulis: np.ndarray) -> np.ndarray:
        return paulis[np.arange(len(paulis)), 0, self.axes, 0]


class TwoSite(PairProperty):
    name = "two_site"

    def of_moments(self, moments: Moments) -> Quantity:
        first, second = self.axes[moments.sites].T
        return moments.mean(np.eye(16)[4 * first + second])

    def of_paulis(self, paulis: np.ndarray) -> np.ndarray:
        sites = np.arange(len(paulis))
        values = paulis[sites[:, None], sites, self.axes[:, None], self.axes]
        np.fill_diagonal(values, 1)
        return values


def pair_properties(space: RecordSpace) -> list[PairProperty]:
    """Those that its measurement determines."""
    if space.povm.basis is None:
        return [kind(np.zeros(0, int)) for kind in (Correlation, Renyi2, Purity)]
    return [kind(space.povm.axes(space.sites)) for kind in (OneSite, TwoSite)]
