"""Random streams that depend on the seed and the item alone, never on who works on it or when."""

from enum import IntEnum

import numpy as np


class Stream(IntEnum):
    """What the numbers are for, so that two uses of one seed are independent."""

    CONDITIONS = 1
    SHOTS = 2
    SPLIT = 3
    SHUFFLE = 4
    NOISE = 5
    SAMPLES = 6
    CALIBRATION = 7
    SETTINGS = 8


def stream(seed: int, purpose: Stream, *index: int) -> np.random.Generator:
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, *index)))
