"""The noise channels that `lindblad` can learn, each a few numbers at any loss rate κ."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from qdist.bosons.markov import Bath, MarkovBath
from qdist.bosons.memory import Coordinate, MemoryBath
from qdist.bosons.operators import commutator, dissipator, lowering

JUMPS = ("κ D[a]", "κ D[a†]", "κ D[n]", "κ D[a²]", "D[a†]", "D[n]")
MARKOV = (*JUMPS, "κ n in H", "κ n² in H")
"""The strength of each term."""
MEMORY = ("frequency", "width", "coupling / √κ", "κ D[n]", "κ n in H", "κ n² in H")
"""A damped auxiliary mode takes the photons, and may give them back."""
_MEMORY_LEVELS = 4
_MEMORY_STEP = 0.1


@dataclass(frozen=True)
class Channel:
    hamiltonian: np.ndarray
    parameters: np.ndarray
    """Those of `MARKOV` or of `MEMORY`."""

    @property
    def has_memory(self) -> bool:
        return len(self.parameters) == len(MEMORY)

    def bath(self, rate: float) -> Bath:
        levels = len(self.hamiltonian)
        if not self.has_memory:
            strengths = self.parameters * [rate if name.startswith("κ") else 1 for name in MARKOV]
            return MarkovBath(self.hamiltonian, np.tensordot(strengths, _generators(levels), 1), np.float64)
        frequency, width, coupling, dephasing, shift, kerr = self.parameters
        n = np.arange(levels)
        energies = shift * n + kerr * n**2
        diagonal = -rate * (dephasing / 2 * (n[:, None] - n) ** 2 + 1j * (energies[:, None] - energies))
        loss = Coordinate(frequency, abs(width), coupling * rate**0.5, _MEMORY_LEVELS)
        return MemoryBath(self.hamiltonian, loss, diagonal[..., None, None], _MEMORY_STEP)

    def __str__(self) -> str:
        names = MEMORY if self.has_memory else MARKOV
        terms = ", ".join(
            f"{name}: {value:.3g}" for name, value in zip(names, self.parameters.round(4), strict=True) if value
        )
        return f"learned channel, {'with' if self.has_memory else 'without'} memory: {terms}"


@lru_cache(maxsize=1)
def _generators(levels: int) -> np.ndarray:
    a = lowering(levels)
    n = a.T @ a
    return np.array([*map(dissipator, (a, a.T, n, a @ a, a.T, n)), commutator(n), commutator(n @ n)])


def there_and_back(bath: Bath, vectors: np.ndarray, tau: float) -> np.ndarray:
    """States (B, N²) after a fiducial sequence."""
    return bath.reduce(bath.advance(bath.advance(bath.lift(vectors), tau / 2), tau / 2, -1))
