"""What the trainer and the pool need from a generative model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Literal

import numpy as np
import torch
from torch import Tensor, nn

from qdist.errors import QdistError
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings
from qdist.shadows.properties import Estimates, Properties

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


class RecordModel(nn.Module, ABC):
    """A distribution of records given conditions. Subclass it, and name the class as `--model module:Class`."""

    settings_type: ClassVar[type[Settings]] = Settings
    """Its `model.*` settings. Those under `sampler` may be changed after training."""
    likelihood_name: ClassVar[Literal["nll", "nll_bound"] | None] = None
    """What `negative_log_likelihood` gives, if the model has it: the exact value or an upper bound."""
    reads_out: ClassVar[bool] = False
    takes_missing: ClassVar[bool] = False
    """Whether `loss` understands the missing token."""

    def __init__(self, space: RecordSpace, settings: Any) -> None:
        super().__init__()
        self.space = space
        self.settings = settings

    @classmethod
    def defaults(cls, space: RecordSpace, shots: int, given: Overrides) -> Overrides:
        """The `model.*` settings that suit so many training shots, where the user has `given` no other."""
        return {}

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: Any, shots: int) -> Overrides:
        """The `train.*` settings that suit this model on so many training shots. May refuse the space."""
        return {}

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

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        """Of each shot (G, S), in nats; only for a model with a `likelihood_name`."""
        raise NotImplementedError

    def read_out(self, conditions: Tensor, properties: Properties) -> Estimates:
        """Exact properties for one row of conditions, a row for each member of an ensemble; if `reads_out`."""
        raise NotImplementedError

    def distribution(self, conditions: Tensor | Sequence[float] | np.ndarray = ()) -> "Distribution":
        """Exact marginals and conditionals for one row of conditions."""
        raise QdistError("templates, orders and conditionals need exact marginals; train with --model born.")

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights of hidden linear maps, which Muon updates; AdamW takes the rest."""
        return []


def draw_categorical(probabilities: Tensor, uniform: Tensor) -> Tensor:
    """Invert the distribution function along the last axis; `probabilities` need not be normalised."""
    cumulative = probabilities.cumsum(-1)
    return (cumulative[..., :-1] <= uniform[..., None] * cumulative[..., -1:]).sum(-1)
