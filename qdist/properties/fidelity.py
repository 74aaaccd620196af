"""The fidelity with a pure state of some or all of the sites."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from qdist.moments.base import Moments, Quantity
from qdist.mps.dense_state import DenseState, vector_of
from qdist.mps.pauli_chain import PauliChain
from qdist.mps.quimb_states import is_quimb
from qdist.mps.state import Mps
from qdist.properties.base import LocalProperty, Sites, spelt, subsystem
from qdist.properties.states import State, reduced_state
from qdist.properties.targets import name_of, read_state

_MOST_BOND = 8  # past it, a vector is measured sooner


@dataclass(frozen=True)
class Fidelity(LocalProperty):
    """⟨ψ|ρ|ψ⟩ = Σ_P weights_P ⟨P⟩ over the Pauli strings of its sites (Flammia and Liu, 2011)."""

    target: str
    sites: Sites
    digest: str
    """Of the state, which tells two of one name apart."""
    state: Mps = field(compare=False, repr=False)
    """Of the sites in rising order."""
    name, labels_name, symbol, bounds, needs_all_bases = "fidelities", "fidelity_targets", "F({})", (0, 1), False

    @classmethod
    def read(cls, given: Any, sites: int) -> list[Self]:
        """From STATE, 'STATE@0,1,2' or (STATE, sites): ghz, w, bits, an .npy file, a vector or a quimb MPS."""
        listed: str | Sequence[int] = range(sites)
        if isinstance(given, tuple) and len(given) == 2 and np.ndim(given[1]) == 1:
            given, listed = given
        elif isinstance(given, str) and "@" in given and not Path(given).exists():
            given, _, listed = given.rpartition("@")
        chosen = subsystem(listed, sites)
        state = read_state(given, chosen)
        digest = hashlib.sha256(b"".join(np.ascontiguousarray(tensor).tobytes() for tensor in state.tensors))
        return [cls(name_of(given), chosen, digest.hexdigest(), state)]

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

    @cached_property
    def reference(self) -> PauliChain | DenseState:
        if max(map(len, self.state.tensors)) <= _MOST_BOND:
            return PauliChain(self.state, range(len(self.sites)))
        return DenseState(vector_of(self.state))

    def of_moments(self, moments: Moments) -> list[Quantity]:
        return [moments.mean(self.weights)]

    def of_state(self, state: State) -> float:
        if self.is_wide:
            return reduced_state(state, self.sites).fidelity(self.state)
        return float(self.weights @ state.pauli_values(self.sites).ravel())

    @cached_property
    def weights(self) -> np.ndarray:
        values = self.state.pauli_values(np.argsort(np.argsort(self.sites)).tolist()).ravel()
        return np.where(np.abs(values) < 1e-10, 0, values) / 2 ** len(self.sites)
