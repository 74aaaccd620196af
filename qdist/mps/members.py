"""A member of an ensemble: a matrix product state, seen through a depolarising channel."""

from dataclasses import dataclass

import numpy as np

from qdist.mps.channels import depolarised
from qdist.mps.state import Mps


@dataclass(frozen=True)
class Member:
    state: Mps
    weight: float
    physical: int = 2
    """The size of a site. Whatever a tensor's leg holds beyond that leading factor is traced out."""
    kept: float = 1.0
    """ρ → kept · ρ + (1 − kept) · I/d on each site."""

    @property
    def is_pure(self) -> bool:
        tensors = self.state.tensors
        return self.kept == 1 and len(tensors[0]) == 1 and all(t.shape[1] == self.physical for t in tensors)

    @property
    def noisy_state(self) -> Mps:
        """Of qubits, with the channel in it."""
        return depolarised(self.state, self.kept)

    def density_tensor(self, site: int) -> np.ndarray:
        """(left, right, ket, bra) of ρ as a matrix product operator."""
        tensor = self.state.tensors[site]
        ket = tensor.reshape(len(tensor), self.physical, -1, tensor.shape[2])
        density = np.einsum("ashb,cthd->acbdst", ket, ket.conj())
        density = np.einsum("aa...->...", density)[None] if site == 0 else density.reshape(-1, *density.shape[2:])
        density = density.reshape(len(density), -1, self.physical, self.physical)
        mixed = np.einsum("abss->ab", density)[..., None, None] * np.eye(self.physical) / self.physical
        return self.kept * density + (1 - self.kept) * mixed
