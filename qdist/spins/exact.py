"""Exact diagonalisation. A degenerate level gives the even mixture over it."""

import numpy as np
from numba import njit
from scipy.linalg import get_blas_funcs

from qdist.errors import QdistError
from qdist.mps.state import Mps
from qdist.schema.pauli import PauliSum
from qdist.spins.lanczos import lowest_state
from qdist.spins.solution import DEGENERATE, Solution

MAX_DEGENERACY = 64
_CLUSTER = 1e-6  # levels closer than this are all found, and then told apart among themselves
_LOW_BITS = 8


class PauliOperator:
    """H / `unit` on state vectors, with no matrix. A Pauli string flips some bits of the index, and signs by others.

    Strings that flip the same bits, and sign by the same high ones, share one row of factors over the low bits.
    """

    def __init__(self, hamiltonian: PauliSum, sites: int) -> None:
        self.unit, bits = np.abs(hamiltonian.weights).max(), min(sites, _LOW_BITS)
        low, high, rows = np.arange(1 << bits), np.arange(1 << sites - bits), dict[tuple[int, int], np.ndarray]()
        for weight, string in hamiltonian.terms:
            flip, sign = (sum(1 << sites - 1 - site for site, axis in string if axis != other) for other in (3, 1))
            factors = weight / self.unit * (1, -1j, -1, 1j)[(flip & sign).bit_count() % 4] * _parities(low & sign)
            rows[flip, sign >> bits] = rows.get((flip, sign >> bits), 0) + factors
        flips, signs = np.array(list(rows)).T
        self.factors, self.signs = np.array(list(rows.values())), _parities(high[:, None] & signs)
        self.flips = np.column_stack(np.divmod(flips, len(low))).astype(np.uint64)

    def __call__(self, vector: np.ndarray) -> np.ndarray:
        rows = vector.astype(self.factors.dtype, copy=False).reshape(len(self.signs), -1)
        return _apply(np.ascontiguousarray(rows), self.flips, self.signs, self.factors).ravel()


def _parities(bits: np.ndarray) -> np.ndarray:
    return 1.0 - 2 * (np.bitwise_count(bits) & 1)


@njit(cache=True, fastmath=True)
def _apply(rows: np.ndarray, flips: np.ndarray, signs: np.ndarray, factors: np.ndarray) -> np.ndarray:
    result = np.zeros_like(rows)
    for high in range(len(rows)):
        target = result[high]
        for term in range(len(flips)):
            source, flip = rows[np.uint64(high) ^ flips[term, 0]], flips[term, 1]
            sign, own = signs[high, term], factors[term]
            if flip:
                for low in range(len(target)):
                    target[low] += sign * own[low] * source[np.uint64(low) ^ flip]
            else:  # apart, so that it becomes vector instructions
                for low in range(len(target)):
                    target[low] += sign * own[low] * source[low]
    return result


def diagonalise(hamiltonian: PauliSum, sites: int) -> Solution:
    if not hamiltonian.terms:  # a spin that nothing acts on
        state = Mps.of_vectors(np.eye(2**sites))
        return Solution(state, 0.0, state.pair_paulis(), {})
    operator = PauliOperator(hamiltonian, sites)
    lift = np.abs(hamiltonian.weights).sum() / operator.unit
    span = np.eye(2**sites) if sites <= 6 else _lowest_cluster(operator, 2**sites, lift)
    images = np.array(list(map(operator, span)))
    energies, columns = np.linalg.eigh(span.conj() @ images.T)
    level = columns.T[energies < energies[0] + DEGENERATE]
    residual = np.linalg.norm(level @ images - energies[0] * (vectors := level @ span), axis=1).max()
    state, energy = Mps.of_vectors(vectors), float(energies[0] * operator.unit)
    return Solution(state, energy, state.pair_paulis(), {"eigenvector residual": (residual, 1e-8)})


def _lowest_cluster(operator: PauliOperator, size: int, lift: float) -> np.ndarray:
    """Lanczos finds one state of a level, so each is lifted away in turn until a higher level shows."""
    rng, found, lowest = np.random.default_rng(0), np.zeros((0, size), operator.factors.dtype), np.inf
    axpy = get_blas_funcs("axpy", [found])

    def lifted(vector: np.ndarray) -> np.ndarray:
        image = operator(vector)
        for state in found:
            axpy(state, image, a=lift * np.vdot(state, vector))
        return image

    while len(found) <= MAX_DEGENERACY:
        start = rng.standard_normal(size).astype(found.dtype)
        if not (below := lowest_state(lifted, start, lowest + _CLUSTER)):
            return found
        found, lowest = np.ascontiguousarray(np.linalg.qr(np.vstack([found, below[1]]).T)[0].T), min(lowest, below[0])
    raise QdistError(f"the ground level holds more than {MAX_DEGENERACY} states; add a term that splits it.")
