"""The Pauli strings of which some shots have most to say. A model that is wrong is likely to be wrong on those."""

from collections.abc import Iterator
from itertools import combinations
from math import comb
from typing import NamedTuple

import numpy as np

from qdist.moments.base import StringSums
from qdist.moments.frames import make_frame
from qdist.schema.pauli import PauliString, PauliSum
from qdist.schema.space import RecordSpace
from qdist.shadows.kept import KeptShots, evenly
from qdist.shadows.local_bases import string_sums
from qdist.shadows.many_sites import ManySites
from qdist.shadows.observables import Terms
from qdist.shadows.probes import axes_of, strings_on

_MOST_OF_A_WEIGHT = 45_000
_MOST_PRODUCTS = 3 * 10**8
"""Of a string's factors and a shot that measures it, for each weight."""
_LONGEST_RUN = 12
_FEWEST_SHOTS = 12  # that measure a string, for it to be resolved
_MOST_SETTINGS = 2000
_FEW_SETS = 1000


class Suspects(NamedTuple):
    strings: list[PauliSum]
    looks: int
    """How many were looked at to choose them."""


def suspects(shots: KeptShots, space: RecordSpace, most: int, longest: int) -> tuple[Suspects, Suspects]:
    """Up to `most` strings of one or two sites, and as many of three to `longest`. Each weight has its share."""
    groups = [(weight, strings) for weight, strings in _candidates(shots, space, longest) if strings]
    found = []
    for own in ([s for weight, s in groups if weight <= 2], [s for weight, s in groups if weight > 2]):
        chosen = [string for strings in own for string in _strongest(strings, shots, space, -(-most // len(own)))]
        found.append(Suspects([PauliSum(((1.0, string),)) for string in dict.fromkeys(chosen)], sum(map(len, own))))
    return found[0], found[1]


def _candidates(shots: KeptShots, space: RecordSpace, longest: int) -> Iterator[tuple[int, list[PauliString]]]:
    """On all sets of so many sites, or where those are too many on runs of sites and some others."""
    axes, sites, total = axes_of(space), space.sites, sum(map(len, shots.records))
    choices, distances = max(map(len, axes)), space.geometry.distances()
    for weight in range(1, min(sites, longest, _LONGEST_RUN) + 1):
        if weight > 2 and total < _FEWEST_SHOTS * choices**weight:
            break
        share = 1 / choices**weight if space.has_bits else 1
        room = int(min(_MOST_OF_A_WEIGHT, _MOST_PRODUCTS / (weight * total * share))) // choices**weight
        sets = _sets(sites, weight, max(room, sites if weight <= 2 else 0))
        # Near pairs are the strongest, and would crowd out far ones.
        for is_far in (False, True):
            own = [some for some in sets if is_far == (distances[some[0], some[-1]] > weight)]
            yield weight, [string for some in own for string in strings_on(some, axes)]
    if space.is_pauli and longest > 2:
        yield 3, [string for string in _whole_settings(shots, axes) if 2 < len(string) <= longest]


def _sets(sites: int, weight: int, most: int) -> list[tuple[int, ...]]:
    if comb(sites, weight) <= most:
        return list(combinations(range(sites), weight))
    runs = [tuple(range(first, first + weight)) for first in evenly(sites - weight + 1, most).tolist()]
    rng = np.random.default_rng(0)
    # So small a share of the sets would hardly hit a chosen few, and shows only what most of them have.
    count = most - len(runs) if comb(sites, weight) <= 100 * most else min(most - len(runs), _FEW_SETS)
    others = (np.sort(rng.choice(sites, weight, replace=False)).tolist() for _ in range(count))
    return list(dict.fromkeys([*runs, *map(tuple, others)]))


def _whole_settings(shots: KeptShots, axes: list[list[int]]) -> list[PauliString]:
    """The parity of each setting that has many shots, such as a stabiliser that a laboratory chose."""
    bases = np.concatenate([records[:: 1 + len(records) // 2**16] for records in shots.records]) // 2
    _, firsts, counts = np.unique((bases + 1).view(f"S{bases.shape[1]}"), return_index=True, return_counts=True)
    common = firsts[np.argsort(-counts, kind="stable")[: min(_MOST_SETTINGS, (counts >= _FEWEST_SHOTS).sum())]]
    return [tuple((site, b + 1) for site, b in enumerate(row) if b + 1 in axes[site]) for row in bases[common].tolist()]


def _strongest(strings: list[PauliString], shots: KeptShots, space: RecordSpace, most: int) -> list[PauliString]:
    """Those that stand furthest from 0; and a few of the rest, on which a model may claim what is not there."""
    scores, counts = np.zeros((2, len(strings)))
    for sums in _sums(strings, shots, space):
        scores += (sums.total**2 - sums.squares) / sums.squares.clip(1e-300)
        counts += sums.shots
    resolved = np.flatnonzero(counts >= _FEWEST_SHOTS)
    strong, rest = np.split(resolved[np.argsort(-scores[resolved], kind="stable")], [most - most // 5])
    return [strings[number] for number in (*strong, *np.sort(rest)[evenly(len(rest), most // 5)])]


def _sums(strings: list[PauliString], shots: KeptShots, space: RecordSpace) -> Iterator[StringSums]:
    """Of each state."""
    terms, frame = Terms.of([PauliSum(tuple((1.0, string) for string in strings))]), make_frame(space.measurement)
    for records in shots.records:
        if space.has_local_bases:
            yield string_sums(ManySites(space, records).shots(range(space.sites)), strings)
        else:
            yield StringSums(*terms.sums(np.minimum(records, np.uint8(space.tokens)), frame)[0])
