"""Ray: a cluster of actors that do the work that jobs hand them."""

from qdist.pool.actors import map_on_pool
from qdist.pool.cluster import cluster

__all__ = ["cluster", "map_on_pool"]
