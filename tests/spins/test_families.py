from itertools import combinations

import numpy as np
import pytest

from qdist.spins.ground_state import ground_state
from qdist.spins.recipe import Recipe
from qdist.spins.simulator import Simulator
from tests.systems import (
    PAULI6,
    chi_square_p,
    ground_mixture,
    off_diagonal,
    operator,
    outcome_probabilities,
    pair_paulis,
    reduced,
)

L = 6
CHAIN = [(i, i + 1) for i in range(L - 1)]
LATTICE = [(0, 3), (0, 1), (1, 4), (1, 2), (2, 5), (3, 4), (4, 5)]
GRAPH = [(0, 4), (4, 2), (2, 0), (1, 2), (1, 5), (3, 5)]


def two(i, j, *axes):
    return sum(operator([(i, axis), (j, axis)], L) for axis in axes)


def one(axis):
    return sum(operator([(i, axis)], L) for i in range(L))


def heisenberg(edges):
    return lambda x: sum(coupling * two(i, j, 1, 2, 3) for coupling, (i, j) in zip(x, edges, strict=True))


def rydberg(x):
    n = [(np.eye(2**L) - operator([(i, 3)], L)) / 2 for i in range(L)]
    return one(1) / 2 - x[0] * sum(n) + sum((x[1] / (j - i)) ** 6 * n[i] @ n[j] for i, j in combinations(range(L), 2))


OWN = {
    "fixed": "X0 Y1 + 0.7 Y1 Z2 X4 + Z3 Z4 - X4 X5 + 0.4 Y5 + 0.2 Z1 + 0.5 X2 + 0.6 Z4 + 0.3",
    "terms": {"g": "Y0 + 0.3 Z2 + X3"},
}
FAMILIES = {
    "heisenberg-chain": ({"sites": L}, heisenberg(CHAIN)),
    "heisenberg-lattice": ({"rows": 2, "columns": 3}, heisenberg(LATTICE)),
    "heisenberg-graph": ({"sites": L, "edges": GRAPH}, heisenberg(GRAPH)),
    "xxz": ({"sites": L}, lambda x: sum(x[i] * (two(i, j, 1, 2) + x[-1] * two(i, j, 3)) for i, j in CHAIN)),
    "xy-long-range": (
        {"sites": L},
        lambda x: one(3) + sum(two(i, j, 1, 2) / (j - i) ** x[0] for i, j in combinations(range(L), 2)),
    ),
    "ising": ({"sites": L}, lambda x: -sum(two(i, j, 3) for i, j in CHAIN) - x[0] * one(1)),
    "rydberg": ({"sites": L}, rydberg),
    "pauli": (
        {"sites": L, **OWN, "conditions.ranges.g": [0.5, 1]},
        lambda x: (
            operator([(0, 1), (1, 2)], L)
            + 0.7 * operator([(1, 2), (2, 3), (4, 1)], L)
            + two(3, 4, 3)
            - two(4, 5, 1)
            + 0.4 * operator([(5, 2)], L)
            + 0.2 * operator([(1, 3)], L)
            + 0.3 * np.eye(2**L)
            + 0.5 * operator([(2, 1)], L)
            + 0.6 * operator([(4, 3)], L)
            + x[0] * (operator([(0, 2)], L) + 0.3 * operator([(2, 3)], L) + operator([(3, 1)], L))
        ),
    ),
}


@pytest.mark.parametrize(
    ("family", "solver"),
    [(family, solver) for family in FAMILIES for solver in ("exact", "su2" if "heisenberg" in family else "dmrg")],
)
def test_each_family_and_solver_agrees_with_dense_diagonalisation(family, solver):
    keys, written_out = FAMILIES[family]
    recipe = Recipe.of({"family": family, **keys})
    conditions = recipe.draw_conditions()[0][0]
    energy, density = ground_mixture(written_out(conditions))
    state = ground_state(recipe.family.hamiltonian(conditions), L, solver)
    assert state.energy == pytest.approx(energy, abs=1e-8)
    np.testing.assert_allclose(off_diagonal(state.pair_paulis()), off_diagonal(pair_paulis(density)), atol=1e-5)


def test_labels_and_shots_are_those_of_the_depolarised_state():
    keys, written_out = FAMILIES["pauli"]
    recipe = Recipe.of({"family": "pauli", "noise.depolarising": 0.1, **keys})
    hamiltonian = written_out([0.8])
    density = ground_mixture(hamiltonian)[1]
    for site in range(L):
        density = 0.9 * density + 0.025 * sum(
            operator([(site, a)], L) @ density @ operator([(site, a)], L) for a in range(4)
        )
    records, labels = Simulator(recipe, np.array([[0.8]])).shots(0, 0, 30_000)
    pair = reduced(density, [4, 1])
    assert labels["energy"] == pytest.approx(np.trace(hamiltonian @ density).real)
    np.testing.assert_allclose(labels["density"][4, 1], pair, atol=1e-6)
    assert labels["renyi2"][1, 4] == pytest.approx(-np.log(np.trace(pair @ pair).real))
    assert labels["correlation"][1, 4] == pytest.approx(np.trace(two(1, 4, 1, 2, 3) @ density).real / 3)
    assert chi_square_p(records[:, [0, 1, 4]], outcome_probabilities(reduced(density, [0, 1, 4]), PAULI6)) > 1e-3


def test_test_conditions_keep_to_their_own_range_and_do_not_depend_on_the_training_set():
    keys = {"family": "heisenberg-chain", "sites": 8, "conditions.test_ranges.J": [1.5, 2]}
    few, many = (Recipe.of(keys, {"conditions.train": n}).draw_conditions()[0] for n in (3, 50))
    np.testing.assert_array_equal(few[3:], many[50:])
    assert many[:50].min() < 1.5 <= many[50:].min()


def test_an_uneven_readout_withdraws_the_spin_symmetries():
    keys = {"family": "heisenberg-chain", "sites": 4}
    assert "su2" in Recipe.of(keys, {"noise.readout": 0.05}).space.symmetries
    assert "su2" not in Recipe.of(keys, {"noise.readout": [0.01, 0.05]}).space.symmetries
