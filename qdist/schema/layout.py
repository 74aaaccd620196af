"""Laying imported conditions on sites and edges, by what their names say."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from qdist.errors import QdistError
from qdist.schema.geometry import Condition, Edge, Geometry, chain_edges, lattice_edges, place_in_name
from qdist.settings import check

Place = Literal["edges", "sites", "global"]


def laid_out(old: Geometry, layout: str | Sequence[Edge] | None, place: Place | None) -> Geometry:
    """With these edges, and each condition where its name says: J_0_1 on an edge, h_3 on a site.

    With `place`, conditions whose names say nothing lie on each edge, or site, in turn.
    """
    # With `place`, names such as J_2 or h_4 may count the places, and from 1.
    counted = place and all(len(place_in_name(c.name)[1]) == 1 for c in old.conditions)
    if place == "global" or (counted and (place == "edges" or len(old.conditions) == old.sites)):
        conditions = [_moved(condition, condition.name, ()) for condition in old.conditions]
    else:
        conditions = _by_name(old.conditions, old.sites)
    if layout is None:
        edges = _edges_implied(old, conditions)
    else:
        edges = _edges_named(layout, old.sites) if isinstance(layout, str) else tuple(layout)
    if place in ("edges", "sites"):
        places: Sequence[tuple[int, ...]] = edges if place == "edges" else [(site,) for site in range(old.sites)]
        if not any(len(condition.sites) == (2 if place == "edges" else 1) for condition in conditions):
            conditions = _in_turn(old.conditions, places, place)
    return check(Geometry, {**dict(old), "edges": edges, "conditions": conditions})


def _moved(condition: Condition, kind: str, sites: tuple[int, ...]) -> Condition:
    return condition.model_copy(update={"kind": kind, "sites": sites})


def _by_name(conditions: Sequence[Condition], sites: int) -> list[Condition]:
    said = [place_in_name(condition.name) for condition in conditions]
    members = Counter(kind for kind, place in said if place)
    placed, taken = [], dict[tuple[str, frozenset[int]], str]()
    for condition, (kind, place) in zip(conditions, said, strict=True):
        is_label = len(place) == 1 and place[0] >= sites and members[kind] == 1  # such as omega_12 of two qubits
        if condition.sites or not place or is_label:
            placed.append(condition)
            continue
        if max(place) >= sites or len(set(place)) < len(place):
            raise QdistError(
                f"the condition {condition.name!r} names no site or edge of the sites 0 to {sites - 1}; rename it, or "
                "give place=global."
            )
        twin = taken.setdefault((kind, frozenset(place)), condition.name)
        if twin != condition.name:
            raise QdistError(
                f"the conditions {twin!r} and {condition.name!r} lie in one place; keep one of them with columns=."
            )
        placed.append(_moved(condition, kind, place))
    return placed


def _in_turn(conditions: Sequence[Condition], places: Sequence[tuple[int, ...]], kind: str) -> list[Condition]:
    """Names that spell out their places (J12), or that differ in one number (J_2), say whose turn it is."""
    if len(places) != len(conditions):
        raise QdistError(f"place={kind} needs {len(places)} conditions, one for each, and there are {len(conditions)}.")
    digits = ["".join(re.findall(r"\d+", condition.name)) for condition in conditions]
    spelt = {"".join(map(str, place)): place for place in places}
    one_stem = len({re.sub(r"\d+", "", condition.name) for condition in conditions}) == 1
    if sorted(digits) == sorted(spelt):
        places = [spelt[number] for number in digits]
    elif one_stem and all(digits):
        turn = {number: place for place, number in enumerate(sorted(map(int, digits)))}
        if len(turn) == len(digits):
            places = [places[turn[int(number)]] for number in digits]
    return [_moved(condition, kind, place) for condition, place in zip(conditions, places, strict=True)]


def _edges_implied(old: Geometry, conditions: Sequence[Condition]) -> tuple[Edge, ...]:
    """The edges that there are, unless couplings name others: then theirs, with the old ones if sites are left out."""
    named = {frozenset(c.sites): (c.sites[0], c.sites[1]) for c in conditions if len(c.sites) == 2}
    known = {frozenset(edge): edge for edge in old.edges}
    if named.keys() <= known.keys():
        return old.edges
    covers_all = len(frozenset().union(*named)) == old.sites and len(named) >= old.sites - 1
    return tuple((named if covers_all and old.is_chain else named | known).values())


def _edges_named(layout: str, sites: int) -> tuple[Edge, ...]:
    named = {"chain": chain_edges(sites), "ring": (*chain_edges(sites), *[(sites - 1, 0)] * (sites > 2)), "none": ()}
    if layout.lower() in named:
        return named[layout.lower()]
    if (match := re.fullmatch(r"(\d+)[x×](\d+)", layout.lower())) and int(match[1]) * int(match[2]) == sites:
        return lattice_edges(int(match[1]), int(match[2]))
    raise QdistError(
        f"geometry={layout} does not fit {sites} sites; give chain, ring, none, rows and columns as in 4x5, or edges "
        "as in [[0,1],[1,2]]."
    )
