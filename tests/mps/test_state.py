from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdist.mps.state import Mps
from qdist.mps.su2 import Su2Mps
from tests.systems import off_diagonal, operator, pair_paulis, projector, random_vector


def density_of(state):
    vector = state.tensors[0]
    for tensor in state.tensors[1:]:
        vector = np.tensordot(vector, tensor, 1)
    # Each physical leg is a qubit, then whatever purifies it.
    vector = vector.reshape(len(vector), *[n for t in state.tensors for n in (2, t.shape[1] // 2)])
    qubits = np.moveaxis(vector, range(1, 2 * state.sites, 2), range(state.sites)).reshape(2**state.sites, -1)
    return qubits @ qubits.conj().T


@given(st.integers(0, 1000), st.sampled_from([2, 4]))
def test_read_outs_of_a_purified_state_match_its_density_matrix(seed, physical):
    rng = np.random.default_rng(seed)
    shapes = zip([2, 3, 4, 3], [physical] * 4, [3, 4, 3, 1], strict=True)
    state = Mps.canonical([rng.normal(size=shape) + 1j * rng.normal(size=shape) for shape in shapes])
    density = density_of(state)
    assert np.trace(density) == pytest.approx(1)
    np.testing.assert_allclose(off_diagonal(state.pair_paulis()), off_diagonal(pair_paulis(density)), atol=1e-12)
    expected = np.trace(density @ operator([(0, 2), (2, 1), (3, 3)], 4)).real
    assert state.expectation(((0, 2), (2, 1), (3, 3))) == pytest.approx(expected)
    assert state.pauli_values([3, 0, 2])[3, 2, 1] == pytest.approx(expected)


def test_a_vector_survives_its_decomposition():
    vector = random_vector(5, 1)
    np.testing.assert_allclose(density_of(Mps.of_vectors(vector[None])), projector(vector), atol=1e-12)


@pytest.mark.parametrize("total", [0, 2])
def test_any_reduced_tensors_make_a_state_of_definite_spin(total):
    rng = np.random.default_rng(total)
    spins = [np.array(s) for s in ([total], [1, 1], [0, 2, 2], [1, 1, 3], [0, 2], [1], [0])]
    tensors = [rng.normal(size=(len(a), len(b))) * (np.abs(a[:, None] - b) == 1) for a, b in pairwise(spins)]
    state = Su2Mps.canonical(spins, tensors)
    paulis = pair_paulis(density_of(state.expand()))
    isotropic = np.multiply.outer(state.correlations(), np.eye(3))
    np.testing.assert_allclose(off_diagonal(paulis[..., 1:, 1:]), off_diagonal(isotropic), atol=1e-12)
    assert 3 * state.correlations().sum() == pytest.approx(total * (total + 2), abs=1e-12)
