"""The states that one set of physical values gives, at any time."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
import torch

from qdist.errors import QdistError
from qdist.evolution.exact import pair_paulis
from qdist.models.records.dynamics.chains import ChainEvolution
from qdist.models.records.dynamics.densities import DensityEvolution, pauli_values
from qdist.models.records.dynamics.registers import channels_at, log_chances
from qdist.models.records.dynamics.system import System
from qdist.models.records.dynamics.vectors import evolved_vectors
from qdist.mps.channels import after_channels
from qdist.mps.dense_state import vector_of
from qdist.mps.density_chain import DensityChain
from qdist.mps.sampling import MpsSampler
from qdist.mps.state import Mps
from qdist.properties.states import PairState
from qdist.schema.pauli import PauliSum

Method = Literal["vector", "density", "chain"]
METHODS: tuple[Method, ...] = ("vector", "density", "chain")
_MOST_RADIANS = 2000


class Trajectory:
    """It keeps the state after each whole step, so none depends on which others were asked for."""

    def __init__(self, system: System, physical: np.ndarray, method: Method, bond: int) -> None:
        self.system, self.physical, self.pace = system, torch.from_numpy(physical), system.pace(system.parts(physical))
        self._evolution: Any = None
        if method != "vector":
            is_chain = method == "chain"
            self._evolution = (
                ChainEvolution(system, physical, bond)
                if is_chain
                else DensityEvolution(system, self.physical, self.pace)
            )
            self._steps = [self._evolution.start()]

    def at(self, time: float) -> "NoisyVector | DensityChain":
        if time * self.pace > _MOST_RADIANS:
            raise QdistError(
                f"by that time the qubits have turned {time * self.pace:.2g} radians, past the limit of "
                f"{_MOST_RADIANS:,}; check its unit."
            )
        if not (evolution := self._evolution):
            times = np.array([time])
            channels = channels_at(self.system.parts(self.physical), times)[0]
            return NoisyVector(evolved_vectors(self.system, self.physical, times)[0], channels)
        steps, rest = divmod(time, evolution.step)
        while len(self._steps) <= steps:
            self._steps.append(evolution.advanced(self._steps[-1], evolution.step))
        return evolution.state(evolution.advanced(self._steps[int(steps)], rest))


@dataclass(frozen=True, eq=False)
class NoisyVector:
    """A pure state, and then a channel on each site."""

    vector: torch.Tensor
    channels: torch.Tensor

    @cached_property
    def mps(self) -> Mps:
        pure = Mps.of_vectors(self.vector.numpy().astype(complex)[None], smallest=1e-6)
        return after_channels(Mps.canonical(pure.tensors), self.channels.numpy())

    def pair_paulis(self) -> np.ndarray:
        return self._pairs.paulis

    @cached_property
    def _pairs(self) -> PairState:
        channels = self.channels.numpy()
        pure = pair_paulis(self.vector.numpy().reshape(1, *[2] * len(channels)))
        found = channels[:, None] @ pure @ channels.mT
        found[np.eye(len(channels), dtype=bool), 1:, 1:] = 0
        return PairState(found)

    def expectations(self, observable: PauliSum) -> np.ndarray:
        is_short = all(len(string) <= 2 for _, string in observable.terms)
        return (self._pairs if is_short else self.mps).expectations(observable)

    def pauli_values(self, sites: Any) -> np.ndarray:
        sites = list(sites)
        rows = self.vector.view([2] * len(self.channels)).movedim(sites, list(range(len(sites))))
        rows = rows.reshape(2 ** len(sites), -1)
        return pauli_values(rows @ rows.mH, self.channels[sites]).numpy().astype(float).reshape([4] * len(sites))

    def reduced(self, sites: Any) -> "_AllValues":
        return _AllValues(self.pauli_values(sites))

    def shots(self, effects: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Tokens (count, L), for effects (L, K, 2, 2)."""
        return MpsSampler(self.mps, effects, torch.device("cpu"))(count, rng)

    def log_chances(self, effects: np.ndarray) -> np.ndarray:
        """(M,), for the Pauli components (M, L, 4) of each shot's effects."""
        traces = effects[..., :1]
        seen = torch.einsum("mla,lab->mlb", torch.from_numpy(effects / traces), self.channels)
        found = [log_chances(self.vector, some)[0] for some in seen.split(256)]
        return torch.cat(found).numpy() + np.log(traces).sum((1, 2))


@dataclass(frozen=True)
class _AllValues:
    values: np.ndarray

    def purity(self) -> float:
        return float(np.square(self.values).sum()) / 2**self.values.ndim

    def fidelity(self, target: Mps) -> float:
        sites, vector = self.values.ndim, torch.from_numpy(vector_of(target).ravel()).to(torch.complex64)
        own = NoisyVector(vector, torch.eye(4).expand(sites, 4, 4)).pauli_values(range(sites))
        return float(np.vdot(own, self.values)) / 2**sites
