"""Conditions that the user brings."""

import os
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from qdist.errors import QdistError
from qdist.files import read_arrays
from qdist.jobs.outputs import PathLike
from qdist.schema.space import RecordSpace

Conditions = PathLike | ArrayLike
"""An array (N, p), an .npy file of one, or an .npz file with one under `conditions`."""


def read_conditions(given: Conditions | None, space: RecordSpace) -> np.ndarray:
    if given is None:
        if columns := len(space.geometry.conditions):
            raise QdistError(f"this run needs --conditions: an .npy file of shape (N, {columns}), one row a state.")
        return np.zeros((1, 0))
    if not isinstance(given, str | os.PathLike):
        try:
            return space.check_conditions(given, "conditions")
        except ValueError:
            raise QdistError("the rows of conditions differ in length; give an array (N, p).") from None
    arrays = read_arrays(Path(given).expanduser(), {"conditions"})
    if not arrays:
        raise QdistError(f"{given} has no array 'conditions'; save them under that name, or as an .npy file.")
    return space.check_conditions(arrays.popitem()[1], os.fspath(given))
