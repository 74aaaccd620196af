"""What the trainer and the pool need from a generative model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor

from qdist.errors import QdistError
from qdist.models.base import Model
from qdist.models.records.readout import PairState, read_out
from qdist.schema.space import RecordSpace
from qdist.shadows.properties import Estimates, Properties, stack

if TYPE_CHECKING:
    from qdist.models.records.born.machine import Distribution


class Noise:
    """Random numbers with a stream for each group of a batch, so that they do not depend on the rank it is on."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self._device = device
        self._generators = [torch.Generator(device).manual_seed(int(seed)) for seed in seeds]

    def normal(self, *shape: int) -> Tensor:
        """(G, *shape)"""
        return torch.stack([torch.randn(shape, generator=g, device=self._device) for g in self._generators])

    def uniform(self, *shape: int) -> Tensor:
        """(G, *shape), in [0, 1)"""
        return torch.stack([torch.rand(shape, generator=g, device=self._device) for g in self._generators])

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


class RecordModel(Model, ABC):
    """A distribution of records given conditions. Subclass it, and name the class as `--model module:Class`."""

    space: RecordSpace
    likelihood_name: ClassVar[Literal["nll", "nll_bound"] | None] = None
    """What `negative_log_likelihood` gives, if the model has it: the exact value or an upper bound."""
    reads_out: bool = False
    members: int = 1
    """Of an ensemble, in what it reads out."""
    generates: ClassVar[bool] = True
    takes_missing: ClassVar[bool] = False
    """Whether `loss` understands the missing token."""

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        """Before training, see the training conditions (N, p) and some of their shots (M, L).

        Whatever is kept from them must be a parameter or a buffer.
        """

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The loss of each shot (G, S)."""

    @abstractmethod
    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        """Records (shots, L) for one row of conditions (p,)."""

    def require_generative(self) -> None:
        if not self.generates:
            raise QdistError(
                "a regressor has no samples or likelihood; use predict, or a generative model such as born."
            )

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        """Of each shot (G, S), in nats; only for a model with a `likelihood_name`."""
        raise NotImplementedError

    def read_out(self, conditions: Tensor, properties: Properties) -> Estimates:
        """Exact properties for one row of conditions, a row for each member of an ensemble; if `reads_out`."""
        raise NotImplementedError

    def distribution(self, conditions: Tensor | Sequence[float] | np.ndarray = ()) -> "Distribution":
        """Exact marginals and conditionals for one row of conditions."""
        raise QdistError("templates, orders and conditionals need exact marginals; train with --model born.")


class Regressor(RecordModel):
    """A model of the moments of sites and pairs alone. It gives `predict`, and either `loss` or `fit`."""

    reads_out = True
    generates = False

    @abstractmethod
    def predict(self, conditions: Tensor) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4) for one row of conditions."""

    def read_out(self, conditions: Tensor, properties: Properties) -> Estimates:
        return stack([read_out(PairState(self.predict(conditions)), np.ones(4), self.space, properties)])

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        raise NotImplementedError


def shots_at_once(sites: int, device: torch.device) -> int:
    """For a pass through a network. On a CPU its activations should stay in the cache."""
    return 16 * max(1, {"cpu": 400, "cuda": 1 << 15}[device.type] // sites)


def draw_categorical(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """Invert the distribution function along the last axis; `probabilities` need not be normalised."""
    cumulative = probabilities.cumsum(-1)
    return (cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(-1)
