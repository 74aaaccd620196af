"""The order in which sites are drawn, and the window of earlier sites that each one sees."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee

from qdist.properties.displacements import points_of
from qdist.schema.geometry import Geometry

_GRID_STEPS, _RADIAL_STEPS = 2, 4
"""Knots to a lattice spacing, for the dependence of a weight on a pair's displacement and on its length."""
_FAR = 16
"""Spacings, or edges. Pairs further apart are alike."""


@dataclass(frozen=True)
class Windows:
    """Sites are numbered by their turn. A window has K places, and L stands for an empty one."""

    order: np.ndarray
    """(L,): the site of each turn."""
    members: np.ndarray
    """(L, K)"""
    knots: np.ndarray
    """(L, K, n): the rows of a table of weights that each pair mixes, so that like pairs have like weights."""
    shares: np.ndarray
    """(L, K, n): how much of each."""

    @classmethod
    def of(cls, geometry: Geometry, size: int) -> "Windows":
        sites, points = geometry.sites, points_of(geometry)
        order = _order(geometry, points)
        hops = geometry.distances()[np.ix_(order, order)]
        apart = np.abs(np.subtract.outer(range(sites), range(sites))) / sites + hops
        if points is not None:
            points = points[order]
            apart = np.linalg.norm(points[:, None] - points, axis=-1).round(3)
        apart = np.where(np.tri(sites, k=-1, dtype=bool), np.where(hops == 1, np.minimum(apart, 1), apart), np.inf)
        turns = np.arange(sites)[:, None]
        members = apart.argsort(1, kind="stable")[:, :size]
        kinds = [_hats(hops[turns, members].clip(max=_FAR)[..., None])]
        if points is None:
            kinds += [_hats(np.indices(members.shape)[1, ..., None])]
        else:
            steps = (points[members] - points[turns]).clip(-_FAR, _FAR)
            kinds += [_hats(_GRID_STEPS * steps), _hats(_RADIAL_STEPS * np.linalg.norm(steps, axis=-1, keepdims=True))]
        starts = np.cumsum([0] + [knots.max() + 1 for knots, _ in kinds])
        knots = np.concatenate([knots + start for (knots, _), start in zip(kinds, starts, strict=False)], -1)
        shares = np.concatenate([shares for _, shares in kinds], -1)
        return cls(order, np.where(members < turns, members, sites), knots, shares)


def _order(geometry: Geometry, points: np.ndarray | None) -> np.ndarray:
    """Row by row, or else in a front that crosses the graph: the drawn sites then screen those behind them."""
    if points is None:
        return reverse_cuthill_mckee(csr_array(geometry.adjacency()), symmetric_mode=True).astype(int)
    across, along = points.T
    return np.lexsort([across, np.rint(_GRID_STEPS * (along - along.min()))])


def _hats(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Linear interpolation at `points` (…, d): the numbers of the 2^d whole points around each, and their shares."""
    points = points.astype(float).round(3)
    corners = np.floor(points)[..., None, :] + np.indices([2] * points.shape[-1]).reshape(points.shape[-1], -1).T
    shares = (1 - np.abs(corners - points[..., None, :])).prod(-1)
    numbers = np.unique((corners + 1024).astype(int) @ 2048 ** np.arange(points.shape[-1]), return_inverse=True)[1]
    return numbers.reshape(shares.shape), shares
