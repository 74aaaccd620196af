"""What a model can do beyond its base class. It has the capability if it has the method."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from qdist.mps.distribution import Distribution
    from qdist.mps.members import Member
    from qdist.properties.asked import Properties


@runtime_checkable
class LearnsByGradient(Protocol):
    """A model without it has `fit`, and trains without DeepSpeed."""

    def loss(self, batch: Any) -> "Tensor": ...


@runtime_checkable
class FitsShots(Protocol):
    def fit_shots(self, records: np.ndarray, rng: np.random.Generator) -> None:
        """To all the training shots (M, L) of one state at once."""


@runtime_checkable
class Generates(Protocol):
    def sample(self, conditions: "Tensor", shots: int, generator: "Generator") -> "Tensor": ...


@runtime_checkable
class HasLikelihood(Protocol):
    def negative_log_likelihood(self, batch: Any) -> "Tensor":
        """Of each shot (G, S) of a `Batch`, in nats."""


@runtime_checkable
class BoundsLikelihood(Protocol):
    def negative_log_likelihood_bound(self, batch: Any) -> "Tensor":
        """An upper bound on it, which may be an average over the batch's noise."""


@runtime_checkable
class ReadsOut(Protocol):
    def read_out(self, conditions: "Tensor", properties: "Properties") -> dict[str, np.ndarray]:
        """Exact values by name, with a row for each member of an ensemble: see `properties.of_states`."""


@runtime_checkable
class HasMarginals(Protocol):
    def distribution(self, conditions: "Tensor | Sequence[float] | np.ndarray" = ()) -> "Distribution":
        """Exact marginals and conditionals for one row of conditions."""


@runtime_checkable
class HasState(Protocol):
    def members(self, conditions: "Tensor") -> "list[Member]":
        """The matrix product states of its ensemble, for one row of conditions."""
