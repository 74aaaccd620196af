"""Hamiltonians with excited eigenstates that sweeps do not leave, or with more than one ground state."""

from itertools import combinations

import numpy as np
import pytest

from qdist import QdistError
from qdist.mps.sampling import MpsSampler
from qdist.schema.geometry import chain_edges
from qdist.schema.pairs import correlation
from qdist.schema.pauli import PauliSum
from qdist.spins.families import X, Y
from qdist.spins.ground_state import ground_state
from qdist.spins.starts import spliced
from tests.spins.hamiltonians import (
    KINDS,
    bonds,
    cluster,
    crossed_ladder,
    dimer_ring,
    fields,
    heisenberg,
    random_field_ising,
    random_field_verdict,
    random_rung_verdict,
    relettered,
    ring,
    verdicts,
)
from tests.systems import PAULI6, chi_square_p, dense, ground_mixture, off_diagonal, outcome_probabilities


def solve(terms, sites, solver="auto"):
    return ground_state(PauliSum.of(terms), sites, solver)


@pytest.mark.parametrize("kind", KINDS)
def test_every_solver_gives_the_dense_energy_and_two_site_values(kind):
    for seed in range(3):
        found = verdicts(kind, seed, sizes=(7, 9))
        assert found["auto"] == found["dmrg"] == "right"
        assert found.get("su2") != "wrong"  # by itself it refuses a level of several multiplets


@pytest.mark.parametrize(("solver", "chains"), [("auto", 200), ("dmrg", 8)])
def test_random_field_ising_chains_match_the_transfer_matrix(solver, chains):
    assert {random_field_verdict(seed, solver) for seed in range(chains)} == {"right"}


def test_a_weak_transverse_field_shifts_the_classical_energy_in_second_order():
    sites, transverse = 40, 0.003
    local_fields = np.random.default_rng(3).uniform(-1, 1, sites)
    classical = solve(random_field_ising(local_fields), sites)
    spins = classical.pair_paulis()[:, 0, 3, 0]
    flip_costs = 2 * spins * (np.convolve(spins, [1, 0, 1], "same") - local_fields)
    state = solve(random_field_ising(local_fields) + fields(sites, transverse, X), sites)
    assert state.energy - classical.energy == pytest.approx(-(transverse**2 / flip_costs).sum(), rel=0.01)


def test_an_odd_ising_ring_has_its_broken_bond_anywhere():
    state = solve(bonds(ring(101), 1, Y), 101)
    assert state.energy == pytest.approx(-99)
    np.testing.assert_allclose(state.pair_paulis()[:, :, 2, 2].diagonal(1), -99 / 101)


@pytest.mark.parametrize(("sites", "legs"), [(22, -1.15), (30, -1.08), (30, -1.06)])
def test_a_crossed_ladder_is_a_ferromagnet_or_rung_singlets_whichever_is_lower(sites, legs):
    rungs = sites // 2
    ferromagnet, singlets = rungs + 4 * legs * (rungs - 1), -3 * rungs
    state = solve(crossed_ladder(sites, 1, legs), sites)
    assert state.energy == pytest.approx(min(ferromagnet, singlets), abs=1e-8)
    on_rungs = correlation(state.pair_paulis()).diagonal(1)[::2]
    np.testing.assert_allclose(on_rungs, 1 / 3 if ferromagnet < singlets else -1, atol=1e-6)


def test_a_ladder_with_strong_rungs_at_one_end_is_polarised_in_part():
    state = solve(crossed_ladder(24, [0.9] * 8 + [2] * 4, -1.2), 24)
    assert state.energy == pytest.approx(8 * 0.9 - 4 * 1.2 * 7 - 3 * 2 * 4, abs=1e-8)
    assert 3 * correlation(state.pair_paulis()).sum() == pytest.approx(4 * 8 * 9)  # 4 S (S + 1)


def test_the_dimer_ring_is_the_mixture_of_its_two_coverings():
    state = solve(dimer_ring(22), 22)
    assert state.energy == pytest.approx(-1.5 * 22, abs=1e-8)
    overlap = 2.0**-10  # of the two coverings
    np.testing.assert_allclose(correlation(state.pair_paulis()).diagonal(1), -0.5, atol=overlap**2)


def test_the_su2_solver_alone_refuses_a_level_of_two_multiplets():
    with pytest.raises(QdistError, match=r"states of the same energy.*use solver=auto"):
        solve(dimer_ring(10), 10, "su2")


def test_a_level_too_large_to_list_is_refused():
    with pytest.raises(QdistError, match=r"states at or near the lowest energy.*add a term"):
        solve(bonds(ring(19), 1), 19, "dmrg")


def test_an_easy_axis_ferromagnet_is_all_up_or_all_down():
    state = solve(heisenberg(chain_edges(40), -1, 1.05), 40)
    paulis = state.pair_paulis()
    assert state.energy == pytest.approx(-1.05 * 39, abs=1e-8)
    np.testing.assert_allclose(off_diagonal(paulis[:, :, 3, 3]), 1, atol=1e-6)
    np.testing.assert_allclose(paulis[:, 0, 3, 0], 0, atol=1e-9)


@pytest.mark.parametrize("field", [0.7, 1.6, 1.98])
def test_an_xx_chain_in_a_field_fills_its_fermi_sea(field):
    sites = 30
    modes = 4 * np.cos(np.pi * np.arange(1, sites + 1) / (sites + 1)) + 2 * field
    state = solve(heisenberg(chain_edges(sites), 1, 0) + fields(sites, field), sites)
    assert state.energy == pytest.approx(modes[modes < 0].sum() - field * sites, abs=1e-6)
    assert state.pair_paulis()[:, 0, 3, 0].sum() == pytest.approx(2 * (modes < 0).sum() - sites, abs=1e-4)


def test_the_edge_modes_of_a_cluster_chain_are_unpolarised():
    state = solve(cluster(40, -1), 40)
    assert state.energy == pytest.approx(-38)
    assert np.abs(off_diagonal(state.pair_paulis())[:, 1:]).max() < 1e-8
    assert state.expectation(((0, 3), (1, 1), (2, 3))) == pytest.approx(1)
    assert state.expectation(((0, 3),)) == pytest.approx(0, abs=1e-8)


@pytest.mark.parametrize(("sites", "solver"), [(16, "exact"), (40, "dmrg")])
def test_a_kitaev_chain_has_the_free_fermion_energy_though_its_level_is_huge(sites, solver):
    state = solve(bonds(chain_edges(sites)[::2], 1, X) + bonds(chain_edges(sites)[1::2], 0.6, Y), sites, solver)
    modes = np.linalg.svd(np.eye(sites // 2) + 0.6 * np.eye(sites // 2, k=1), compute_uv=False)
    assert state.energy == pytest.approx(-modes.sum(), abs=1e-7)


@pytest.mark.parametrize(
    ("terms", "solver"),
    [
        (relettered(bonds(list(combinations(range(5), 2)), 1), 5, np.random.default_rng(0)), "auto"),
        (cluster(5, [1, -1, 1]), "dmrg"),
        (heisenberg(ring(5), 1), "dmrg"),
    ],
    ids=["classical", "edge modes", "two doublets"],
)
def test_shots_of_a_degenerate_level_come_from_its_even_mixture(terms, solver):
    ((order, solution),) = solve(terms, 5, solver).parts
    records = np.empty((40_000, 5), int)
    records[:, order] = MpsSampler(solution.state, [PAULI6] * 5)(len(records), np.random.default_rng(0))
    density = ground_mixture(dense(PauliSum.of(terms), 5))[1]
    assert chi_square_p(records, outcome_probabilities(density, PAULI6)) > 1e-3


def test_a_patchwork_favours_each_state_where_it_is_lower():
    weights, spans = np.ones(5), np.array(chain_edges(6))
    left_is_low, right_is_low = [-1, -1, 0, 0, 0], [0, 0, 0, -1, -1]
    favoured = spliced(weights, spans, np.array([left_is_low, right_is_low]))
    assert (favoured > 1).tolist() == [True, True, False, True, True]
    assert spliced(weights, spans, np.array([left_is_low, [0] * 5])) is None


def test_a_multiplet_is_kept_whole_though_its_states_converge_unequally():
    assert verdicts("Heisenberg, mixed-sign graph", 5012)["dmrg"] == "right"


def test_a_droplet_of_triplets_is_tried_at_more_than_one_total_spin():
    assert random_rung_verdict(5002) == "right"
