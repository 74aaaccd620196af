"""Ray: a cluster of actors that do the work that jobs hand them."""

from qdist.pool.actors import map_on_pool
from qdist.pool.cluster import check_workers, cluster, one_cluster
from qdist.pool.nodes import Needs

__all__ = ["Needs", "check_workers", "cluster", "map_on_pool", "one_cluster"]
