"""What a model can do beyond its base class. It has the capability if it has the method."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

if TYPE_CHECKING:
    from torch import Generator, Tensor

    from qdist.mps.distribution import Distribution
    from qdist.mps.members import Member
    from qdist.properties.asked import Properties
    from qdist.schema.estimate import Estimate
    from qdist.schema.parameters import Physics
    from qdist.schema.pauli import PauliSum


@runtime_checkable
class LearnsByGradient(Protocol):
    """A model without it has `fit`, and trains without DeepSpeed."""

    def loss(self, batch: Any) -> "Tensor": ...


@runtime_checkable
class FitsShots(Protocol):
    def fit_shots(self, records: np.ndarray, rng: np.random.Generator) -> None:
        """To all the training shots (M, L) of one state at once."""


MomentsOf = Callable[[np.ndarray, "PauliSum"], "Estimate"]
"""What shots (M, L) say by themselves of each string; NaN where their bases cannot tell."""


class Horizon(NamedTuple):
    column: int
    """Of the time among the conditions."""
    latest: float
    """The time up to which its values count as checked."""
    misfit: float
    """The r.m.s. by which it misses the one- and two-site values of its shots, beyond their noise."""
    fits: bool
    """Whether that is little enough."""
    predicts: bool
    """Whether it followed all times, and a fit to the earlier ones predicted a later one as well as its shots allow."""


@runtime_checkable
class FitsTimes(Protocol):
    """It follows a law of motion, and so needs every time. It also has a `horizon`, and its `density` for a row."""

    @classmethod
    def require_times(cls, space: Any, settings: Any, conditions: np.ndarray) -> None:
        """Refuses training conditions (N, p) that it cannot fit."""

    def fit_times(
        self, conditions: np.ndarray, records: Sequence[np.ndarray], moments_of: MomentsOf, rng: np.random.Generator
    ) -> None:
        """To the shots of each of N distinct rows of conditions, all at once."""


@runtime_checkable
class LearnsPhysics(Protocol):
    def parameters_learned(self) -> "Physics":
        """What `qdist parameters` gives."""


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
