"""The default settings of the models built on the moment network."""

import numpy as np

from qdist.schema.space import RecordSpace
from qdist.settings import Overrides


def encoder_defaults(space: RecordSpace) -> Overrides:
    """On a lattice a deep and narrow network generalises best. Propagators spare it some of that depth."""
    if space.geometry.is_chain:
        return {}
    has_couplings = any(len(condition.sites) == 2 for condition in space.geometry.conditions)
    return {"width": 16, "channels": 16} | ({"depth": 4, "species": 3} if has_couplings else {"depth": 6})


def bloch_training(space: RecordSpace, shots: int) -> Overrides:
    steps = int(np.clip(shots // 64, 500, 4000))
    sizes = {"steps": steps, "batch": 64 * int(np.clip(shots // 256, 1, 8)), "group": 64, "validate_every": steps // 8}
    chain = space.geometry.is_chain
    return sizes | {"learning_rate": 0.006 if chain else 0.003, "weight_decay": 0.02 if chain else 0.3, "average": 0.99}
