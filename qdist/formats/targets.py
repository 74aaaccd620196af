"""Pure states to take a fidelity with."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays
from qdist.shadows.properties import MAX_SUBSYSTEM, Target, subsystem


def read_target(given: Any, sites: int) -> Target:
    """From 'STATE', 'STATE@0,1,2', a vector, or (vector, sites). STATE is ghz, w, bits such as 010, or an .npy file."""
    listed: str | Sequence[int] = range(sites)
    if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[1]) == 1:
        given, listed = given
    elif isinstance(given, str) and "@" in given and not Path(given).exists():
        given, _, listed = given.rpartition("@")
    elif sites > MAX_SUBSYSTEM:
        raise QdistError(f"a fidelity is of up to {MAX_SUBSYSTEM} of the {sites} sites; name them, as in ghz@0,1,2.")
    chosen = subsystem(listed, sites)
    name = Path(given).name if isinstance(given, str | os.PathLike) else "the given state"
    vector = _vector(given, len(chosen)) if isinstance(given, str | os.PathLike) else np.asarray(given)
    size = 2 ** len(chosen)
    if (
        vector.dtype.kind not in "fiuc"
        or vector.shape not in ((size,), (size, 1), (size, size))
        or not np.isfinite(vector).all()
    ):
        raise QdistError(f"{name} has shape {vector.shape}; give {size} amplitudes for the sites {list(chosen)}.")
    if vector.shape == (size, size):
        weights, vectors = np.linalg.eigh(vector)
        if np.abs(weights - np.eye(size)[-1]).max() > 1e-4:
            raise QdistError(f"{name} is not a pure state; give a vector, or compare the result of --density yourself.")
        vector = vectors[:, -1]
    if abs(np.linalg.norm(vector) - 1) > 0.01:
        raise QdistError(f"{name} has the norm {np.linalg.norm(vector):.4g}; divide it by that.")
    return Target.of(name, chosen, vector.ravel() / np.linalg.norm(vector))


def _vector(given: "str | os.PathLike[str]", sites: int) -> np.ndarray:
    name, index = os.fspath(given).lower(), np.arange(2**sites)
    if name == "ghz":
        return np.isin(index, index[[0, -1]]) / np.sqrt(2)
    if name == "w":
        return (np.bitwise_count(index) == 1) / np.sqrt(sites)
    if len(name) == sites and set(name) <= set("01"):
        return 1.0 * (index == int(name, 2))
    if not name.endswith((".npy", ".npz")):
        raise QdistError(f"cannot read the state {name!r:.60}; give ghz, w, {sites} bits, or an .npy file of a vector.")
    return next(iter(read_arrays(Path(given).expanduser()).values()), np.zeros(0))
