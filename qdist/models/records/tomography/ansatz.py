"""A mixed state as a purified matrix product state, followed by a channel on each qubit."""

from dataclasses import dataclass, replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qdist.mps.channels import after_channels
from qdist.mps.state import Mps

_WIDEST_RATE, _LEAST_RATE = 0.2, 1e-6
_SITE_TO_SITE = 0.5
_SOME_NOISE = np.array([0.12, 0.04, 0.04, 0.04, 0.04])
_NEW = 0.03
"""The amplitude with which a new vector of a bond starts."""


class Shape(NamedTuple):
    bond: int
    rank: int
    """How many states the first bond mixes. They may differ anywhere that the bonds reach."""
    purification: int = 1
    """The size of each site's traced-out leg, which a thermal state needs."""

    def bonds(self, sites: int) -> np.ndarray:
        """(L + 1,): no larger than the spaces to either side."""
        legs, cuts = 2.0 * self.purification, np.arange(sites + 1)
        most = np.minimum(self.rank * legs ** cuts.clip(max=20), legs ** (sites - cuts).clip(max=20))
        return np.minimum(most, self.bond).astype(int)

    def freedom(self, sites: int) -> int:
        """Its real parameters, less the gauge."""
        bonds = self.bonds(sites)
        entries = 4 * self.purification * (bonds[:-1] * bonds[1:]).sum()
        return int(entries - 2 * np.square(bonds[1:]).sum() - bonds[0] ** 2 - sites * (self.purification**2 - 1))

    def legs(self, sites: int) -> list[tuple[int, int, int]]:
        """The shape of each site's tensor."""
        return [(left, 2 * self.purification, right) for left, right in pairwise(self.bonds(sites).tolist())]

    def is_like(self, other: "Shape", sites: int) -> bool:
        return self.legs(sites) == other.legs(sites)

    def is_dense(self, sites: int) -> bool:
        """Whether its bonds hold every state of that rank."""
        return self.is_like(Shape(1 << 20, self.rank), sites)

    def described(self, sites: int) -> str:
        rank = self.bonds(sites)[0]
        if self.is_dense(sites):
            return f"a dense state of rank {rank}"
        return f"bond {self.bond}, rank {rank}" + f", purified by {self.purification}" * (self.purification > 1)


@dataclass(frozen=True)
class Ansatz:
    shape: Shape
    tensors: list[np.ndarray]
    """(left, 2P, right), in any gauge."""
    noise: np.ndarray
    """(L + 1, 5), as `channels` takes it."""

    @classmethod
    def random(cls, shape: Shape, sites: int, rng: np.random.Generator) -> "Ansatz":
        noise = np.zeros((sites + 1, 5))
        noise[0, 0] = 0.2  # more than is likely: with little noise, shots that a poor state forbids would hold it back
        return cls(shape, [_normal(rng, *legs) for legs in shape.legs(sites)], noise)

    @property
    def state(self) -> Mps:
        return after_channels(Mps.canonical(self.tensors), channels(torch.from_numpy(self.noise)).numpy())

    def schmidt_form(self) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Right isometries, and the Schmidt values of the bond to the left of each."""
        isometries, values = list(Mps.canonical(self.tensors).tensors), []
        _, weights, right = np.linalg.svd(isometries[0].reshape(len(isometries[0]), -1), full_matrices=False)
        isometries[0] = right.reshape(isometries[0].shape)
        for site in range(len(isometries) - 1):
            values.append(weights)
            centre = weights[:, None, None] * isometries[site]
            _, weights, right = np.linalg.svd(centre.reshape(-1, centre.shape[2]), full_matrices=False)
            isometries[site] = isometries[site] @ right.conj().T
            isometries[site + 1] = np.tensordot(right, isometries[site + 1], 1)
        return isometries, [*values, weights]

    def reshaped(self, shape: Shape, rng: np.random.Generator) -> "Ansatz":
        """Nearly the same state. Smaller bonds lose their weakest vectors, and larger ones gain random ones."""
        isometries, values = self.schmidt_form()
        isometries[0] = values[0][:, None, None] * isometries[0]
        bonds, tensors = shape.bonds(len(isometries)), []
        for site, isometry in enumerate(isometries):
            tensor = _normal(rng, bonds[site], 2, shape.purification, bonds[site + 1])
            tensor /= np.linalg.norm(tensor[0])
            old = isometry.reshape(len(isometry), 2, -1, isometry.shape[2])[tuple(map(slice, tensor.shape))]
            tensor[: len(old) if site else None] *= _NEW if site else 3 * _NEW
            tensor[tuple(map(slice, old.shape))] = old
            tensors.append(tensor.reshape(bonds[site], -1, bonds[site + 1]))
        return Ansatz(shape, tensors, self.noise).with_some_noise()

    def with_some_noise(self) -> "Ansatz":
        """Of every kind, so that each has a gradient."""
        return replace(self, noise=np.vstack([np.maximum(np.abs(self.noise[0]), _SOME_NOISE), self.noise[1:]]))


def channels(noise: Tensor) -> Tensor:
    """Pauli transfer matrices (L, 4, 4): flips about X, Y and Z, and then decay towards 0.

    The first row of `noise` (L + 1, 5) has the square roots of rates that all sites share: one for all three flips,
    and one for each process. Unlike a logarithm, a root that has fallen to 0 can rise again. The other rows have the
    logarithms of each site's factors on them. All are in units of their priors' widths.
    """
    rates = (_WIDEST_RATE * noise[0].square() + _LEAST_RATE) * (noise[1:] * _SITE_TO_SITE).clamp(max=5).exp()
    flips, decay = rates[:, :1] + rates[:, 1:4], rates[:, 4]
    kept = torch.exp(-2 * (flips.sum(1, keepdim=True) - flips) - decay[:, None] * noise.new_tensor([0.5, 0.5, 1]))
    matrices = torch.diag_embed(torch.nn.functional.pad(kept, (1, 0), value=1))
    matrices[:, 3, 0] = -torch.expm1(-decay)
    return matrices


def _normal(rng: np.random.Generator, *shape: int) -> np.ndarray:
    return rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
