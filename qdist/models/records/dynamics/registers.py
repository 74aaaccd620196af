"""The likelihood of one experiment's shots, where the whole register fits in a vector or a density matrix."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
import torch
from torch import Tensor

from qdist.models.records.dynamics.densities import DensityEvolution
from qdist.models.records.dynamics.snapshots import Snapshot
from qdist.models.records.dynamics.system import Parts, System, kronecker, lumped_channels
from qdist.models.records.dynamics.vectors import evolved_vectors, tangents, unitary_places
from qdist.schema.pauli import PAULI

_LEAST_ERROR = 1e-4  # of the readout, so that no shot is impossible
_AMPLITUDES_AT_ONCE = 1 << 18
_NUDGE = 2e-3


@dataclass(frozen=True, eq=False)
class Likelihood(ABC):
    system: System
    snapshots: Sequence[Snapshot]
    """By rising time."""
    slack: ClassVar[float] = 0
    """Nats by which a good step may raise the loss, where the gradient is not exactly that of the loss."""

    @cached_property
    def times(self) -> np.ndarray:
        return np.array([snapshot.time for snapshot in self.snapshots])

    def of(self, snapshots: Sequence[Snapshot]) -> Self:
        return replace(self, snapshots=snapshots)

    @abstractmethod
    def loss(self, physical: np.ndarray) -> tuple[float, np.ndarray]:
        """−ln of it up to a constant, and the gradient."""

    @abstractmethod
    def scores(self, physical: np.ndarray, shots: int, wanted: np.ndarray) -> Iterator[Tensor]:
        """∂ ln p (m, size) of up to so many shots of each time. Where a value is not `wanted` a rough one will do."""

    def information(self, physical: np.ndarray, shots: int, wanted: np.ndarray) -> np.ndarray:
        """Fisher's, as the covariance of those scores."""
        total = np.zeros((self.system.size, self.system.size))
        for snapshot, scores in zip(self.snapshots, self.scores(physical, shots, wanted), strict=True):
            total += (
                (scores.double().T @ scores.double()).numpy() * snapshot.weight * len(snapshot.records) / len(scores)
            )
        return total

    def _weighted(self, losses: list[Tensor]) -> Tensor:
        """The sum of one for each time."""
        return torch.stack(losses) @ torch.tensor([snapshot.weight for snapshot in self.snapshots], dtype=torch.float64)


class VectorLikelihood(Likelihood):
    """With the noise lumped at the measurement."""

    def loss(self, physical: np.ndarray) -> tuple[float, np.ndarray]:
        values = torch.tensor(physical, requires_grad=True)
        vectors = evolved_vectors(self.system, values, self.times)
        each = zip(self.snapshots, vectors, channels_at(self.system.parts(values), self.times), strict=True)
        total = -self._weighted([own.by_setting.total([v[None, :, None]], channels) for own, v, channels in each])
        return total.item(), torch.autograd.grad(total, values)[0].numpy()

    def scores(self, physical: np.ndarray, shots: int, wanted: np.ndarray) -> Iterator[Tensor]:
        system, values = self.system, torch.from_numpy(physical)
        channels, slopes = channel_slopes(system, physical, self.times)
        noisy, vectors = noise_places(system), evolved_vectors(system, values, self.times)
        for n, found in enumerate(tangents(system, physical, self.times)):
            effects, tangent = self.snapshots[n].effects[:shots], torch.from_numpy(found.unitary.T.copy())
            scores, start = torch.zeros(len(effects), system.size), 0
            for some in effects.split(max(1, _AMPLITUDES_AT_ONCE >> system.sites)):
                seen = torch.einsum("mla,lab->mlb", some, channels[n].float()).requires_grad_()
                logarithms, by_vector = log_chances(vectors[n], seen)
                by_seen, rows = torch.autograd.grad(logarithms.sum(), seen)[0], slice(start, start + len(some))
                scores[rows, unitary_places(system)] = by_vector @ torch.view_as_real(tangent).flatten(1).T
                scores[rows, noisy] = torch.einsum("mla,klab,mlb->mlk", some, slopes[:, n].float(), by_seen)
                start += len(some)
            yield scores


def channels_at(parts: Parts, times: np.ndarray) -> Tensor:
    return lumped_channels(parts._replace(errors=parts.errors + _LEAST_ERROR), times)


def noise_places(system: System) -> np.ndarray:
    """(L, 7)"""
    return np.hstack([system.places.rates, system.places.errors])


def channel_slopes(system: System, physical: np.ndarray, times: np.ndarray) -> tuple[Tensor, Tensor]:
    """The lumped channels (T, L, 4, 4), and their slopes (7, T, L, 4, 4) by each site's own `noise_places`."""
    places = noise_places(system)
    nudged = np.tile(physical, (1 + places.shape[1], 1))
    nudged[1 + np.arange(places.shape[1]), places] += 1e-6
    channels = torch.stack([channels_at(system.parts(row), times) for row in torch.from_numpy(nudged)])
    return channels[0], (channels[1:] - channels[0]) / 1e-6


def log_chances(vector: Tensor, effects: Tensor) -> tuple[Tensor, Tensor]:
    """ln ⟨ψ|E|ψ⟩ (M,) for effects (M, L, 4), and its slopes by the real and imaginary parts of ψ (M, 2 · 2^L)."""
    operators = torch.tensordot(effects.to(torch.complex64), torch.from_numpy(PAULI).to(torch.complex64), 1)
    left, right = (kronecker(half) for half in operators.tensor_split(2, 1))
    images = torch.view_as_real(left @ vector.view(left.shape[1], -1) @ right.mT).flatten(1)
    chances = (images @ torch.view_as_real(vector).flatten()).clamp_min(1e-6)
    return chances.log(), (2 * images / chances[:, None]).detach()


@dataclass(frozen=True, eq=False)
class DensityLikelihood(Likelihood):
    pace: float
    """It sets the time steps, which stay, so that the loss is smooth."""

    def loss(self, physical: np.ndarray) -> tuple[float, np.ndarray]:
        values, sites = torch.tensor(physical, requires_grad=True), range(self.system.sites)
        each = zip(self.snapshots, self._states(values), strict=True)
        total = self._weighted([snapshot.table(sites).loss(state) for snapshot, state in each])
        return total.item(), torch.autograd.grad(total, values)[0].numpy()

    def scores(self, physical: np.ndarray, shots: int, wanted: np.ndarray) -> Iterator[Tensor]:
        """By finite differences, each of which costs an evolution."""
        tables = [snapshot.some_shots(shots).table(range(self.system.sites)) for snapshot in self.snapshots]

        def chances(values: np.ndarray) -> list[Tensor]:
            states = self._states(torch.from_numpy(values))
            return [table.chances(state)[table.places] for table, state in zip(tables, states, strict=True)]

        here, found = (
            chances(physical),
            list(VectorLikelihood(self.system, self.snapshots).scores(physical, shots, wanted)),
        )
        for place in np.flatnonzero(wanted):
            nudged = chances(physical + _NUDGE * (np.arange(len(physical)) == place))
            for scores, before, after in zip(found, here, nudged, strict=True):
                scores[:, place] = (after / before - 1) / _NUDGE
        yield from found

    def _states(self, physical: Tensor) -> Iterator[Tensor]:
        evolution = DensityEvolution(self.system, physical, self.pace)
        state = evolution.start()
        for duration in np.diff(self.times, prepend=0):
            state = evolution.advanced(state, duration)
            yield evolution.as_read(state)
