import numpy as np
import pytest

from qdist import QdistError
from qdist.schema.geometry import Geometry, lattice_edges
from qdist.schema.pauli import PauliSum
from qdist.schema.povm import make_povm
from qdist.schema.symmetries import token_permutations
from qdist.spins.families import exchange
from tests.systems import PAULI6, dense, ground_mixture, outcome_probabilities


def test_a_pauli6_token_is_twice_the_basis_plus_the_bit():
    np.testing.assert_allclose(make_povm("pauli6", 1).effects(1)[0], PAULI6)


@pytest.mark.parametrize("name", ["pauli6", "tetrahedral", "Z", "xyz"])
def test_effects_sum_to_the_identity(name):
    np.testing.assert_allclose(make_povm(name, 3).effects(3).sum(1), [np.eye(2)] * 3, atol=1e-15)


@pytest.mark.parametrize("effects", [[[[1, 0], [0, 0]]] * 2, [[[2, 0], [0, 1]], [[-1, 0], [0, 0]]], [[1, 0], [0, 1]]])
def test_a_list_that_is_no_povm_is_refused(effects):
    with pytest.raises(QdistError, match="povm"):
        make_povm(effects, 2)


@pytest.mark.parametrize(
    ("name", "symmetries", "count"),
    [
        ("pauli6", ["su2"], 24),
        ("pauli6", ["su2", "time-reversal"], 48),
        ("tetrahedral", ["su2"], 12),
        ("XZXZ", ["su2"], 2),
    ],
)
def test_symmetries_permute_tokens_without_changing_any_probability(name, symmetries, count):
    hamiltonian = dense(PauliSum.of(exchange([(0, 1), (1, 2), (2, 3), (0, 2)], [1, 0.4, 1.3, 0.2])), 4)
    if "time-reversal" not in symmetries:  # S0·(S1×S2) is a scalar, and odd under time reversal
        hamiltonian += dense(PauliSum.parse("X0Y1Z2 + Y0Z1X2 + Z0X1Y2 - Y0X1Z2 - Z0Y1X2 - X0Z1Y2"), 4) / 3
    povm = make_povm(name, 4)
    probabilities = outcome_probabilities(ground_mixture(hamiltonian)[1], povm.effects(4))
    permutations = token_permutations(povm, symmetries)
    assert len(permutations) == count
    for permutation in permutations:
        np.testing.assert_allclose(probabilities[np.ix_(*[permutation] * 4)], probabilities, atol=1e-12)


def test_distance_on_a_lattice_is_the_manhattan_distance():
    row, column = np.divmod(np.arange(12), 4)
    expected = np.abs(row[:, None] - row) + np.abs(column[:, None] - column)
    np.testing.assert_array_equal(Geometry(sites=12, edges=lattice_edges(3, 4)).distances(), expected)
