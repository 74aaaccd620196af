"""Lindblad's equation for a long chain: TEBD on a matrix product of its Pauli values, at a fixed bond.

Each value is weighted by a factor for every site that its string acts on, so that truncation spares the short strings
(Guha Roy and Slagle, 2024). The simulator's chains refuse where these truncate, since their shots must be exact.
"""

from functools import reduce

import numpy as np
import torch

from qdist.evolution.chains import ROUGH, Tebd
from qdist.evolution.generators import generators
from qdist.models.records.dynamics.system import DISSIPATORS, PREPARATION, READOUT, System, depolarising
from qdist.mps.density_chain import DensityChain
from qdist.mps.gates import Gate
from qdist.mps.pauli_chain import PauliChain
from qdist.mps.state import Mps
from qdist.schema.pauli import PauliSum

_WEIGHTS = np.array([1, 0.45, 0.45, 0.45])
_NEGLIGIBLE = 1e-10  # of the squared norm


class ChainEvolution:
    """Its states hold the weighted values."""

    def __init__(self, system: System, physical: np.ndarray, bond: int) -> None:
        self.system, self.parts, self.bond = system, system.parts(physical), bond
        hamiltonian = PauliSum.of(zip(self.parts.coefficients, system.strings, strict=True))
        parts = generators(hamiltonian, system.sites, list(np.tensordot(self.parts.rates, DISSIPATORS, 1)))
        self._tebd = Tebd(parts, system.sites)
        self.step = 1 / max(self._tebd.pace, 1)
        self._latest: tuple[float, list[Gate]] = (0, [])

    def start(self) -> Mps:
        return Mps.canonical(self._through(PauliChain(self._initial(), range(self.system.sites)), PREPARATION, 1))

    def advanced(self, state: Mps, duration: float) -> Mps:
        steps, tensors, centre = int(np.ceil(duration / self.step - 1e-9)), list(state.tensors), 0
        for gate in self._gates(round(duration / steps, 7)) * steps if steps else []:
            centre = _apply(gate, tensors, centre, self.bond)
        return Mps.canonical(tensors) if steps else state

    def state(self, state: Mps) -> DensityChain:
        return DensityChain.normalised(self._through(state, READOUT, -1))

    def _through(self, chain: Mps | PauliChain, error: int, power: int) -> list[np.ndarray]:
        channels = depolarising(torch.from_numpy(self.parts.errors[:, error])).numpy() * _WEIGHTS**power
        return [channel @ tensor for channel, tensor in zip(channels, chain.tensors, strict=True)]

    def _initial(self) -> Mps:
        """The bond says whether the pair across it is flipped."""
        amplitudes = dict(zip(self.system.pairs, self.parts.amplitudes @ [1, 1j], strict=True))
        tensors, left = [], 1
        for site, rotation in enumerate(self.system.rotations(torch.from_numpy(self.parts.tilts)).numpy()):
            tensor, amplitude = np.zeros((2, 2, 2), complex), amplitudes.get((site, site + 1), 0)
            tensor[0, 0, 0], tensor[1, 1, 0], tensor[0, 1, 1] = 1, 1, amplitude
            tensors.append(rotation @ tensor[:left, :, : 2 if amplitude else 1])
            left = tensors[-1].shape[2]
        return Mps.canonical(tensors)

    def _gates(self, length: float) -> list[Gate]:
        if self._latest[0] != length:
            self._latest = length, [_weighted(gate) for gate in self._tebd.step(length, ROUGH, 4)]
        return self._latest[1]


def _weighted(gate: Gate) -> Gate:
    weights = reduce(np.multiply.outer, [_WEIGHTS] * len(gate.sites)).ravel()
    return Gate(gate.sites, weights[:, None] * gate.matrix / weights)


def _apply(gate: Gate, tensors: list[np.ndarray], centre: int, bond: int) -> int:
    """To a chain whose other tensors are isometries towards `centre`. Gives the new centre."""
    first, last, is_rising = gate.sites[0], gate.sites[-1], centre <= gate.sites[0]
    for site in range(centre, first):
        isometry, rest = np.linalg.qr(tensors[site].reshape(-1, tensors[site].shape[2]))
        tensors[site : site + 2] = isometry.reshape(len(tensors[site]), 4, -1), np.tensordot(rest, tensors[site + 1], 1)
    for site in range(centre, last, -1):
        isometry, rest = np.linalg.qr(tensors[site].reshape(len(tensors[site]), -1).T)
        tensors[site - 1 : site + 1] = tensors[site - 1] @ rest.T, isometry.T.reshape(-1, 4, tensors[site].shape[2])
    if first == last:
        tensors[first] = gate.matrix @ tensors[first]
        return first
    left, right = len(tensors[first]), tensors[last].shape[2]
    both = gate.matrix @ np.tensordot(tensors[first], tensors[last], 1).reshape(left, 16, right)
    both = both.reshape(4 * left, -1) / np.linalg.norm(both)
    if is_rising:
        basis = _leading_columns(both, bond)
        one, other = basis, basis.T @ both
    else:
        basis = _leading_columns(both.T, bond)
        one, other = both @ basis, basis.T
    tensors[first], tensors[last] = one.reshape(left, 4, -1), other.reshape(-1, 4, right)
    return last if is_rising else first


def _leading_columns(matrix: np.ndarray, most: int) -> np.ndarray:
    weights, vectors = np.linalg.eigh(matrix @ matrix.T)
    return vectors[:, -min(most, int((weights > _NEGLIGIBLE).sum())) :].copy()
