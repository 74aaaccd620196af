"""Where the sites are, which are neighbours, and which sites each condition touches."""

import re
from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from pydantic import Field, FiniteFloat, model_validator

from qdist.errors import QdistError
from qdist.settings import Settings, check

MAX_SITES = 1024
Edge = tuple[int, int]


class Condition(Settings):
    """One column of the conditions. It touches one site, one edge, or with no `sites` the whole system.

    Conditions of one `kind` are the same quantity in different places, such as the couplings of all bonds.
    """

    name: str
    kind: str
    sites: tuple[int, ...] = Field((), max_length=2)
    unit: str = Field("", exclude_if=lambda unit: not unit)
    """As the imported table wrote it after each number."""

    @classmethod
    def at(cls, kind: str, *sites: int) -> "Condition":
        return cls(name="_".join([kind, *map(str, sites)]), kind=kind, sites=sites)


class Geometry(Settings):
    sites: int = Field(ge=1, le=MAX_SITES)
    edges: tuple[Edge, ...] = ()
    conditions: tuple[Condition, ...] = ()
    positions: tuple[tuple[FiniteFloat, FiniteFloat], ...] = Field((), exclude_if=lambda positions: not positions)
    """(x, y) of each site, in any one unit, where the data gives them."""

    @model_validator(mode="after")
    def _lies_on_the_sites(self) -> Self:
        if self.positions and not len(self.positions) == len(set(self.positions)) == self.sites:
            raise ValueError(f"the positions must be {self.sites} different points, one for each site")
        for i, j in self.edges:
            if i == j or not (0 <= i < self.sites and 0 <= j < self.sites):
                raise ValueError(f"the edge ({i}, {j}) must join two different sites from 0 to {self.sites - 1}")
        edges = {frozenset(edge) for edge in self.edges}
        if len(edges) < len(self.edges):
            raise ValueError("an edge is listed twice; list each once")
        for condition in self.conditions:
            on_sites = all(0 <= site < self.sites for site in condition.sites)
            if not on_sites or (len(condition.sites) == 2 and frozenset(condition.sites) not in edges):
                raise ValueError(f"the condition {condition.name!r} must touch a site or an edge that exists")
        return self

    @property
    def condition_names(self) -> list[str]:
        return [condition.name for condition in self.conditions]

    @property
    def is_chain(self) -> bool:
        return {tuple(sorted(edge)) for edge in self.edges} == set(chain_edges(self.sites))

    @property
    def lattice_shape(self) -> tuple[int, int] | None:
        """Rows and columns, if the edges are those of an open square lattice numbered row by row, or a chain."""
        edges = {tuple(sorted(edge)) for edge in self.edges}
        columns = self.sites if self.is_chain else max((j - i for i, j in edges), default=1)
        rows = self.sites // columns
        return (rows, columns) if rows * columns == self.sites and edges == set(lattice_edges(rows, columns)) else None

    def coordinates(self) -> np.ndarray | None:
        """(L, 2): the positions, or else column and row on a chain or a square lattice."""
        if self.positions:
            return np.array(self.positions)
        if shape := self.lattice_shape:
            return np.stack(np.divmod(np.arange(self.sites), shape[1])[::-1], 1).astype(float)
        return None

    def resized_chain(self, sites: int) -> "Geometry":
        """A chain of another length, with each kind of condition on all its edges, on all its sites, or global."""

        def chain_of(length: int) -> Geometry:
            places: list[Sequence[tuple[int, ...]]] = [[()], [(site,) for site in range(length)], chain_edges(length)]
            kinds = dict.fromkeys((condition.kind, len(condition.sites)) for condition in self.conditions)
            conditions = [Condition.at(kind, *place) for kind, touched in kinds for place in places[touched]]
            return check(Geometry, {"sites": length, "edges": chain_edges(length), "conditions": conditions})

        layout = [[(c.kind, c.sites) for c in geometry.conditions] for geometry in (self, chain_of(self.sites))]
        if not self.is_chain or layout[0] != layout[1]:
            raise QdistError(
                f"sites={sites} needs a chain with each kind of condition laid evenly along it; leave it out."
            )
        return chain_of(sites)

    def adjacency(self) -> np.ndarray:
        """Whether two sites share an edge (L, L)."""
        joined = np.zeros((self.sites, self.sites), bool)
        joined[tuple(np.array(self.edges, int).reshape(-1, 2).T)] = True
        return joined | joined.T

    def distances(self) -> np.ndarray:
        """Edges on the shortest path between two sites (L, L); L where there is none."""
        from scipy.sparse.csgraph import shortest_path

        return shortest_path(self.adjacency(), unweighted=True).clip(max=self.sites).astype(int)


def place_in_name(name: str) -> tuple[str, tuple[int, ...]]:
    """The kind and the sites that a name gives: J and (0, 1) for J_0_1, and no sites for a name such as field."""
    if not (match := re.fullmatch(r"(.+?)_(0|[1-9]\d{0,8})(?:_(0|[1-9]\d{0,8}))?", name)):
        return name, ()
    return match[1], tuple(int(number) for number in match.groups()[1:] if number)


def chain_edges(sites: int) -> tuple[Edge, ...]:
    return tuple((i, i + 1) for i in range(sites - 1))


def lattice_edges(rows: int, columns: int) -> tuple[Edge, ...]:
    """An open square lattice, numbered row by row. Each site lists the edge below it, then that to its right."""
    edges = []
    for i in range(rows * columns):
        if i + columns < rows * columns:
            edges.append((i, i + columns))
        if (i + 1) % columns:
            edges.append((i, i + 1))
    return tuple(edges)


def couplings_on(edges: Iterable[Edge]) -> tuple[Condition, ...]:
    return tuple(Condition.at("J", *edge) for edge in edges)
