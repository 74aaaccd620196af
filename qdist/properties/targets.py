"""The pure states that a user can name: ghz, w, bits, an .npy file, a vector or a quimb matrix product state."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays
from qdist.mps.dense_state import vector_of
from qdist.mps.quimb_states import from_quimb, is_quimb
from qdist.mps.state import Mps
from qdist.properties.base import Sites

MAX_VECTOR = 16
"""Sites of a state that is given by its amplitudes."""


def name_of(given: Any) -> str:
    return Path(given).name if isinstance(given, str | os.PathLike) else "the given state"


def read_state(given: Any, sites: Sites) -> Mps:
    """With its sites rising. As given, the first of `sites` is its first qubit: the leading bit of a vector's index."""
    order = np.argsort(sites)
    if is_quimb(given):
        if (state := from_quimb(given)).sites != len(sites):
            raise QdistError(
                f"the given state has {state.sites} sites, not {len(sites)}; give it as (state, its sites)."
            )
        if list(sites) == sorted(sites):
            return state
        _require_small(sites, "list its sites in rising order")
        given = vector_of(state).ravel()
    elif isinstance(given, str | os.PathLike):
        if named := _named(os.fspath(given).lower(), order):
            return named
        if not os.fspath(given).lower().endswith((".npy", ".npz")):
            raise QdistError(
                f"cannot read the state {os.fspath(given).lower()!r:.60}; give ghz, w, {len(sites)} bits, or an .npy "
                "file of a vector."
            )
    _require_small(sites, "give a quimb matrix product state")
    is_file = isinstance(given, str | os.PathLike)
    vector = next(iter(read_arrays(Path(given).expanduser()).values()), np.zeros(0)) if is_file else np.asarray(given)
    return Mps.of_vectors(
        _normalised(vector, name_of(given), sites).reshape([2] * len(sites)).transpose(order).reshape(1, -1)
    )


def _require_small(sites: Sites, remedy: str) -> None:
    if len(sites) > MAX_VECTOR:
        raise QdistError(f"a state of {len(sites)} sites is past the limit of {MAX_VECTOR} for a vector; {remedy}.")


def _named(name: str, order: np.ndarray) -> Mps | None:
    tensor = np.zeros((2, 2, 2))
    if name == "ghz":
        tensor[0, 0, 0] = tensor[1, 1, 1] = 1
        first, last = np.ones((1, 2)), np.ones((2, 1))
    elif name == "w":  # the bond says whether the 1 has come yet
        tensor[0, 0, 0] = tensor[0, 1, 1] = tensor[1, 0, 1] = 1
        first, last = np.eye(2)[:1], np.eye(2)[:, 1:]
    elif len(name) == len(order) and set(name) <= set("01"):
        return Mps([np.eye(2)[int(name[place]), None, :, None] for place in order])
    else:
        return None
    tensors = [np.tensordot(first, tensor, 1), *[tensor] * (len(order) - 1)]
    return Mps.canonical([*tensors[:-1], tensors[-1] @ last])


def _normalised(vector: np.ndarray, name: str, chosen: Sites) -> np.ndarray:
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
    return vector.ravel() / np.linalg.norm(vector)
