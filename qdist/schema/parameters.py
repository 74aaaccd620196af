"""The physics that a model has learned, in the data's own unit of time."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from qdist.schema.estimate import Estimate, Estimates


@dataclass(frozen=True, eq=False)
class Quantities:
    """Named numbers (K,)."""

    names: Sequence[str]
    estimate: Estimate
    identified: np.ndarray
    """Whether the data fixes each. If not, it holds one of the best fits, and its error is as wide as the choice."""

    @classmethod
    def none(cls) -> "Quantities":
        return cls((), Estimate.exact(np.zeros(0)), np.zeros(0, bool))


@dataclass(frozen=True, eq=False)
class Physics:
    coefficients: Quantities
    """Of H = Σ c·P, named by Pauli strings such as `X0 X1`, or `field * X0` for a part that grows with a condition."""
    rates: Quantities
    notes: tuple[str, ...] = ()
    magnitudes_error: np.ndarray | None = None
    """(K,): of each |c|, which may be well known though the sign is open."""
    calibration: Estimates = field(default_factory=dict)
    """Of the apparatus, by name."""
