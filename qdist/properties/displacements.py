"""What a geometry says of its pairs: how far apart they are, and which wavevectors and sublattices it has.

Lengths are in spacings: the median distance from a site to the nearest other.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from qdist.errors import QdistError
from qdist.schema.geometry import Geometry

_ROUNDING, _MOST_BLUR = 0.04, 0.12
"""A machine rounds its atoms' positions. Displacements this close are one, unless they smear over more than that."""
_MOST_FOR_A_SITE = 16
"""Distinct displacements. A lattice has two for each site, or a few times that where its cell holds several."""
_MOST_WAVES = 1024


class Grouped(NamedTuple):
    """All pairs i < j, gathered by something that they share."""

    pairs: np.ndarray
    """(P, 2), one group after another."""
    starts: np.ndarray
    """(G + 1,)"""
    places: np.ndarray
    """What each group shares: a displacement (G, 2), or a number of edges (G,)."""


@lru_cache(maxsize=4)
def points_of(geometry: Geometry) -> np.ndarray | None:
    """(L, 2), in spacings."""
    from scipy.spatial import KDTree

    points = geometry.coordinates()
    return None if points is None else points / np.median(KDTree(points).query(points, [2])[0])


@lru_cache(maxsize=2)
def by_exact_displacement(geometry: Geometry) -> Grouped:
    pairs, steps = _steps(geometry)
    return _grouped(pairs, steps.round(9))


@lru_cache(maxsize=2)
def by_displacement(geometry: Geometry) -> Grouped:
    """Sites that form no lattice share few displacements, so theirs are rounded to whole spacings."""
    pairs, steps = _steps(geometry)
    merged = [_merged(component) for component in steps.T]
    if merged[0] is not None and merged[1] is not None:
        found = _grouped(pairs, np.column_stack([merged[0], merged[1]]))
        if len(found.places) <= _MOST_FOR_A_SITE * geometry.sites:
            return found
    return _grouped(pairs, np.rint(steps))


@lru_cache(maxsize=2)
def by_distance(geometry: Geometry) -> Grouped:
    """By the edges on their shortest path. Pairs with no path are left out."""
    distances = geometry.distances()
    pairs = np.argwhere(np.triu(distances < geometry.sites, 1))
    pairs = pairs[distances[*pairs.T].argsort(kind="stable")]
    places, starts = np.unique(distances[*pairs.T], return_index=True)
    return Grouped(pairs, np.append(starts, len(pairs)), places)


def wavevector_grid(points: np.ndarray) -> np.ndarray:
    """(K, 2), with one of k and −k. It reaches π on a square lattice, and 2π elsewhere, where the zone is larger."""
    points = points - points[0]
    is_square = np.abs(points - np.rint(points)).max() < _MOST_BLUR
    extents = np.ptp(points, axis=0)
    is_extended = extents > _MOST_BLUR
    # Steps in π. Off a square lattice they are a multiple of 3, so that the grid holds 4π/3.
    unit, reach = (1, 1) if is_square else (3, 2)
    steps = np.where(is_extended, np.rint(extents + 1) / 2, 1)
    coarsening = max(1, np.prod((2 * reach * steps)[is_extended]) / _MOST_WAVES) ** (1 / is_extended.sum())
    steps = unit * np.ceil(steps / coarsening / unit).astype(int)
    across, along = (np.arange(-last, last + 1) for last in reach * steps * is_extended)
    grid = np.stack(np.meshgrid(across, along), -1).reshape(-1, 2)
    return np.pi * grid[len(grid) // 2 :] / steps


@lru_cache(maxsize=4)
def sublattice_signs(geometry: Geometry) -> np.ndarray:
    """(L,): +1 on the sublattice of site 0, and −1 on the other."""
    steps = geometry.distances()[0]
    remedy = "ask for --structure-factor, or write the order parameter as an --observable"
    if (apart := np.flatnonzero(steps == geometry.sites)).size:
        raise QdistError(
            f"a staggered magnetisation needs edges that connect all sites, and none lead from site 0 to site "
            f"{apart[0]}; {remedy}."
        )
    for i, j in geometry.edges:
        if steps[i] == steps[j]:
            raise QdistError(
                f"a staggered magnetisation needs two sublattices, and the edge ({i}, {j}) closes a loop of odd "
                f"length; {remedy}."
            )
    return 1 - 2 * (steps % 2)


def _steps(geometry: Geometry) -> tuple[np.ndarray, np.ndarray]:
    """All pairs (P, 2), and their displacements (P, 2)."""
    points, pairs = points_of(geometry), np.column_stack(np.triu_indices(geometry.sites, 1))
    assert points is not None
    return pairs, points[pairs[:, 1]] - points[pairs[:, 0]]


def _merged(values: np.ndarray) -> np.ndarray | None:
    """Each as the mean of those that differ from it only by rounding; None if they form no such clusters."""
    sizes, which, counts = np.unique(np.append(np.abs(values), 0), return_inverse=True, return_counts=True)
    cluster = np.append(0, np.cumsum(np.diff(sizes) > _ROUNDING))
    means = np.bincount(cluster, sizes * counts) / np.bincount(cluster, counts)
    means[0] = 0
    if np.abs(sizes - means[cluster]).max() > _MOST_BLUR / 2:
        return None
    return np.sign(values) * means[cluster[which[:-1]]].round(9)


def _grouped(pairs: np.ndarray, steps: np.ndarray) -> Grouped:
    """A displacement and its opposite are one: that with y > 0, or else x > 0. They come row by row."""
    is_reversed = np.where(steps[:, 1] == 0, steps[:, 0], steps[:, 1]) < 0
    steps = np.where(is_reversed[:, None], -steps, steps) + 0.0
    order = np.lexsort(steps.T)
    steps = steps[order]
    starts = np.append(0, 1 + np.flatnonzero(np.diff(steps, axis=0).any(1)))
    return Grouped(pairs[order], np.append(starts, len(pairs)), steps[starts])
