"""Quenches against QuTiP, and what a recipe promises."""

from functools import reduce
from itertools import product

import numpy as np
import pytest
import qutip
from scipy.stats import chisquare

import qdist
from qdist.errors import QdistError
from qdist.evolution.quench import Trajectories
from qdist.shards.labels import read_labels
from qdist.simulation.recipes import resolve_recipe
from qdist.spins.simulator import Simulator

SIGMA = [qutip.qeye(2), qutip.sigmax(), qutip.sigmay(), qutip.sigmaz()]
KETS = {"0": [1, 0], "1": [0, 1], "+": [1, 1], "-": [1, -1], "r": [1, 1j], "l": [1, -1j]}
TERMS = "0.7 X0 Y1 - Z1 Z2 + 0.4 X2 X3 + 0.5 Y0 Z3 + 0.3 Z0 X2 Y3 + 0.6 Y1 + 0.2 X3 + 1.5"
ODD = {"family": "pauli", "sites": 4, "fixed": TERMS, "initial": "+1r0", "times": [0, 0.4, 1]}
ISING = {"family": "ising", "sites": 4, "initial": "0", "times": [0.3, 0.8]}
NOISE = {"dephasing": [0.3, 0, 0.1, 0.2], "decay": 0.15}
QUENCHES = {
    "complex terms of any range": ODD,
    "with dephasing and decay": ODD | {"noise": NOISE},
    "Rydberg": ISING | {"family": "rydberg", "initial": "-l", "conditions": {"ranges": {"radius": 1.2}}},
    "from a ground state": ISING | {"initial": {"ground": {"field": 1.7}}},
    "from a ground state, with noise": ISING | {"initial": {"ground": {"field": 1.7}}, "noise": NOISE},
    "from a doublet": ISING | {"family": "xxz", "sites": 3, "initial": {"ground": {"anisotropy": 1}}},
    "from tied configurations": ISING | {"initial": {"ground": {"field": 0}}},
    "from interleaved parts": ISING | {"initial": {"ground": "X0 X2 + 0.5 Z0 + 0.3 Y2 + Z1 Z3 + 0.4 X1"}},
    "one spin": ODD | {"sites": 1, "fixed": "Y0", "initial": "0", "noise": {"decay": 0.2}},
}


def operator(string, sites):
    return qutip.tensor([SIGMA[dict(string).get(site, 0)] for site in range(sites)])


def matrix(hamiltonian, sites):
    return sum(weight * operator(string, sites) for weight, string in hamiltonian.terms)


def by_qutip(recipe, row, times):
    keys, sites = recipe.experiment, recipe.space.sites
    if isinstance(keys.initial, str):
        start = qutip.tensor([qutip.Qobj(KETS[letter]).unit() for letter in (keys.initial * sites)[:sites]]).proj()
    else:
        energies, kets = matrix(recipe._initial(row), sites).eigenstates()
        start = sum(ket.proj() for ket in kets[energies < energies[0] + 1e-9]).unit()
    jumps = []
    for site, (dephasing, decay) in enumerate(np.broadcast(keys.noise.dephasing + np.zeros(sites), keys.noise.decay)):
        lowering = (operator([(site, 1)], sites) + 1j * operator([(site, 2)], sites)) / 2
        jumps += [(dephasing / 2) ** 0.5 * operator([(site, 3)], sites), decay**0.5 * lowering]
    hamiltonian, options = matrix(recipe.family.hamiltonian(row), sites), {"atol": 1e-11, "rtol": 1e-10}
    return hamiltonian, qutip.mesolve(hamiltonian, start, [0, *times], jumps, options=options).states[1:]


@pytest.mark.parametrize(("method", "error"), [("exact", 1e-6), ("mps", 2e-4)])
@pytest.mark.parametrize("name", QUENCHES)
def test_a_quench_agrees_with_qutip(name, method, error):
    recipe = resolve_recipe(QUENCHES[name], {"method": method})
    conditions, sites = recipe.draw_conditions()[0], recipe.space.sites
    row, times = conditions[0, :-1], conditions[:, -1]
    hamiltonian, expected = by_qutip(recipe, row, times)
    whole = tuple((site, 1 + site % 3) for site in range(sites))
    for state, density in zip(recipe.states(row, times), expected, strict=True):
        labels = state.labels(1)
        assert labels["energy"] == pytest.approx(qutip.expect(hamiltonian, density), abs=10 * error)
        assert state.state.expectation(whole) == pytest.approx(qutip.expect(operator(whole, sites), density), abs=error)
        for i, j in zip(*np.triu_indices(sites, 1), strict=True):
            assert labels["density"][i, j] == pytest.approx(density.ptrace([i, j]).full(), abs=error)


@pytest.mark.parametrize("noise", [{}, NOISE], ids=["pure", "mixed"])
def test_shots_follow_borns_rule(noise):
    recipe = resolve_recipe(ODD, {"povm": "tetrahedral", "noise": noise | {"depolarising": 0.1}, "times": [0.7]})
    conditions = recipe.draw_conditions()[0]
    records, _ = Simulator(Trajectories(recipe, conditions), conditions).shots(0, 0, 40_000)
    density, effects = by_qutip(recipe, conditions[0, :-1], [0.7])[1][0].full(), recipe.space.measurement.effects(0.9)
    chances = np.array([np.vdot(reduce(np.kron, some), density).real for some in product(*effects)])
    counts = np.bincount(np.ravel_multi_index(records.T, [4] * 4), minlength=256)
    assert 0.001 < chisquare(counts, chances / chances.sum() * len(records)).pvalue < 0.999


def test_the_middle_of_a_long_chain_is_that_of_a_short_one_until_the_light_cone_arrives():
    long, short = (
        next(resolve_recipe(ISING, {"sites": sites}).states(np.array([0.9]), np.array([0.5]))).paulis
        for sites in (40, 12)
    )
    assert long[19, 20] == pytest.approx(short[5, 6], abs=1e-4)


def test_a_state_does_not_depend_on_those_asked_for_before_it():
    recipe = resolve_recipe(ISING, {"method": "mps", "test_times": [0.5], "conditions": {"train": 2, "test": 1}})
    conditions, tests = recipe.draw_conditions()
    assert (conditions[:, 1].tolist(), tests) == ([0.3, 0.8, 0.3, 0.8, 0.5, 0.5, 0.3, 0.5, 0.8], 5)
    shared = Trajectories(recipe, conditions)
    for n in (0, 1, 4, 1, 3, 6, 8):
        alone = Trajectories(recipe, conditions).state(n, conditions[n])
        assert (shared.state(n, conditions[n]).paulis == alone.paulis).all()


def test_a_state_too_entangled_for_the_bond_is_refused():
    states = resolve_recipe(ISING, {"sites": 8, "method": "mps", "max_bond": 4}).states(np.ones(1), np.array([2.0]))
    with pytest.raises(QdistError, match="too entangled for max_bond=4"):
        next(states)


def test_a_dephased_quench_in_random_bases_gives_shots_that_agree_with_its_labels(pool, tmp_path):
    recipe = ODD | {"noise": NOISE, "povm": "haar", "shots": 3000, "test_times": [2]}
    dataset = qdist.generate(recipe, out=tmp_path / "data", workers=1)
    assert dataset.space.geometry.condition_names == ["t"]
    assert (dataset.space.symmetries, dataset.manifest.splits["test"]) == ((), (3,))
    found, upper = qdist.estimate(dataset), np.triu_indices(4, 1)
    misses = found["correlation"] - read_labels(dataset)["correlation"]
    assert 0.5 < np.sqrt(np.mean((misses[:, *upper] / found["correlation_error"][:, *upper]) ** 2)) < 1.5


@pytest.mark.parametrize(
    ("words", "problem"),
    [
        (["initial=012"], "cannot read initial='012'"),
        (["initial=010"], "3 letters for 20 sites"),
        (["initial.ground.feild=2"], "did you mean 'field'"),
        (["initial.grund=X0"], "did you mean 'initial.ground'"),
        (["initial.ground=X20"], "names site 20"),
        (["times=[-1]"], "greater than or equal to 0"),
        (["times=0:1"], "LOW:HIGH:POINTS"),
        (["times=[0.25]"], "come twice"),
        (["times=[1e9]"], "same units"),
        (["noise.dephasing=[1,2]"], "2 rates for 20 sites"),
        (["noise.dephasing=1", "method=exact"], "up to 10 sites with noise"),
        (["sites=1000", "times=[400]"], "limit of 10,000,000 gates"),
        (["circuit=a.qasm"], "both a family and a circuit"),
    ],
)
def test_a_faulty_quench_is_refused_before_anything_is_written(refused, tmp_path, words, problem):
    assert problem in refused("generate", "ising-quench-20", *words, "--out", tmp_path / "data")
