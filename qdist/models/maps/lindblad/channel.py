"""The noise channels that `lindblad` can learn, each a few numbers at any loss rate κ."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from qdist.bosons.markov import Bath, MarkovBath, sparse_kron
from qdist.bosons.memory import Coordinate, MemoryBath, SlowDephasing
from qdist.bosons.operators import commutator, dissipator, hamiltonian_matrix, lowering

JUMPS = ("κ D[a]", "κ D[a†]", "κ D[n]", "κ D[a²]", "D[a†]", "D[n]")
SHIFTS = ("κ n in H", "κ n² in H")
MARKOV = (*JUMPS, *SHIFTS)
"""The strength of each term."""
MEMORY = ("frequency", "width", "coupling / √κ", "κ D[n]", *SHIFTS, "(coupling to n)² / κ")
"""A damped auxiliary mode takes the photons, and may give them back; another like it feels their number."""
_MEMORY_LEVELS = 4
_MEMORY_STEP = 0.1


@dataclass(frozen=True)
class Channel:
    hamiltonian: str
    parameters: np.ndarray
    """Those of `MARKOV` or of `MEMORY`."""

    @property
    def has_memory(self) -> bool:
        return len(self.parameters) == len(MEMORY)

    @property
    def names(self) -> tuple[str, ...]:
        return MEMORY if self.has_memory else MARKOV

    def changed(self, change: np.ndarray) -> "Channel":
        return replace(self, parameters=self.parameters + change)

    def bath(self, rate: float, levels: int) -> Bath:
        hamiltonian = hamiltonian_matrix(self.hamiltonian, levels)
        if not self.has_memory:
            strengths = self.parameters * [rate if name.startswith("κ") else 1 for name in MARKOV]
            noise = sum(strength * term for strength, term in zip(strengths, _generators(levels), strict=True))
            return MarkovBath(hamiltonian, noise, np.float64)
        frequency, width, coupling, dephasing, shift, kerr, pull = self.parameters
        n = np.arange(levels)
        energies = shift * n + kerr * n**2
        diagonal = -rate * (dephasing / 2 * (n[:, None] - n) ** 2 + 1j * (energies[:, None] - energies))
        loss = Coordinate(frequency, abs(width), coupling * rate**0.5, _MEMORY_LEVELS)
        bath = MemoryBath(hamiltonian, loss, diagonal[..., None, None], _MEMORY_STEP)
        return SlowDephasing(bath, rate * pull, abs(width) / 2 + 1j * frequency)

    def baths(self, rates: Sequence[float], levels: int) -> list[Bath]:
        return [self.bath(rate, levels) for rate in rates]


@lru_cache(maxsize=4)
def _generators(levels: int) -> list[csr_array]:
    a = lowering(levels)
    n = a.T @ a
    jumps = [dissipator(jump, sparse_kron) for jump in (a, a.T, n, a @ a, a.T, n)]
    return [*jumps, *(commutator(shift, kron=sparse_kron) for shift in (n, n @ n))]


def after(bath: Bath, vectors: np.ndarray, duration: float, echo: bool) -> np.ndarray:
    """States (B, N²) after so long. With an `echo`, H runs backwards for the second half."""
    halfway = bath.advance(bath.lift(vectors), duration / 2)
    return bath.reduce(bath.advance(halfway, duration / 2, -1 if echo else 1)).astype(float)


def compact(transfer: np.ndarray) -> Any:
    """What a channel makes of each entry of a state (N², N²), sparse where that is quicker."""
    return (
        csr_array(transfer, dtype=float) if np.count_nonzero(transfer) < transfer.size / 8 else transfer.astype(float)
    )
