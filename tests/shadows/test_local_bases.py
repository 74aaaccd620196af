"""Estimates from shots in any local bases, and of many sites, against dense states. Bars must hold, and be tight."""

from functools import reduce

import numpy as np
import pytest

import qdist
from qdist import QdistError
from qdist.mps.state import Mps
from qdist.properties.asked import Properties
from qdist.schema.readout import Readout
from qdist.shadows.estimator import ShadowEstimator
from tests.bases import INTO_Z, dephased_ghz, fidelity, haar, pauli_tokens, purity, random_mixture, randommeas, tokens
from tests.systems import SIGMA, chain_space, dense, operator, projector, random_vector, reduced

SITES = 7
MIXED = random_mixture(SITES, 1)
PRODUCT = reduce(np.kron, [random_vector(1, seed) for seed in range(SITES)])[None]
W = (np.bitwise_count(np.arange(2**SITES)) == 1) / SITES**0.5
STATES = {
    "ghz": (dephased_ghz(SITES, 0.6), dephased_ghz(SITES, 1)[0]),
    "random": (MIXED, MIXED[0] / 0.7**0.5),
    "product": (PRODUCT, PRODUCT[0]),
    "w": (np.array([0.8**0.5 * W, 0.2**0.5 * np.eye(2**SITES)[0]]), W),
}
PARTS = [[1], [4, 2], [0, 1, 2], list(range(SITES))]
OBSERVABLES = ["Z0", "Z0 Z1 + X2 X3 - 0.5 Z1 Z5", "X0 Y1 Z3"]


def scores(name, povm, draw, repeats=24, readout=lambda rng: None):
    """(repeats, values): each error over its bar, with entropies as purities."""
    (vectors, target), rng, found = STATES[name], np.random.default_rng(0), []
    halves = [0, 1, 2], [3, 4, 5, 6]
    asked = Properties.read(SITES, observables=OBSERVABLES, subsystems=PARTS, mutual=[halves], fidelities=[target])
    exact = [np.einsum("ra,ab,rb", vectors.conj(), dense(o, SITES), vectors).real for o in asked.observables]
    exact += [purity(vectors, part) for part in PARTS]
    exact += [np.log(exact[-1] / purity(vectors, halves[0]) / purity(vectors, halves[1])), fidelity(vectors, target)]
    for _ in range(repeats):
        space = chain_space(SITES, povm).model_copy(update={"readout": readout(rng)})
        estimates = ShadowEstimator(space, asked)(draw(vectors, rng))
        purities = np.exp(-estimates["entropies"].value)
        estimates["entropies"] = estimates["entropies"].with_values(purities, purities)
        values, errors = (np.hstack([getattr(e, field) for e in estimates.values()]) for field in ("value", "error"))
        found.append((values - exact) / errors)
    return np.array(found)


def assert_honest(found):
    """The r.m.s. of 24 Gaussian scores has a standard error of 0.15."""
    each = np.sqrt(np.square(found).mean(0))
    assert each.min() > 0.4 and each.max() < 1.6 and 0.8 < each.mean() < 1.15, each
    assert abs(found).max() < 4.5 and abs(found.mean(0)).max() < 0.85


@pytest.mark.parametrize("name", STATES)
def test_bars_hold_for_haar_settings_of_many_shots(name):
    assert_honest(scores(name, "haar", lambda vectors, rng: tokens(vectors, haar(200, SITES, rng), 60, rng)))


@pytest.mark.parametrize("name", ["random", "w"])
def test_bars_hold_for_pauli_settings_of_many_shots(name):
    assert_honest(scores(name, "pauli6", lambda v, rng: pauli_tokens(v, rng.integers(3, size=(400, SITES)), 30, rng)))


@pytest.mark.parametrize("povm", ["pauli6", "haar"])
def test_bars_hold_for_a_new_setting_in_each_shot(povm):
    def draw(vectors, rng):
        if povm == "haar":
            return tokens(vectors, haar(9000, SITES, rng), 1, rng)
        return pauli_tokens(vectors, rng.integers(3, size=(9000, SITES)), 1, rng)

    found = scores("product", povm, draw, repeats=10)
    assert 0.7 < np.sqrt(np.square(found).mean()) < 1.3 and abs(found).max() < 4.5


def test_a_misreading_is_undone_and_the_calibrations_own_noise_is_in_the_bars():
    def calibrated(rng):
        return Readout(shots=[(1500, 1500)] * SITES, wrong=rng.binomial(1500, [0.02, 0.08], (SITES, 2)).tolist())

    def draw(vectors, rng):
        return tokens(vectors, haar(200, SITES, rng), 200, rng, (0.02, 0.08))

    assert_honest(scores("product", "haar", draw, readout=calibrated))


def test_settings_that_are_far_from_random_give_what_they_determine_and_nothing_else():
    """All qubits are turned alike and about Y alone, where the factor 3 of a shadow would be wrong."""
    rng, vectors = np.random.default_rng(0), random_mixture(3, 5)
    halves = rng.uniform(0, 0.9, (40, 1, 1, 1))
    turns = np.tile(np.cos(halves) * SIGMA[0] - 1j * np.sin(halves) * SIGMA[2], (1, 3, 1, 1))
    dataset = qdist.import_data(randommeas(vectors, turns, 3000, rng))
    found = qdist.estimate(dataset, observables=["X0", "Z1 Z2", "X0 Z1 + Z0 X1"])
    matrices = (
        operator([(0, 1)], 3),
        operator([(1, 3), (2, 3)], 3),
        operator([(0, 1), (1, 3)], 3) + operator([(0, 3), (1, 1)], 3),
    )
    exact = [np.einsum("ra,ab,rb", vectors.conj(), matrix, vectors).real for matrix in matrices]
    assert (abs(found["observables"] - exact) < 3.5 * found["observables_error"]).all()
    assert found["observables_error"].max() < 0.02
    for asked in ({"observables": "Y0"}, {"observables": "X0 Z1"}, {"subsystems": "0"}):
        with pytest.raises(QdistError, match=r"shot"):
            qdist.estimate(dataset, **asked)


def test_pairs_and_density_matrices_come_from_local_bases_too():
    rng, vectors = np.random.default_rng(0), random_mixture(3, 2)
    dataset, state = qdist.import_data(randommeas(vectors, haar(300, 3, rng), 100, rng)), sum(map(projector, vectors))
    found, pairs = qdist.estimate(dataset, densities="2,0"), qdist.estimate(dataset)
    assert abs(found["density_2_0"][0] - reduced(state, [2, 0])).max() < 0.02
    assert abs(pairs["purity"][0, 0, 2] - purity(vectors, [0, 2])) < 3.5 * pairs["purity_error"][0, 0, 2] < 0.03


def test_rotations_that_miss_their_axes_do_not_lower_the_purity_of_shared_settings():
    rng, meant = np.random.default_rng(0), haar(400, 2, np.random.default_rng(1))
    tilts = np.linalg.qr(np.eye(2) + 0.15 * (rng.normal(size=(400, 2, 2, 2)) + 1j * rng.normal(size=(400, 2, 2, 2))))[0]
    arrays = randommeas(random_vector(2, 3)[None], tilts @ meant, 200, rng) | {"measurement_settings": meant}
    found = qdist.estimate(arrays, subsystems="all")
    assert (
        abs(found["entropies"].item())
        < 3 * found["entropies_error"].item()
        < 0.1
        < qdist.estimate(arrays)["renyi2"][0, 0, 1]
    )


def test_some_of_a_ghz_states_stabilisers_give_its_fidelity_and_two_of_them_do_not():
    rng, sites = np.random.default_rng(0), 10
    letters = rng.integers(2, size=(40, sites))
    letters[:, -1] = letters[:, :-1].sum(1) % 2
    vectors, all_z = dephased_ghz(sites, 0.6), np.full((20, sites), 2)
    stabilisers = pauli_tokens(vectors, np.vstack([all_z, letters]), 100, rng)
    other = qdist.estimate(stabilisers, fidelities=[dephased_ghz(sites, 1, 0.7)[0]])  # they miss half of its coherence
    assert abs(other["fidelities"].item() - 0.5 - 0.3 * np.cos(0.7)) < 2 * other["fidelities_error"].item()
    found = qdist.estimate(stabilisers, fidelities="ghz")
    assert abs(found["fidelities"].item() - 0.8) < 2.5 * found["fidelities_error"].item() < 0.06
    with pytest.raises(QdistError, match="fidelity"):
        qdist.estimate(pauli_tokens(vectors, np.vstack([all_z, 0 * all_z]), 100, rng), fidelities="ghz")


def test_a_parity_oscillation_gives_a_ghz_states_fidelity():
    rng, sites = np.random.default_rng(0), 8
    turns = [np.eye(2), *(INTO_Z[0] @ np.diag([1, np.exp(-1j * np.pi * step / sites)]) for step in range(sites))]
    arrays = randommeas(dephased_ghz(sites, 0.7, 0.5), np.repeat(np.array(turns)[:, None], sites, 1), 1000, rng)
    found = qdist.estimate(arrays, fidelities="ghz")
    assert abs(found["fidelities"].item() - (1 + 0.7 * np.cos(0.5)) / 2) < 3 * found["fidelities_error"].item() < 0.025


@pytest.mark.parametrize("is_right", [True, False])
def test_an_assistant_shrinks_a_puritys_bar_if_it_is_right_and_never_biases_it(is_right):
    rng, asked = np.random.default_rng(0), Properties.read(SITES, subsystems="all")
    state = Mps.of_vectors(PRODUCT if is_right else dephased_ghz(SITES, 1)[:1])
    estimators = [ShadowEstimator(chain_space(SITES, "haar"), asked, assistant=given) for given in (None, state)]
    draws = (tokens(PRODUCT, haar(100, SITES, rng), 1000, rng) for _ in range(16))
    plain, assisted = np.exp(-np.array([[one(shots)["entropies"].value[0] for one in estimators] for shots in draws]).T)
    assert abs(assisted.mean() - 1) < 3.5 * assisted.std() / 4
    assert assisted.std() < (0.6 if is_right else 1.3) * plain.std()


def test_a_wide_targets_sites_may_come_in_any_order():
    rng, order = np.random.default_rng(0), [3, 0, 6, 1, 5, 2, 4]
    shuffled = PRODUCT.reshape([2] * SITES).transpose(order).ravel()
    found = qdist.estimate(
        randommeas(PRODUCT, haar(200, SITES, rng), 50, rng), fidelities=[PRODUCT[0], (shuffled, order)]
    )
    assert found["fidelities"][0, 0] == pytest.approx(found["fidelities"][0, 1]) == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize(
    ("sites", "asked", "message"),
    [
        (15, {"fidelities": "ghz"}, "past the limit of 14"),
        (12, {"subsystems": "all"}, "random settings with many shots each"),
        (8, {"subsystems": "all", "settings": {"estimator": "inverse"}}, "estimator=inverse"),
    ],
)
def test_what_the_shots_cannot_give_is_refused(sites, asked, message):
    with pytest.raises(QdistError, match=message):
        qdist.estimate(np.random.default_rng(0).integers(6, size=(2000, sites)), **asked)
