"""Which sites are neighbours, from where they lie."""

import numpy as np

from qdist.errors import QdistError
from qdist.schema.geometry import Edge, Geometry
from qdist.settings import check

_WIDEST_ANGLE = np.radians(80)
"""Between the 60° of a triangular lattice and the 90° of a square one, so that neither needs exact positions."""
_NEAREST = 8


def neighbours(positions: np.ndarray) -> tuple[Edge, ...]:
    """The pairs of points (L, 2) with no third between them, in ascending order.

    A point is between two others if it is nearer to both than they are to each other, and sees them 80° or more apart.
    That gives the bonds of a chain, a ring, and a rectangular, triangular, honeycomb or kagome lattice, at any scale.
    The graph contains the shortest tree through the points, so it is always connected.
    """
    squares = ((positions[:, None] - positions) ** 2).sum(-1)
    edges: list[Edge] = []
    for site, own in enumerate(squares):
        partners = np.arange(site + 1, len(squares))
        for thirds in (own.argsort()[: _NEAREST + 1], np.arange(len(squares))):  # the nearest rule out nearly all
            base, near, far = own[partners, None], own[thirds], squares[np.ix_(partners, thirds)]
            is_wide = near + far - base <= 2 * np.cos(_WIDEST_ANGLE) * np.sqrt(near * far)  # the law of cosines
            is_nearer = np.maximum(near, far) < base * (1 - 1e-9)
            partners = partners[~(is_wide & is_nearer).any(1)]
        edges += [(site, partner) for partner in partners.tolist()]
    return tuple(edges)


def geometry_at(positions: np.ndarray, source: object) -> Geometry:
    """Of sites at these positions (L, 2), with an edge between neighbours."""
    try:
        bare = check(Geometry, {"sites": len(positions), "positions": positions.tolist()})
    except QdistError as error:
        raise QdistError(f"{source}: {error}") from None
    return bare.model_copy(update={"edges": neighbours(positions)})
