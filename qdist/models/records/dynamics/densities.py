"""Lindblad's equation for a few qubits: exact steps of the Hamiltonian, between half steps of the noise."""

from functools import cache
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qdist.evolution import exact
from qdist.models.records.dynamics.system import (
    PREPARATION,
    READOUT,
    System,
    depolarising,
    noise_channels,
    on_each_site,
)
from qdist.models.records.dynamics.vectors import TURN, SignedFlips, signed_flips
from qdist.mps.density_chain import DensityChain
from qdist.schema.pauli import PAULI

_TO_ENTRIES = torch.from_numpy(PAULI.reshape(4, 4).T / 2)
"""From a site's Pauli values to its matrix, row by row."""
_TO_VALUES = torch.from_numpy(PAULI.reshape(4, 4).conj())


class DensityEvolution:
    """Its states are all 4^L Pauli values, and carry gradients."""

    def __init__(self, system: System, physical: Tensor, pace: float) -> None:
        self.system, self.parts, self.step = system, system.parts(physical), TURN / max(pace, 1)
        self._flips = signed_flips(system.strings, system.sites)
        hamiltonian = self._flips.hamiltonian(self.parts.coefficients.detach().numpy())
        self._spectrum = torch.linalg.eigh(torch.from_numpy(hamiltonian.toarray()))
        self._latest: tuple[float, Tensor, Tensor] | None = None

    def start(self) -> Tensor:
        vector = self.system.initial_vector(self.parts).to(torch.complex64)
        return pauli_values(torch.outer(vector, vector.conj()), depolarising(self.parts.errors[:, PREPARATION]))

    def advanced(self, values: Tensor, duration: float) -> Tensor:
        steps = int(np.ceil(duration / self.step - 1e-9))
        for _ in range(steps):
            unitary, channels = self._factors(round(duration / steps, 7))
            values = pauli_values(unitary @ _density(values, channels) @ unitary.mH, channels)
        return values

    def as_read(self, values: Tensor) -> Tensor:
        return on_each_site(depolarising(self.parts.errors[:, READOUT]).float(), values)

    def state(self, values: Tensor) -> DensityChain:
        return exact.density_chain(self.as_read(values).double().numpy())

    def _factors(self, length: float) -> tuple[Tensor, Tensor]:
        if not self._latest or self._latest[0] != length:
            unitary = _Unitary.apply(self.parts.coefficients, self._flips, self._spectrum, length)
            self._latest = length, unitary, noise_channels(self.parts.rates, [length / 2])[0]
        return self._latest[1:]


def pauli_values(densities: Tensor, channels: Tensor) -> Tensor:
    """(…, 4^L) of matrices (…, 2^L, 2^L), after each site's channel (…, L, 4, 4)."""
    by_site = densities.flatten(-2).index_select(-1, _site_by_site(channels.shape[-3]))
    return on_each_site((channels.to(torch.complex128) @ _TO_VALUES).to(torch.complex64), by_site).real


def _density(values: Tensor, channels: Tensor) -> Tensor:
    sites, matrices = len(channels), (_TO_ENTRIES @ channels.to(torch.complex128)).to(torch.complex64)
    return on_each_site(matrices, values.to(torch.complex64)).index_select(0, _row_by_row(sites)).view(2**sites, -1)


@cache
def _site_by_site(sites: int) -> Tensor:
    """The entries of a flat matrix, in the order in which each site's ket and bra are neighbours."""
    legs = [leg for site in range(sites) for leg in (site, sites + site)]
    with torch.inference_mode(False):
        return torch.arange(4**sites).view([2] * 2 * sites).permute(legs).flatten()


@cache
def _row_by_row(sites: int) -> Tensor:
    with torch.inference_mode(False):
        return _site_by_site(sites).argsort()


class _Unitary(torch.autograd.Function):
    """e^(−iHt), whose derivative stays finite where levels are degenerate (Daleckii and Krein, 1965)."""

    @staticmethod
    def forward(ctx: Any, coefficients: Tensor, flips: SignedFlips, spectrum: Any, time: float) -> Tensor:
        ctx.given, (energies, basis) = (flips, spectrum, time), spectrum
        return basis * torch.exp(-1j * time * energies) @ basis.mH

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        flips, (energies, basis), time = ctx.given
        halves = torch.exp(-0.5j * time * energies)
        differences = -1j * time * halves.outer(halves) * torch.sinc(time * (energies[:, None] - energies) / 2 / np.pi)
        by_matrix = (basis @ (differences.conj() * (basis.mH @ upstream @ basis)) @ basis.mH).numpy()
        by_entries = by_matrix[np.arange(len(basis)), flips.partners].conj()
        return torch.from_numpy(flips.slopes(by_entries)), None, None, None
