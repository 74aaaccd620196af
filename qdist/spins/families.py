"""Families of Hamiltonians H(x), and the one table of their names. X, Y and Z are Pauli matrices."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import combinations
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.schema.geometry import MAX_SITES, Condition, Edge, Geometry, chain_edges, couplings_on, lattice_edges
from qdist.schema.pauli import PauliSum, X, Y, Z
from qdist.schema.symmetries import HEISENBERG, Symmetry
from qdist.settings import Settings, check
from qdist.spins.structure import heisenberg_couplings

Term = tuple[float, list[tuple[int, int]]]

FAMILIES = {
    name: f"{__name__}:{family}"
    for name, family in {
        "heisenberg-chain": "HeisenbergChain",
        "heisenberg-lattice": "HeisenbergLattice",
        "heisenberg-graph": "HeisenbergGraph",
        "xxz": "Xxz",
        "xy-long-range": "LongRangeXy",
        "ising": "TransverseIsing",
        "rydberg": "RydbergChain",
        "pauli": "PauliTerms",
    }.items()
}


class Family(Settings, ABC):
    """Subclass it, and name the class in a recipe as `family: module:Class`. Its fields are keys of the recipe."""

    ranges: ClassVar[dict[str, tuple[float, float]]] = {}
    """Where each kind of condition is drawn from, unless the recipe says otherwise."""

    @abstractmethod
    def geometry(self) -> Geometry: ...

    @abstractmethod
    def hamiltonian(self, conditions: np.ndarray) -> PauliSum:
        """H for one row of conditions (p,)."""

    def symmetries(self) -> tuple[Symmetry, ...]:
        return ()


def exchange(edges: Iterable[Edge], couplings: Iterable[float], anisotropy: float = 1) -> Iterator[Term]:
    """J (XX + YY + Δ ZZ) on each edge."""
    for (i, j), coupling in zip(edges, couplings, strict=True):
        for axis in (X, Y, Z):
            yield coupling * (anisotropy if axis == Z else 1), [(i, axis), (j, axis)]


class _Heisenberg(Family):
    """H = Σ J_ij (X_i X_j + Y_i Y_j + Z_i Z_j), with a condition for each edge."""

    ranges: ClassVar = {"J": (0, 2)}

    @abstractmethod
    def graph(self) -> tuple[int, tuple[Edge, ...]]: ...

    def geometry(self) -> Geometry:
        sites, edges = self.graph()
        return check(Geometry, {"sites": sites, "edges": edges, "conditions": couplings_on(edges)})

    def hamiltonian(self, conditions: np.ndarray) -> PauliSum:
        return PauliSum.of(exchange(self.graph()[1], conditions))

    def symmetries(self) -> tuple[Symmetry, ...]:
        return HEISENBERG


class _Chain(Family):
    sites: int = Field(ge=2, le=MAX_SITES)

    def symmetries(self) -> tuple[Symmetry, ...]:
        return ("relabelling",)

    def with_conditions(self, *conditions: Condition) -> Geometry:
        return Geometry(sites=self.sites, edges=chain_edges(self.sites), conditions=conditions)


class HeisenbergChain(_Heisenberg, _Chain):
    def graph(self) -> tuple[int, tuple[Edge, ...]]:
        return self.sites, chain_edges(self.sites)


class HeisenbergLattice(_Heisenberg):
    rows: int = Field(ge=1, le=MAX_SITES // 10)
    columns: int = Field(ge=2, le=MAX_SITES // 10)

    def graph(self) -> tuple[int, tuple[Edge, ...]]:
        return self.rows * self.columns, lattice_edges(self.rows, self.columns)


class HeisenbergGraph(_Heisenberg):
    sites: int = Field(ge=2, le=MAX_SITES)
    edges: tuple[Edge, ...] = Field(min_length=1)

    def graph(self) -> tuple[int, tuple[Edge, ...]]:
        return self.sites, self.edges


class Xxz(_Chain):
    """H = Σ J_i (X_i X_{i+1} + Y_i Y_{i+1} + Δ Z_i Z_{i+1}). The conditions are the couplings, then Δ."""

    ranges: ClassVar = {"J": (0, 2), "anisotropy": (0, 2)}

    def geometry(self) -> Geometry:
        return self.with_conditions(*couplings_on(chain_edges(self.sites)), Condition.at("anisotropy"))

    def hamiltonian(self, conditions: np.ndarray) -> PauliSum:
        return PauliSum.of(exchange(chain_edges(self.sites), conditions[:-1], conditions[-1]))

    def symmetries(self) -> tuple[Symmetry, ...]:
        return ("time-reversal", "coupling-scale", "relabelling")


class LongRangeXy(_Chain):
    """H = Σ_{i<j} J₀ / |i − j|^a (X_i X_j + Y_i Y_j) + B Σ Z_j: the QuaDiM paper's Eq. 38. The condition is a."""

    ranges: ClassVar = {"exponent": (1, 2)}
    coupling: float = 1
    field: float = 1

    def geometry(self) -> Geometry:
        return self.with_conditions(Condition.at("exponent"))

    def hamiltonian(self, conditions: np.ndarray) -> PauliSum:
        pairs = list(combinations(range(self.sites), 2))
        hopping = exchange(pairs, [self.coupling / (j - i) ** conditions[0] for i, j in pairs], 0)
        return PauliSum.of([*hopping, *((self.field, [(i, Z)]) for i in range(self.sites))])


class TransverseIsing(_Chain):
    """H = −Σ Z_i Z_{i+1} − h Σ X_i. The condition is h, and the transition is at 1."""

    ranges: ClassVar = {"field": (0, 2)}

    def geometry(self) -> Geometry:
        return self.with_conditions(Condition.at("field"))

    def hamiltonian(self, conditions: np.ndarray) -> PauliSum:
        bonds = [(-1.0, [(i, Z), (j, Z)]) for i, j in chain_edges(self.sites)]
        return PauliSum.of([*bonds, *((-conditions[0], [(i, X)]) for i in range(self.sites))])


class RydbergChain(_Chain):
    """H / Ω = ½ Σ X_i − δ Σ n_i + Σ_{i<j} (R / |i − j|)⁶ n_i n_j, with n = (1 − Z) / 2.

    The conditions are the detuning δ in units of Ω, and the blockade radius R in units of the spacing.
    """

    ranges: ClassVar = {"detuning": (-1, 3), "radius": (1, 2.5)}
    reach: int = Field(8, ge=1)
    """Atoms further apart than this do not interact."""

    def geometry(self) -> Geometry:
        return self.with_conditions(Condition.at("detuning"), Condition.at("radius"))

    def hamiltonian(self, conditions: np.ndarray) -> PauliSum:
        detuning, radius = conditions
        terms: list[Term] = []
        for i in range(self.sites):
            terms += [(0.5, [(i, X)]), (-detuning / 2, []), (detuning / 2, [(i, Z)])]
            for j in range(i + 1, min(self.sites, i + self.reach + 1)):
                v = (radius / (j - i)) ** 6 / 4
                terms += [(v, []), (-v, [(i, Z)]), (-v, [(j, Z)]), (v, [(i, Z), (j, Z)])]
        return PauliSum.of(terms)


class PauliTerms(Family):
    """H = `fixed` + Σ_k x_k `terms`[k], each written as a Pauli sum. The keys of `terms` name the conditions."""

    sites: int = Field(ge=1, le=MAX_SITES)
    fixed: str = "0"
    terms: dict[str, str] = {}  # noqa: RUF012 (pydantic copies it)

    @cached_property
    def sums(self) -> list[PauliSum]:
        sums = [PauliSum.parse(text) for text in (self.fixed, *self.terms.values())]
        if (highest := max((site for part in sums for site in part.sites), default=0)) >= self.sites:
            raise QdistError(
                f"a term names site {highest}; with sites={self.sites} they run from 0 to {self.sites - 1}."
            )
        return sums

    def geometry(self) -> Geometry:
        touched = [[site for site, _ in string] for part in self.sums for _, string in part.terms]
        edges: Any = tuple(sorted({pair for sites in touched for pair in combinations(sites, 2)}))
        conditions = []
        for name, part in zip(self.terms, self.sums[1:], strict=True):
            local = len(part.sites) == 1 or tuple(part.sites) in edges
            conditions.append(Condition(name=name, kind=name, sites=tuple(part.sites) if local else ()))
        return Geometry(sites=self.sites, edges=edges, conditions=tuple(conditions))

    def hamiltonian(self, conditions: np.ndarray) -> PauliSum:
        scaled = zip((1, *conditions), self.sums, strict=True)
        return PauliSum.of((x * weight, string) for x, part in scaled for weight, string in part.terms)

    def symmetries(self) -> tuple[Symmetry, ...]:
        holds: dict[Symmetry, bool] = {
            "su2": all(heisenberg_couplings(part, self.sites) is not None for part in self.sums),
            "time-reversal": all(len(string) % 2 == 0 for part in self.sums for _, string in part.terms),
            "scale": bool(self.terms) and not self.sums[0].terms,
        }
        return tuple(symmetry for symmetry, held in holds.items() if held)
