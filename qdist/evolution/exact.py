"""Evolution with nothing truncated: of state vectors (g, 2, …, 2), and of all Pauli values (1, 4, …, 4)."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations

import numpy as np
from scipy.special import jv

from qdist.mps.density_chain import DensityChain
from qdist.mps.gates import Gate
from qdist.mps.state import Mps
from qdist.schema.pauli import PAULI, PauliSum
from qdist.spins.exact import PauliOperator
from qdist.spins.states import Evolved

_ROUNDING = 1e-13
_SMALLEST_SAMPLED = 1e-7  # Schmidt value; the sampler works in single precision
_TAYLOR_REACH = 8  # norm × time of one series, whose largest term then costs three digits
_GROUP = 3  # sites


def vectors_of(state: Mps, order: Sequence[int]) -> np.ndarray:
    """(g, 2, …, 2) with a total norm of 1, from a chain that holds these sites."""
    array = state.tensors[0]
    for tensor in state.tensors[1:]:
        array = np.tensordot(array, tensor, 1)
    return np.ascontiguousarray(array[..., 0].transpose(0, *(1 + np.argsort(order))), complex)


def pauli_values(vectors: np.ndarray) -> np.ndarray:
    """(1, 4, …, 4) of the mixture of these vectors."""
    flat = vectors.reshape(len(vectors), -1)
    return _pauli_values(flat.T @ flat.conj())[None]


def _pauli_values(density: np.ndarray) -> np.ndarray:
    sites = len(density).bit_length() - 1
    values = density.reshape([2] * 2 * sites)
    for left in range(sites, 0, -1):
        values = np.tensordot(values, PAULI, ((0, left), (2, 1)))
    return values.real


def density_chain(values: np.ndarray) -> DensityChain:
    """Of all Pauli values."""
    return DensityChain.normalised(Mps.of_vectors(values.reshape(1, -1), 4).tensors)


def evolved(array: np.ndarray) -> Evolved:
    """The state that either kind of array holds."""
    flat = array.reshape(len(array), -1)
    if array.shape[1] == 4:
        density = density_chain(flat)
        return Evolved(density, density.pair_paulis())
    return Evolved(Mps.of_vectors(flat * len(flat) ** 0.5, smallest=_SMALLEST_SAMPLED), pair_paulis(array))


def pair_paulis(vectors: np.ndarray) -> np.ndarray:
    """(L, L, 4, 4), from the density matrix of each two groups of sites, so that one pass serves many pairs."""
    sites = vectors.ndim - 1
    groups = [list(range(first, min(first + _GROUP, sites))) for first in range(0, sites, _GROUP)]
    paulis = np.zeros((sites, sites, 4, 4))
    for kept in [first + second for first, second in combinations(groups, 2)] or groups:
        rows = np.moveaxis(vectors, np.add(kept, 1), range(len(kept))).reshape(2 ** len(kept), -1)
        values = _pauli_values(rows @ rows.conj().T)
        for i in kept:
            paulis[i, i, 0] = paulis[i, i, :, 0] = values[tuple(slice(None) if k == i else 0 for k in kept)]
        for i, j in combinations(kept, 2):
            paulis[i, j] = values[tuple(slice(None) if k in (i, j) else 0 for k in kept)]
            paulis[j, i] = paulis[i, j].T
    return paulis


def chebyshev_weights(angles: np.ndarray, smallest: float) -> np.ndarray:
    """(T, orders) at each wt, in e^(−iHt) = Σ_k (2 − δ_k0) (−i)^k J_k(wt) T_k(H/w) for w ≥ ‖H‖.

    That is the series of Tal-Ezer and Kosloff (1984). It has two terms at least.
    """
    orders = np.arange(int(angles.max() + 12 * angles.max() ** (1 / 3)) + 20)
    weights = np.where(orders, 2, 1) * np.array([1, -1j, -1, 1j])[orders % 4] * jv(orders, angles[:, None])
    return weights[:, : max(2, 1 + np.flatnonzero((np.abs(weights) > smallest).any(0)).max())]


def schroedinger(vectors: np.ndarray, hamiltonian: PauliSum, durations: Iterable[float]) -> Iterator[np.ndarray]:
    """The vectors after each duration in turn."""
    if not hamiltonian.terms:
        yield from (vectors for _ in durations)
        return
    operator, width = PauliOperator(hamiltonian, vectors.ndim - 1), np.abs(hamiltonian.weights).sum()
    operator.factors *= 2 * operator.unit / width

    def propagated(vector: np.ndarray, angle: float) -> np.ndarray:
        series = chebyshev_weights(np.array([angle]), _ROUNDING)[0]
        weights = series.real + series.imag
        previous, current = vector, operator(vector) / 2
        even, odd = weights[0] * previous, weights[1] * current  # the odd terms lack their factor i
        for order in range(2, len(weights)):
            following = operator(current)
            following -= previous
            previous, current, total = current, following, odd if order % 2 else even
            total += weights[order] * current
        return even + 1j * odd

    def moved(vector: np.ndarray, angle: float) -> np.ndarray:
        if np.iscomplexobj(operator.factors):
            return propagated(vector, angle)
        return propagated(vector.real.copy(), angle) + 1j * propagated(vector.imag.copy(), angle)

    for duration in durations:
        vectors = np.reshape([moved(vector.ravel(), width * duration) for vector in vectors], vectors.shape)
        yield vectors


def lindblad(values: np.ndarray, generators: Sequence[Gate], durations: Iterable[float]) -> Iterator[np.ndarray]:
    """The Pauli values after each duration in turn under the sum of the `generators`, by Taylor's series."""
    norm = sum(np.linalg.norm(generator.matrix, 2) for generator in generators)
    for duration in durations:
        steps = int(np.ceil(norm * duration / _TAYLOR_REACH))
        for _ in range(steps):
            term, order = values, 0
            while np.abs(term).max() > _ROUNDING:
                order += 1
                image = np.zeros(term.shape)
                for generator in generators:
                    image += generator.on(term)
                term = image * (duration / steps / order)
                values = values + term
        yield values
