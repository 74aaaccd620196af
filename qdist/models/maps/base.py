"""What the trainer and `mitigate` need from a model of maps."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol, runtime_checkable

import numpy as np
import torch
from torch import Tensor

from qdist.bosons.operators import InitialState, padded
from qdist.errors import QdistError
from qdist.models.base import Model
from qdist.schema.estimate import Estimates, stack
from qdist.schema.maps import Maps, MapSpace, pixel_noise


@dataclass(frozen=True)
class Pairs:
    """B examples. Direct ones hold every rate and lead to the reference; a step holds one rate."""

    noisy: Tensor
    """(B, R, P, Q), or (B, 1, P, Q)"""
    tau: Tensor
    """(B,): how long the noise has acted."""
    step: Tensor
    """(B,): the target's duration less that."""
    rate: Tensor
    """(B,): of a step, over the lowest rate."""
    noise: Tensor
    """(B,): a pixel's standard error."""


@dataclass(frozen=True)
class Examples:
    pairs: Pairs
    target: Tensor
    """(B, P, Q)"""


@dataclass(frozen=True)
class Cleaned:
    wigner: np.ndarray
    """(B, P, Q)"""
    error: np.ndarray | None = None
    density: np.ndarray | None = None
    """(B, N, N), where the model finds a state."""
    unexplained: np.ndarray | None = None
    """(B,): whether what the model has learned leaves clearly more of the maps unexplained than it did in training."""
    contradicted: np.ndarray | None = None
    """(B,): whether that is much of what the noise did to them."""
    estimates: Estimates | None = None
    """Of the state, where the model finds one: its purity and more, a row for each."""

    @classmethod
    def joined(cls, parts: Sequence["Cleaned"], rows: np.ndarray) -> "Cleaned":
        """From parts that hold these `rows`, end to end."""
        order, fields = rows.argsort(), dict[str, Any]()
        for name in (name for name, value in vars(parts[0]).items() if value is not None):
            values = [getattr(part, name) for part in parts]
            if name == "density":
                values = [padded(density, max(other.shape[-1] for other in values)) for density in values]
            if name == "estimates":
                fields[name] = stack(values, lambda arrays: np.concatenate(arrays)[order])
            else:
                fields[name] = np.concatenate(values)[order]
        return cls(**fields)


@dataclass(frozen=True)
class Fiducials:
    """Pairs in memory, for a model that is fitted in one go."""

    maps: Maps
    reference: np.ndarray
    """(B, P, Q)"""
    time: np.ndarray
    """(B,): how long each reference had evolved."""

    def __getitem__(self, which: np.ndarray) -> "Fiducials":
        maps = Maps(self.maps.space, self.maps.wigner[which], self.maps.time[which], True)
        return Fiducials(maps, self.reference[which], self.time[which])


@runtime_checkable
class FindsStates(Protocol):
    def states_of(self, maps: Maps, targets: Sequence[InitialState]) -> Cleaned:
        """As `mitigate`, with `estimates` of each state, among them its fidelities with these `targets`."""


class MapModel(Model, ABC):
    """Subclass it, and name the class as `--model module:Class`.

    It gives `mitigate`, and one of these:
    `loss(examples: Examples)`, the loss of each example (B, 1);
    `fit(pairs: Fiducials, held: Fiducials)`, which learns from `pairs`, chooses by `held`, and gives each one's loss.
    """

    space: MapSpace
    takes_any_maps: ClassVar[bool] = False
    """Whether it works on the maps' own grid and rates; if not, they are brought to those that it was trained on."""
    fits_calibration: ClassVar[bool] = False
    """Whether it takes maps of any contrast and offset."""
    extrapolates: ClassVar[bool] = False
    """Whether its error, if it gives one, is only the tail of a series in the loss rate."""
    steps_at_one_rate: bool = False
    """Whether it trains on all pairs of durations at one rate, and not on all rates against the reference."""

    def __init__(self, space: MapSpace, settings: Any) -> None:
        super().__init__(space, settings)
        if not (space.echo or self.takes_any_maps):
            raise QdistError(
                "from pairs without an echo a network would learn to undo H; import them with hamiltonian=, "
                "and use --model lindblad."
            )

    def needs_fresh_bath(self, held: "Fiducials") -> bool:
        """Whether to train only on the earliest references, given some pairs of all ages."""
        return False

    @abstractmethod
    def mitigate(self, maps: Maps) -> Cleaned: ...

    def wanted(self, time: np.ndarray, tau: np.ndarray) -> np.ndarray:
        """Which of the pairs with these times `fit` needs."""
        return np.ones(len(time), bool)


def direct_pairs(maps: Maps, device: torch.device) -> Pairs:
    noisy, tau, noise = (
        torch.tensor(array, dtype=torch.float32, device=device)
        for array in (maps.wigner, maps.time, pixel_noise(maps.wigner, maps.space.shots))
    )
    return Pairs(noisy, tau, -tau, torch.ones_like(tau), noise)
