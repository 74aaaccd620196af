"""The fidelity with a pure state of a few sites."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Any, Self

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays
from qdist.moments.tables import Moments, Quantity
from qdist.mps.quimb_states import from_quimb, is_quimb
from qdist.properties.base import MAX_SUBSYSTEM, LocalProperty, Sites, spelt, subsystem
from qdist.properties.states import State
from qdist.schema.pauli import PAULI


@dataclass(frozen=True)
class Fidelity(LocalProperty):
    """⟨ψ|ρ|ψ⟩ = Σ_P weights_P ⟨P⟩ over the Pauli strings of its sites (Flammia and Liu, 2011)."""

    target: str
    sites: Sites
    weights: tuple[float, ...]
    name, labels_name, symbol, bounds, needs_all_bases = "fidelities", "fidelity_targets", "F({})", (0, 1), False

    @classmethod
    def of(cls, target: str, sites: Sites, vector: np.ndarray) -> Self:
        """The first site is the most significant bit of the vector's index."""
        tensor = np.outer(vector, vector.conj()).reshape([2] * 2 * len(sites))
        for left in range(len(sites), 0, -1):
            tensor = np.tensordot(tensor, PAULI / 2, ([0, left], [2, 1]))
        return cls(target, sites, tuple(np.where(np.abs(tensor) < 1e-12, 0, tensor.real).ravel().tolist()))

    @classmethod
    def read(cls, given: Any, sites: int) -> list[Self]:
        """From STATE, 'STATE@0,1,2' or (STATE, sites): ghz, w, bits, an .npy file, a vector or a quimb MPS."""
        listed: str | Sequence[int] = range(sites)
        if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[1]) == 1:
            given, listed = given
        elif isinstance(given, str) and "@" in given and not Path(given).exists():
            given, _, listed = given.rpartition("@")
        elif sites > MAX_SUBSYSTEM:
            raise QdistError(
                f"a fidelity is of up to {MAX_SUBSYSTEM} of the {sites} sites; name them, as in ghz@0,1,2."
            )
        chosen = subsystem(listed, sites)
        name = Path(given).name if isinstance(given, str | os.PathLike) else "the given state"
        return [cls.of(name, chosen, _normalised(_amplitudes(given, len(chosen)), name, chosen))]

    @classmethod
    def is_one(cls, given: Any) -> bool:
        is_placed = isinstance(given, tuple) and len(given) == 2 and is_quimb(given[0]) and not is_quimb(given[1])
        return is_placed or not isinstance(given, list | tuple)

    @property
    def labels(self) -> list[str]:
        return [f"{self.target} on {spelt(self.sites)}"]

    @property
    def wanted(self) -> str:
        return f"the fidelity with {self.labels[0]!r:.60}"

    def of_moments(self, moments: Moments) -> list[Quantity]:
        return [moments.mean(np.array(self.weights))]

    def of_state(self, state: State) -> float:
        return float(np.dot(self.weights, state.pauli_values(self.sites).ravel()))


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


def _amplitudes(given: Any, sites: int) -> np.ndarray:
    if is_quimb(given):
        tensors = from_quimb(given).tensors
        if len(tensors) != sites:
            raise QdistError(f"the given state has {len(tensors)} sites, not {sites}; give it as (state, its sites).")
        return reduce(lambda left, right: np.tensordot(left, right, 1), tensors).ravel()
    if not isinstance(given, str | os.PathLike):
        return np.asarray(given)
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
