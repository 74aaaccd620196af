"""The likelihood of a long chain's shots: that of each two sites, given the two before them.

Nothing travels faster than the light cone, so a window of a few sites around them gives the slopes of those chances.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from qdist.models.records.dynamics.chains import ChainEvolution
from qdist.models.records.dynamics.densities import pauli_values
from qdist.models.records.dynamics.registers import Likelihood, channel_slopes, channels_at, noise_places
from qdist.models.records.dynamics.snapshots import Snapshot
from qdist.models.records.dynamics.system import PREPARATION, RATES, System
from qdist.models.records.dynamics.vectors import Tangents, evolved_vectors, tangents, unitary_places

_BLOCK = 4
NARROW, WIDE = 8, 10
"""The sites of a window."""


class Window(NamedTuple):
    block: range
    given: range
    """The sites of the block that the one before it has too."""
    sites: range
    system: System
    places: np.ndarray
    """Of its values in the chain's."""

    @property
    def inner(self) -> slice:
        """The block among its sites."""
        return slice(self.block.start - self.sites.start, self.block.stop - self.sites.start)

    def rows(self, vectors: Tensor) -> Tensor:
        """(…, 2^4, 2^(w − 4)): amplitudes (…, 2^w), with the block's sites first."""
        return vectors.unflatten(-1, (2**self.inner.start, 2**_BLOCK, -1)).transpose(-3, -2).flatten(-2)

    def loss(self, snapshot: Snapshot, values: Tensor) -> Tensor:
        return snapshot.table(self.block).loss(values) - snapshot.table(self.given).loss(self._of_given(values))

    def scores(self, snapshot: Snapshot, values: Tensor, slopes: Tensor) -> Tensor:
        of_given = snapshot.table(self.given).scores(self._of_given(values), self._of_given(slopes))
        return snapshot.table(self.block).scores(values, slopes) - of_given

    def _of_given(self, values: Tensor) -> Tensor:
        return values[..., :: 4 ** (_BLOCK - len(self.given))].contiguous()


@dataclass(frozen=True, eq=False)
class WindowLikelihood(Likelihood):
    """Each window evolves by itself as a vector, with the noise lumped at the measurement."""

    width: int

    @cached_property
    def windows(self) -> list[Window]:
        sites, width, found = self.system.sites, min(self.width, self.system.sites), list[Window]()
        for start in [*range(0, sites - _BLOCK, 2), sites - _BLOCK]:
            first = int(np.clip(start - (width - _BLOCK) // 2, 0, sites - width))
            given, own = range(start, found[-1].block.stop if found else 0), range(first, first + width)
            found.append(Window(range(start, start + _BLOCK), given, own, *self.system.window(own)))
        return found

    def blocks(self, physical: Tensor) -> Tensor:
        """The Pauli values (windows, T, 4^4) of each block."""
        channels, found = channels_at(self.system.parts(physical), self.times), []
        for window in self.windows:
            rows = window.rows(evolved_vectors(window.system, physical[window.places], self.times))
            found.append(pauli_values(rows @ rows.mH, channels[:, window.block]))
        return torch.stack(found)

    def loss(self, physical: np.ndarray) -> tuple[float, np.ndarray]:
        values = torch.tensor(physical, requires_grad=True)
        total = self._total(self.blocks(values))
        return total.item(), torch.autograd.grad(total, values)[0].numpy()

    def scores(self, physical: np.ndarray, shots: int, wanted: np.ndarray) -> Iterator[Tensor]:
        blocks, slopes = self.blocks(torch.from_numpy(physical)), self.slopes(physical)
        for n, snapshot in enumerate(snapshot.some_shots(shots) for snapshot in self.snapshots):
            scores = torch.zeros(len(snapshot.records), self.system.size)
            for window, values, own in zip(self.windows, blocks, slopes, strict=True):
                scores.index_add_(1, torch.from_numpy(window.places), window.scores(snapshot, values[n], own[n]))
            yield scores

    def slopes(self, physical: np.ndarray, *, is_lumped: bool = True) -> list[Tensor]:
        """Of each block's values by its window's (T, size, 4^4)."""
        return [self._slopes(window, physical[window.places], is_lumped) for window in self.windows]

    def _total(self, blocks: Tensor) -> Tensor:
        losses = []
        for snapshot, values in zip(self.snapshots, blocks.unbind(1), strict=True):
            each = zip(self.windows, values, strict=True)
            losses.append(torch.stack([window.loss(snapshot, own) for window, own in each]).sum())
        return self._weighted(losses)

    def _slopes(self, window: Window, physical: np.ndarray, is_lumped: bool) -> Tensor:
        system, inner = window.system, window.inner
        noisy = range(0) if is_lumped else range(max(inner.start - 1, 0), min(inner.stop + 1, system.sites))
        channels, by_noise = channel_slopes(system, physical, self.times)
        slopes = torch.zeros(len(self.times), system.size, 4**_BLOCK)
        for n, found in enumerate(tangents(system, physical, self.times, noisy)):
            own, rows = channels[n, inner], window.rows(torch.from_numpy(found.vector.copy()))
            changes = window.rows(torch.from_numpy(found.unitary.T.copy())) @ rows.mH
            slopes[n, unitary_places(system)] = 2 * pauli_values(changes, own)
            varied = own.repeat(_BLOCK, len(by_noise), 1, 1, 1)
            varied[range(_BLOCK), :, range(_BLOCK)] = by_noise[:, n, inner].transpose(0, 1)
            slopes[n, noise_places(system)[inner]] = pauli_values(rows @ rows.mH, varied)
            if noisy:
                by_rates, by_preparation = _noise_during(window, found, rows)
                slopes[n, system.places.rates[noisy]] = pauli_values(by_rates, own)
                slopes[n, system.places.errors[noisy, PREPARATION]] = pauli_values(by_preparation, own)
        return slopes


def _noise_during(window: Window, found: Tangents, rows: Tensor) -> tuple[Tensor, Tensor]:
    """∂ρ of the block by each noisy site's rates (n, 5, 16, 16), and by its error of preparation (n, 16, 16)."""
    jumped = window.rows(torch.from_numpy(found.jumped.transpose(1, 2, 0).copy()))
    after_jump = (jumped @ jumped.mH).unflatten(1, (-1, len(RATES)))
    without_jump = 2 * window.rows(torch.from_numpy(found.damped.T.copy())) @ rows.mH
    by_rates = torch.tensordot(torch.from_numpy(found.weights).to(torch.complex64), after_jump, 1)
    return by_rates + without_jump.unflatten(0, (-1, len(RATES))), after_jump[0, :, :3].sum(
        1
    ) / 2 - 0.75 * rows @ rows.mH


@dataclass(frozen=True, eq=False)
class ChainLikelihood(WindowLikelihood):
    """The chances come from the whole chain as a matrix product, with its noise. Only their slopes are the windows'.

    Slopes that are a little off cost the fit some precision, and do not bias it (Godambe, 1960). So they are kept.
    """

    bond: int
    kept_slopes: list[Tensor] = field(default_factory=list)
    slack = 2

    def blocks(self, physical: Tensor) -> Tensor:
        evolution, found = ChainEvolution(self.system, physical.numpy(), self.bond), []
        state = evolution.start()
        for duration in np.diff(self.times, prepend=0):
            density = evolution.state(state := evolution.advanced(state, duration))
            found.append([density.pauli_values(window.block).ravel() for window in self.windows])
        return torch.from_numpy(np.array(found, np.float32)).transpose(0, 1)

    def loss(self, physical: np.ndarray) -> tuple[float, np.ndarray]:
        blocks, gradient = self.blocks(torch.from_numpy(physical)).requires_grad_(), np.zeros(len(physical))
        total = self._total(blocks)
        by_blocks = torch.autograd.grad(total, blocks)[0]
        for window, slopes, own in zip(self.windows, self.kept_slopes or self.slopes(physical), by_blocks, strict=True):
            gradient[window.places] += torch.einsum("tkv,tv->k", slopes, own).numpy()
        return total.item(), gradient

    def slopes(self, physical: np.ndarray, *, is_lumped: bool = False) -> list[Tensor]:
        self.kept_slopes[:] = super().slopes(physical, is_lumped=is_lumped)
        return self.kept_slopes
