"""A bath without memory: the Lindblad equation, solved by one propagator for all states."""

from typing import Protocol

import numpy as np
from scipy.linalg import expm

from qdist.bosons.operators import commutator, real_superoperator
from qdist.bosons.wigner import flushed


class Bath(Protocol):
    """Evolves a batch of the mode's states together with whatever the bath remembers. The batch's axis is first."""

    def lift(self, vectors: np.ndarray) -> np.ndarray:
        """States (B, N²) beside a bath at rest."""

    def advance(self, states: np.ndarray, duration: float, sign: int = 1) -> np.ndarray:
        """Under `sign` · H."""

    def reduce(self, states: np.ndarray) -> np.ndarray:
        """The mode's own states (B, N²)."""


class MarkovBath:
    def __init__(self, hamiltonian: np.ndarray, noise: np.ndarray, precision: type = np.float32) -> None:
        """`noise` (N², N²) is the rest of the generator, on row-major ρ."""
        self.closed, self.noise = real_superoperator(commutator(hamiltonian)), real_superoperator(noise)
        self.precision, self._propagators = precision, dict[tuple[float, int], np.ndarray]()
        # Where both are real, reversing H is conjugating the state, which transposes its vector.
        self._transposed = np.arange(len(noise)).reshape(len(hamiltonian), -1).T.ravel()
        self._real = not (hamiltonian.imag.any() or noise.imag.any())

    def lift(self, vectors: np.ndarray) -> np.ndarray:
        return flushed(vectors, self.precision)

    def advance(self, states: np.ndarray, duration: float, sign: int = 1) -> np.ndarray:
        return states @ self._propagator(round(duration, 9), sign).T

    def reduce(self, states: np.ndarray) -> np.ndarray:
        return states

    def _propagator(self, duration: float, sign: int) -> np.ndarray:
        if (duration, sign) not in self._propagators:
            if sign < 0 and self._real:
                found = self._propagator(duration, 1)[np.ix_(self._transposed, self._transposed)]
            else:
                found = flushed(_exponential(duration * (sign * self.closed + self.noise)), self.precision)
            if len(self._propagators) > 7:  # a file may have another time for each map
                self._propagators.clear()
            self._propagators[duration, sign] = found
        return self._propagators[duration, sign]


def _exponential(generator: np.ndarray) -> np.ndarray:
    """Block by block: without a drive, each diagonal of ρ keeps to itself."""
    from scipy.sparse.csgraph import connected_components

    count, block = connected_components(generator != 0, directed=False)
    found = np.zeros_like(generator)
    for members in (np.flatnonzero(block == number) for number in range(count)):
        found[np.ix_(members, members)] = expm(generator[np.ix_(members, members)])
    return found
