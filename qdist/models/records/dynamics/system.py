"""The qubits of one experiment, and the one vector of numbers that says how they start and evolve."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from qdist.mps.gates import transfer_matrix
from qdist.schema.axes import unitaries_along
from qdist.schema.pauli import PAULI, PauliString

RATES = ("dephasing X", "dephasing Y", "dephasing Z", "decay ", "excitation ")
JUMPS = np.array([*PAULI[1:] / 2**0.5, [[0, 1], [0, 0]], [[0, 0], [1, 0]]])
"""Of each of `RATES`. A coherence falls as e^(−γt), as does the chance of 1 under decay and of 0 under excitation."""
DISSIPATORS = np.array([transfer_matrix(j, j.conj().T) - transfer_matrix(j.conj().T @ j, np.eye(2)) for j in JUMPS])
POLES = np.concatenate([np.eye(3), -np.eye(3)])
"""The Bloch vectors from which a site's initial state is tilted."""
PREPARATION, READOUT = 0, 1


class Parts(NamedTuple):
    """Of a vector of physical values, in NumPy or in torch. Time runs from 0 to 1."""

    coefficients: Any
    """(K,) of the system's strings."""
    rates: Any
    """(L, 5)"""
    errors: Any
    """(L, 2): the share of its Bloch vector that a qubit loses when it is prepared, and when it is read."""
    tilts: Any
    """(L, 2): a complex number z. The site starts in |pole⟩ + z |opposite⟩."""
    amplitudes: Any
    """(P, 2): a complex number for each pair, of both sites being flipped from there, as in coupled cluster."""


@dataclass(frozen=True, eq=False)
class System:
    strings: tuple[PauliString, ...]
    pairs: tuple[tuple[int, int], ...]
    poles: tuple[int, ...]
    """Which of `POLES` each site has."""

    @property
    def sites(self) -> int:
        return len(self.poles)

    @cached_property
    def places(self) -> Parts:
        """Where each value lies in the vector."""
        shapes = [
            (len(self.strings),),
            (self.sites, len(RATES)),
            (self.sites, 2),
            (self.sites, 2),
            (len(self.pairs), 2),
        ]
        starts = np.cumsum([0, *map(np.prod, shapes)])
        return Parts(*(np.arange(*starts[n : n + 2]).reshape(shape) for n, shape in enumerate(shapes)))

    @property
    def size(self) -> int:
        return sum(places.size for places in self.places)

    def parts(self, physical: Any) -> Parts:
        return Parts(*(physical[..., places] for places in self.places))

    def window(self, sites: range) -> tuple["System", np.ndarray]:
        """These sites by themselves, and where their values lie in the whole vector."""
        first, places = sites.start, self.places
        strings = [n for n, string in enumerate(self.strings) if string[0][0] in sites and string[-1][0] in sites]
        pairs = [n for n, (i, j) in enumerate(self.pairs) if i in sites and j in sites]
        system = System(
            tuple(tuple((site - first, axis) for site, axis in self.strings[n]) for n in strings),
            tuple((self.pairs[n][0] - first, self.pairs[n][1] - first) for n in pairs),
            self.poles[first : sites.stop],
        )
        chosen = [strings, sites, sites, sites, pairs]
        return system, np.concatenate([part[list(own)].ravel() for part, own in zip(places, chosen, strict=True)])

    def pace(self, parts: Parts) -> float:
        """About the fastest that any qubit turns or decays."""
        squares = np.square(parts.rates.sum(1) / 2)
        for coefficient, string in zip(parts.coefficients, self.strings, strict=True):
            squares[[site for site, _ in string]] += coefficient**2
        return 2 * squares.max() ** 0.5

    def rotations(self, tilts: Tensor) -> Tensor:
        """(…, L, 2, 2), which take |0⟩ to each site's initial state."""
        z = torch.complex(tilts[..., 0], tilts[..., 1])
        one = torch.ones_like(z)
        tilted = torch.stack([one, -z.conj(), z, one], -1) / (1 + tilts.square().sum(-1, keepdim=True)).sqrt()
        return torch.from_numpy(unitaries_along(POLES[list(self.poles)])).mH @ tilted.unflatten(-1, (2, 2))

    def initial_vector(self, parts: Parts) -> Tensor:
        """(…, 2^L): the rotations of Π (1 + a σ⁺σ⁺) |0…0⟩, with a norm of 1."""
        amplitudes, outcomes = torch.view_as_complex(parts.amplitudes.contiguous()), torch.arange(2**self.sites)
        vector = (outcomes == 0).to(amplitudes.dtype).expand(*amplitudes.shape[:-1], -1)
        for amplitude, (i, j) in zip(amplitudes.unbind(-1), self.pairs, strict=True):
            both = (1 << self.sites - 1 - i) + (1 << self.sites - 1 - j)
            unflipped = outcomes[outcomes & both == 0]
            vector = vector.index_add(-1, unflipped + both, amplitude[..., None] * vector.index_select(-1, unflipped))
        return on_each_site(self.rotations(parts.tilts), vector / torch.linalg.vector_norm(vector, dim=-1)[..., None])


def noise_channels(rates: Tensor, durations: Any) -> Tensor:
    """Each site's Pauli transfer matrix (T, L, 4, 4), if nothing but its noise acted for so long."""
    generators = torch.tensordot(rates, torch.from_numpy(DISSIPATORS), 1)
    return torch.linalg.matrix_exp(torch.as_tensor(durations, dtype=rates.dtype)[:, None, None, None] * generators)


def depolarising(lost: Tensor) -> Tensor:
    """(L, 4, 4)"""
    return torch.diag_embed(1 - lost[:, None] * torch.tensor([0, 1, 1, 1]))


def lumped_channels(parts: Parts, times: Any) -> Tensor:
    """(T, L, 4, 4): all noise, as if it acted only once the Hamiltonian has."""
    return depolarising(1 - (1 - parts.errors).prod(1)) @ noise_channels(parts.rates, times)


def on_each_site(matrices: Tensor, arrays: Tensor) -> Tensor:
    """The Kronecker product of `matrices` (…, L, d, d) on `arrays` (…, d^L)."""
    for two in matrices.split(2, -3):
        both = kronecker(two)
        arrays = (arrays.unflatten(-1, (both.shape[-1], -1)).mT @ both.mT).flatten(-2)
    return arrays


def kronecker(matrices: Tensor) -> Tensor:
    """(…, a^k, b^k) of (…, k, a, b)"""
    product = matrices.new_ones(*matrices.shape[:-3], 1, 1)
    for matrix in matrices.unbind(-3):
        product = (product[..., :, None, :, None] * matrix[..., None, :, None, :]).flatten(-4, -3).flatten(-2)
    return product
