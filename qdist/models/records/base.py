"""What the trainer and the pool need from a generative model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings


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


@dataclass(frozen=True)
class Batch:
    """G groups of S shots. A group shares its conditions, so work on those is done once for S shots."""

    records: Tensor
    """(G, S, L) int64, 255 for a missing token."""
    conditions: Tensor
    """(G, p) float32."""
    noise: Noise


class RecordModel(nn.Module, ABC):
    """A distribution of records given conditions. Subclass it, and name the class as `--model module:Class`."""

    settings_type: ClassVar[type[Settings]] = Settings
    """Its `model.*` settings. Those under `sampler` may be changed after training."""
    likelihood_name: ClassVar[Literal["nll", "nll_bound"] | None] = None
    """What `negative_log_likelihood` gives, if the model has it: the exact value or an upper bound."""
    takes_missing: ClassVar[bool] = False
    """Whether `loss` understands the missing token."""

    def __init__(self, space: RecordSpace, settings: Any) -> None:
        super().__init__()
        self.space = space
        self.settings = settings

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: Any, shots: int) -> Overrides:
        """The `train.*` settings that suit this model on so many training shots. May refuse the space."""
        return {}

    def prepare(self, conditions: np.ndarray) -> None:
        """See the training conditions (N, p) once before training; keep what is needed in buffers."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor:
        """The loss of each shot (G, S)."""

    @abstractmethod
    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        """Records (shots, L) for one row of conditions (p,)."""

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        """Of each shot (G, S), in nats; only for a model with a `likelihood_name`."""
        raise NotImplementedError

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights of hidden linear maps, which Muon updates; AdamW takes the rest."""
        return []


def draw_categorical(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """Invert the distribution function along the last axis; `probabilities` need not be normalised."""
    cumulative = probabilities.cumsum(-1)
    return (cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(-1)
