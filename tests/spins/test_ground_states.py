import json

import numpy as np
import pytest
import quimb.tensor as qtn
from hypothesis import given
from hypothesis import strategies as st
from quimb.operator import HilbertSpace, SparseOperatorBuilder
from scipy.linalg import eigh

from qdist import QdistError
from qdist.formats.base import Hints
from qdist.formats.huang_lattice import HuangLattice
from qdist.schema.geometry import chain_edges, lattice_edges
from qdist.schema.pairs import correlation
from qdist.schema.pauli import PauliSum
from qdist.spins import su2_solver
from qdist.spins.dmrg import Effort
from qdist.spins.families import RydbergChain, TransverseIsing, exchange
from qdist.spins.ground_state import ground_state, plan
from qdist.spins.su2_dmrg import Su2Dmrg
from tests.systems import dense, ground_mixture, off_diagonal, operator, pair_paulis


def chain(couplings):
    return PauliSum.of(exchange(chain_edges(len(couplings) + 1), couplings))


def test_energies_match_block2(published):
    for reference in json.loads((published / "chain-energies.json").read_text()):
        state = ground_state(chain(reference["couplings"]), len(reference["couplings"]) + 1)
        assert state.energy == pytest.approx(reference["energy"], abs=1e-6)


def test_a_lattice_matches_huangs_correlations(published):
    data = HuangLattice().read(published / "huang-heisenberg-4x5", Hints())
    state = ground_state(PauliSum.of(exchange(lattice_edges(4, 5), data.conditions[0])), 20)
    assert data.labels["energy"][0] - 1e-3 < state.energy < data.labels["energy"][0] + 1e-7
    np.testing.assert_allclose(correlation(state.pair_paulis()), data.labels["correlation"][0], atol=1e-3)


def test_even_chain_ground_state_is_a_singlet():
    state = ground_state(chain(np.random.default_rng(7).uniform(0, 2, 99)), 100)
    measured = state.parts[0][1].state.pair_paulis()  # of the state that shots are drawn from
    assert np.abs(measured[:, 0, 1:, 0]).max() < 1e-12
    assert np.abs(correlation(measured).sum(1)).max() < 1e-9
    np.testing.assert_allclose(correlation(measured), correlation(state.pair_paulis()), atol=1e-4)


def test_two_distant_singlets_polarise_each_other():
    """Their channel starts at a weight of 1e-16, and a DMRG with the usual cutoff misses it by 0.017."""
    couplings = np.random.default_rng(2).uniform(0, 2, (5, 99))[4]
    forward, backward = (correlation(ground_state(chain(x), 100).pair_paulis()) for x in (couplings, couplings[::-1]))
    np.testing.assert_allclose(forward, backward[::-1, ::-1], atol=1e-4)
    assert forward[47, 97] > 0.01


@given(
    st.lists(st.sampled_from([0, 0, -1, 0.01, 0.5, 1, 2]), min_size=2, max_size=6), st.sampled_from(["exact", "su2"])
)
def test_a_degenerate_level_gives_its_even_mixture(couplings, solver):
    """Odd lengths, zero couplings and ferromagnetic ones."""
    sites = len(couplings) + 1
    hamiltonian = PauliSum.of([(0.25, []), *chain(couplings).terms])
    energy, density = ground_mixture(dense(hamiltonian, sites))
    state = ground_state(hamiltonian, sites, solver)
    assert state.energy == pytest.approx(energy, abs=1e-9)
    np.testing.assert_allclose(off_diagonal(state.pair_paulis()), off_diagonal(pair_paulis(density)), atol=1e-5)


def test_lanczos_finds_every_state_of_a_degenerate_level():
    ring = PauliSum.of(exchange([(i, (i + 1) % 9) for i in range(9)], [1] * 9))  # two doublets
    expected = pair_paulis(ground_mixture(dense(ring, 9))[1])
    np.testing.assert_allclose(off_diagonal(ground_state(ring, 9).pair_paulis()), off_diagonal(expected), atol=1e-9)


def test_an_ordered_ising_chain_keeps_its_symmetry_and_the_free_fermion_energy():
    sites, field = 24, 0.3
    state = ground_state(TransverseIsing(sites=sites).hamiltonian([field]), sites)
    modes = np.linalg.svd(field * np.eye(sites) + np.eye(sites, k=1), compute_uv=False)
    paulis = state.pair_paulis()
    assert state.energy == pytest.approx(-modes.sum(), abs=1e-7)
    assert np.abs(paulis[:, 0, 3, 0]).max() < 1e-6
    assert paulis[6, 17, 3, 3] == pytest.approx((1 - field**2) ** 0.25, abs=1e-4)


@given(st.integers(0, 1000), st.sampled_from([("exact", 9), ("dmrg", 7)]))
def test_any_pauli_sum_gets_the_dense_ground_state(seed, case):
    """Strings of up to three sites anywhere, with Y among them; 9 sites cross the split of the index's bits."""
    (solver, sites), rng = case, np.random.default_rng(seed)
    strings = [rng.choice(sites, size, replace=False).tolist() for size in rng.integers(2, 4, 8)]
    terms = [(rng.normal(), [(site, int(rng.integers(1, 4))) for site in string]) for string in strings]
    hamiltonian = PauliSum.of([*terms, *((rng.normal(), [(i, axis)]) for i in range(sites) for axis in (1, 3))])
    energies, vectors = eigh(dense(hamiltonian, sites), subset_by_index=(0, 0))
    state, string = ground_state(hamiltonian, sites, solver), hamiltonian.terms[0][1]
    assert state.energy == pytest.approx(energies[0], abs=1e-8)
    assert state.expectation(string) == pytest.approx(np.vdot(vectors, operator(string, sites) @ vectors), abs=1e-4)


@pytest.mark.parametrize("field", [0.1, 0.15, 0.25])
def test_a_level_split_by_almost_nothing_keeps_its_symmetry(field):
    paulis = ground_state(TransverseIsing(sites=11).hamiltonian([field]), 11).pair_paulis()
    assert np.abs(paulis[:, 0, 3, 0]).max() < 1e-4


def test_a_rydberg_chain_has_the_energy_that_quimb_finds():
    hamiltonian = RydbergChain(sites=18).hamiltonian([1.5, 1.9])
    terms = [(weight, *((" xyz"[axis], site) for site, axis in s)) for weight, s in hamiltonian.terms if s]
    mpo = SparseOperatorBuilder(terms, HilbertSpace(range(18))).build_mpo()
    solver = qtn.DMRG2(mpo, bond_dims=[8, 16, 32], cutoffs=1e-12, p0=qtn.MPS_rand_state(18, 8, seed=0))
    solver.opts["local_eig_tol"] = 1e-8
    solver.solve(tol=1e-8, max_sweeps=20)
    constant = sum(weight for weight, string in hamiltonian.terms if not string)
    assert ground_state(hamiltonian, 18).energy == pytest.approx(solver.energy.real + constant, abs=1e-6)


def test_a_state_that_never_converges_is_an_error(monkeypatch):
    sweep = Su2Dmrg.sweep
    monkeypatch.setattr(su2_solver.Su2Dmrg, "sweep", lambda self, _: sweep(self, Effort(2, 1e-12, 1e-6, 0)))
    with pytest.raises(QdistError, match=r"could not establish.*discarded weight"):
        ground_state(chain(np.ones(23)), 24)


@pytest.mark.parametrize(
    ("hamiltonian", "sites", "solver", "message"),
    [
        (chain(np.ones(29)), 30, "exact", "up to 20 sites, not 30; use solver=auto"),
        (PauliSum.of(exchange(lattice_edges(10, 10), np.ones(180))), 100, "auto", "limit of 5; use a narrower"),
        (TransverseIsing(sites=500).hamiltonian([1]), 500, "auto", "limits are 200 sites"),
        (TransverseIsing(sites=30).hamiltonian([1]), 30, "su2", "needs XX"),
    ],
)
def test_a_system_too_large_for_its_method_is_refused_before_solving(hamiltonian, sites, solver, message):
    with pytest.raises(QdistError, match=message):
        plan(hamiltonian, sites, solver)


def test_a_ladder_is_solved_along_its_length_however_it_is_numbered():
    ((_, _, method),) = plan(PauliSum.of(exchange(lattice_edges(2, 30), np.ones(88))), 60)
    assert method == "su2"
