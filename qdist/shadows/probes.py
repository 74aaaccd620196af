"""Pauli strings that stand for a whole state, where nobody has asked for any."""

from itertools import product

import numpy as np

from qdist.schema.pauli import PauliString, PauliSum
from qdist.schema.space import RecordSpace
from qdist.shadows.kept import evenly


def axes_of(space: RecordSpace) -> list[list[int]]:
    """Those along which each site is measured. A dead qubit has none."""
    is_dead = space.readout.dead if space.readout else np.zeros(space.sites, bool)
    axes = space.povm.axes(space.sites)[:, None] if space.povm.basis else np.tile([1, 2, 3], (space.sites, 1))
    return [[] if dead else own for own, dead in zip(axes.tolist(), is_dead, strict=True)]


def strings_on(sites: tuple[int, ...], axes: list[list[int]]) -> list[PauliString]:
    return list(product(*([(site, axis) for axis in axes[site]] for site in sites)))


def short_strings(space: RecordSpace, most: int, farthest: int = 3) -> list[PauliSum]:
    """Of up to `most` sites, and of as many pairs at each distance; at 3, of all the further ones."""
    distances, axes = np.minimum(space.geometry.distances(), 3), axes_of(space)
    most *= 1 if space.povm.basis is None else 4
    groups: list[tuple[int, ...]] = [(site,) for site in evenly(space.sites, 2 * most).tolist()]
    for distance in range(1, farthest + 1):
        pairs = np.argwhere(np.triu(distances == distance, 1))
        groups += map(tuple, pairs[evenly(len(pairs), most)].tolist())
    return [PauliSum(((1.0, string),)) for sites in groups for string in strings_on(sites, axes)]
