"""What the trainer and the pool need from a generative model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import torch
from torch import Tensor

from qdist.devices import shots_in_a_pass
from qdist.models.base import Model
from qdist.models.capabilities import LearnsByGradient
from qdist.models.records.splitmix import SplitMix
from qdist.properties.asked import Properties
from qdist.properties.states import PairState
from qdist.schema.conditions import FEW_CONDITIONS
from qdist.schema.space import RecordSpace

_CROSS_VALIDATED = 40


class Noise:
    """Random numbers with a stream for each group of a batch, so that they do not depend on the rank it is on.

    On a GPU a generator for each group would cost a kernel launch for each, so there all streams advance together.
    """

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self._device, self._streams = device, None if device.type == "cpu" else SplitMix(seeds, device)
        self._generators = [] if self._streams else [torch.Generator().manual_seed(int(seed)) for seed in seeds]

    def normal(self, *shape: int) -> Tensor:
        """(G, *shape)"""
        if self._streams:
            return self._streams.normal(*shape)
        return torch.stack([torch.randn(shape, generator=generator) for generator in self._generators])

    def uniform(self, *shape: int) -> Tensor:
        """(G, *shape), in [0, 1)"""
        if self._streams:
            return self._streams.uniform(*shape)
        return torch.stack([torch.rand(shape, generator=generator) for generator in self._generators])

    def spread(self, count: int) -> Tensor:
        """(G, count), one in each of `count` equal parts of [0, 1), which steadies a gradient; in random order."""
        even = (torch.arange(count, device=self._device) + self.uniform(count)) / count
        return even.gather(1, self.uniform(count).argsort(1))  # a short group's padding is at its end


@dataclass(frozen=True)
class Batch:
    """G groups of S shots. A group shares its conditions, so work on those is done once for S shots."""

    records: Tensor
    """(G, S, L) int64, 255 for a missing token."""
    conditions: Tensor
    """(G, p) float32."""
    noise: Noise
    keys: Tensor
    """(G, S) int64: a random number for each shot, the same in every epoch."""
    on_host: np.ndarray | None = None
    """The records as they were read. To look at those on a GPU would make the host wait for it."""

    @property
    def tokens(self) -> np.ndarray:
        return self.records.cpu().numpy() if self.on_host is None else self.on_host


class ModelOfRecords(Model):
    """What generative models and regressors share. `qdist.models.capabilities` lists the methods that they may add."""

    space: RecordSpace
    takes_missing: ClassVar[bool] = False
    """Whether `loss` understands the missing token."""
    takes_local_bases: ClassVar[bool] = False
    """Whether it understands the tokens of `qdist.schema.axes`."""

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        """Before training, see the training conditions (N, p) and some of their shots (M, L).

        Whatever is kept from them must be a parameter or a buffer.
        """

    @classmethod
    def default_folds(cls, space: RecordSpace, shots: int, states: int) -> int:
        """Holding some of few conditions out for good would cost accuracy, and still say little of the error."""
        fewest = FEW_CONDITIONS if issubclass(cls, LearnsByGradient) else 2 * FEW_CONDITIONS
        return 3 if fewest <= states <= _CROSS_VALIDATED and shots >= 20 * states else 0


class RecordModel(ModelOfRecords, ABC):
    """A distribution of records given conditions. Subclass it, and name the class as `--model module:Class`."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The loss of each shot (G, S)."""

    @abstractmethod
    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        """Records (shots, L) for one row of conditions (p,)."""


class Regressor(ModelOfRecords, ABC):
    """A model of the moments of sites and pairs alone. It gives `predict`, and either `loss` or `fit`."""

    @abstractmethod
    def predict(self, conditions: Tensor) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4) for one row of conditions."""

    def read_out(self, conditions: Tensor, properties: Properties) -> dict[str, np.ndarray]:
        return properties.of_states([PairState(self.predict(conditions))], self.space)


def shots_at_once(sites: int, device: torch.device) -> int:
    """For a pass through a network, whose activations take up to 16 KB a site."""
    return shots_in_a_pass(device, sites << 14, 16 * max(1, 400 // sites))


def draw_categorical(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """Invert the distribution function along the last axis; `probabilities` need not be normalised."""
    cumulative = probabilities.cumsum(-1)
    return (cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(-1)
