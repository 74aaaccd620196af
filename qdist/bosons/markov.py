"""A bath without memory: the Lindblad equation, solved by one propagator for all states."""

from typing import Any, Protocol

import numpy as np
from scipy.linalg import expm
from scipy.sparse import block_diag, csr_array, kron

from qdist.bosons.operators import commutator, real_superoperator, transposition
from qdist.bosons.wigner import flushed

_LARGEST_DENSE = 1024


class Bath(Protocol):
    """Evolves a batch of the mode's states together with whatever the bath remembers. The batch's axis is first."""

    def lift(self, vectors: np.ndarray) -> np.ndarray:
        """States (B, N²) beside a bath at rest."""

    def advance(self, states: np.ndarray, duration: float, sign: int = 1) -> np.ndarray:
        """Under `sign` · H."""

    def reduce(self, states: np.ndarray) -> np.ndarray:
        """The mode's own states (B, N²)."""


def sparse_kron(left: np.ndarray, right: np.ndarray) -> csr_array:
    return kron(csr_array(left), csr_array(right), "csr")


class MarkovBath:
    def __init__(self, hamiltonian: np.ndarray, noise: Any, precision: type = np.float32) -> None:
        """`noise` (N², N²) is the rest of the generator, on row-major ρ; dense or sparse."""
        noise = csr_array(noise)
        self.closed = real_superoperator(commutator(hamiltonian, kron=sparse_kron))
        self.noise = real_superoperator(noise)
        self.precision, self._propagators = precision, dict[tuple[float, int], Any]()
        # Where both are real, reversing H is conjugating the state, which transposes its vector.
        self._transposed = transposition(len(hamiltonian))
        self._real = not (hamiltonian.imag.any() or noise.data.imag.any())

    def lift(self, vectors: np.ndarray) -> np.ndarray:
        return flushed(vectors, self.precision)

    def advance(self, states: np.ndarray, duration: float, sign: int = 1) -> np.ndarray:
        return states @ self._propagator(round(duration, 9), sign).T

    def reduce(self, states: np.ndarray) -> np.ndarray:
        return states

    def _propagator(self, duration: float, sign: int) -> Any:
        if (duration, sign) not in self._propagators:
            if sign < 0 and self._real:
                found = self._propagator(duration, 1)[self._transposed][:, self._transposed]
            elif (half := self._propagators.get((duration / 2, sign))) is not None and half.dtype == float:
                found = half @ half
            else:
                found = _exponential(duration * (sign * self.closed + self.noise), self.precision)
            if len(self._propagators) > 3:  # a file may have another time for each map
                self._propagators.clear()
            self._propagators[duration, sign] = found
        return self._propagators[duration, sign]


def _exponential(generator: csr_array, precision: type) -> Any:
    """Block by block: without a drive, each diagonal of ρ keeps to itself. On many levels it then stays sparse."""
    from scipy.sparse.csgraph import connected_components

    count, block = connected_components(generator != 0, directed=False)
    members = [np.flatnonzero(block == number) for number in range(count)]
    if count > 2 and len(block) > _LARGEST_DENSE:
        blocks = [flushed(expm(generator[own][:, own].toarray()), precision) for own in members]
        back = np.concatenate(members).argsort()
        return csr_array(block_diag(blocks))[back][:, back]
    dense = generator.toarray()
    for own in members:
        dense[np.ix_(own, own)] = expm(dense[np.ix_(own, own)])
    return flushed(dense, precision)
