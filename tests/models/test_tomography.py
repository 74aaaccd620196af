"""The model of one mixed state: what it finds, and the whole road for shots in local bases."""

from functools import reduce

import numpy as np
import pandas as pd
import pytest
import quimb.tensor as qtn
import torch

import qdist
from qdist import QdistError
from qdist.models.records.tomography.ansatz import Ansatz, Shape, channels
from qdist.models.records.tomography.likelihood import BySetting, ByShot
from qdist.mps.members import Member
from qdist.mps.quimb_states import to_quimb
from qdist.schema.axes import axes_of_tokens
from qdist.schema.readout import Readout
from tests.bases import chances, dephased_ghz, fidelity, haar, pauli_tokens, purity, random_mixture, randommeas, tokens
from tests.systems import SIGMA, chain_space, chi_square_p, projector, random_vector, reduced

QUICK = {"model": {"effort": 0.15, "members": 4}}
MIXED, FLIPS = random_mixture(3, 4, (0.5, 0.3, 0.2)), (0.03, 0.1)


@pytest.fixture(scope="module")
def misread():
    """A run on a state of rank 3, in Haar settings with a calibrated readout, and its dataset."""
    rng = np.random.default_rng(0)
    arrays = randommeas(MIXED, haar(300, 3, rng), 100, rng, FLIPS)
    wrong = [round(10**5 * flip) for flip in FLIPS]
    counts = {"prepared": ["000", "000", "111", "111"], "outcome": ["000", "111", "111", "000"]}
    calibration = counts | {"count": [10**5 - wrong[0], wrong[0], 10**5 - wrong[1], wrong[1]]}
    dataset = qdist.import_data(arrays, calibration=pd.DataFrame(calibration), test_fraction=0.2)
    return qdist.train(dataset, settings=QUICK), dataset


def test_both_likelihoods_are_borns_rule_for_the_state_with_its_channels():
    rng = np.random.default_rng(0)
    space = chain_space(4, "haar").model_copy(update={"readout": Readout(rates=[FLIPS] * 4)})
    ansatz, records = Ansatz.random(Shape(3, 2), 4, rng), tokens(random_mixture(4, 0), haar(7, 4, rng), 9, rng)
    ansatz.noise[:] = rng.normal(size=(5, 5))
    density = to_quimb([Member(ansatz.state, 1)]).to_dense()
    along = np.tensordot(axes_of_tokens(records), SIGMA[1:], 1)
    of_zero = (1 - FLIPS[0]) * (np.eye(2) + along) / 2 + FLIPS[1] * (np.eye(2) - along) / 2
    effects = np.where(records[..., None, None] % 2, np.eye(2) - of_zero, of_zero)
    expected = sum(np.log(np.trace(density @ reduce(np.kron, own)).real) for own in effects)
    given = [torch.tensor(t, dtype=torch.complex64) for t in ansatz.tensors], channels(torch.tensor(ansatz.noise))
    assert [kind(space, records).total(*given).item() for kind in (ByShot, BySetting)] == pytest.approx(
        [expected] * 2, rel=1e-5
    )


def test_one_state_is_fitted_by_default_with_the_rank_that_it_has_and_its_readout_undone(misread):
    run, _ = misread
    assert "tomography is the default, since there is one state" in str(run) and "a dense state of rank" in str(run)
    assert np.linalg.norm(run.state().to_dense() - sum(map(projector, MIXED))) < 0.1  # these shots allow about 0.06
    found = run.predict(subsystems="all", fidelities=[MIXED[0] / 0.5**0.5])
    for name, exact in (
        ("entropies", -np.log(purity(MIXED, range(3)))),
        ("fidelities", fidelity(MIXED, MIXED[0] / 0.5**0.5)),
    ):
        assert abs(found[name].item() - exact) < 3.5 * found[f"{name}_error"].item() < 0.12


def test_a_score_is_that_of_the_outcome_given_its_setting(misread):
    rng = np.random.default_rng(5)
    arrays = randommeas(MIXED, haar(40, 3, rng), 20, rng, FLIPS)
    values, vectors = np.linalg.eigh(misread[0].state().to_dense())
    expected = chances((vectors * values.clip(0) ** 0.5).T, arrays["measurement_settings"], FLIPS)
    expected = np.take_along_axis(expected, (1 - arrays["measurement_results"]) @ [4, 2, 1], 1)
    np.testing.assert_allclose(
        qdist.score(misread[0], qdist.import_data(arrays))["nll"], -np.log(expected.ravel()), atol=1e-3
    )


def test_such_a_run_is_evaluated_and_draws_pauli_shots(misread):
    run, dataset = misread
    assert qdist.evaluate(run, dataset, subsystems="all", settings={"samples": 1000}).models["tomography"]["consistent"]
    found = qdist.estimate(qdist.sample(run, shots=20_000), subsystems="0,2")
    exact = -2 * np.log(np.linalg.norm(reduced(run.state().to_dense(), [0, 2])))
    assert abs(found["entropies"].item() - exact) < 3.5 * found["entropies_error"].item() < 0.1


def test_what_cannot_take_local_bases_says_so(misread):
    run, dataset = misread
    for model in ("transformer", "masked-diffusion", "quadim", "lasso"):
        with pytest.raises(QdistError, match=f"{model} cannot train on shots in local bases"):
            qdist.train(dataset, model=model)
    for options in ({"per_site": True}, {"given": "0??"}):
        with pytest.raises(QdistError, match="local bases"):
            qdist.score(run, dataset, **options)
    with pytest.raises(QdistError, match="trained on these shots"):
        qdist.estimate(dataset, subsystems="all", settings={"assistant": run})


@pytest.mark.parametrize(("coherence", "phase"), [(0.6, 0), (0.9, 2.5)])
def test_the_coherence_of_a_ghz_state_is_found_from_the_few_shots_that_carry_it(coherence, phase):
    rng, vectors = np.random.default_rng(0), dephased_ghz(8, coherence, phase)
    run = qdist.train(qdist.import_data(pauli_tokens(vectors, rng.integers(3, size=(6000, 8)), 1, rng)), settings=QUICK)
    assert abs(run.state().to_dense()[-1, 0] * 2 - coherence * np.exp(1j * phase)) < 0.25
    found = run.predict(fidelities="ghz", subsystems="all")
    exact = {"fidelities": (1 + coherence * np.cos(phase)) / 2, "entropies": -np.log((1 + coherence**2) / 2)}
    for name, most in (("fidelities", 0.07), ("entropies", 0.2)):
        assert abs(found[name].item() - exact[name]) < 3 * found[f"{name}_error"].item() < 3 * most


def test_a_purity_that_the_model_cannot_see_is_not_passed_off_as_checked():
    """A random pure state looks nearly maximally mixed to so few shots."""
    rng = np.random.default_rng(0)
    records = pauli_tokens(random_vector(10, 0)[None], rng.integers(3, size=(1500, 10)), 1, rng)
    found = qdist.train(qdist.import_data(records), settings=QUICK).predict(subsystems="all")
    assert found["entropies"].item() > 1 and found["entropies"].item() < 4 * found["entropies_error"].item()


def test_a_long_noisy_state_is_read_out_whole_and_marked_unchecked():
    state, noise = qtn.MPS_ghz_state(20), {"shots": 3000, "noise.depolarising": 0.02}
    found = qdist.train(qdist.generate(state, settings=noise), settings=QUICK).predict(fidelities="0" * 20)
    assert found["fidelities"].item() == pytest.approx(0.99**20 / 2, abs=0.06)
    assert not found["fidelities_checked"].item() and found["fidelities_spread"].item() < 0.05


def test_settings_of_a_network_or_several_states_make_born_the_default():
    rng = np.random.default_rng(0)
    one, two = (qdist.import_data(rng.integers(6, size=(n, 300, 2)), conditions={"h": np.arange(n)}) for n in (1, 2))
    assert qdist.train(one, settings={"train.steps": 2}).config.model_name == "born"
    with pytest.raises(QdistError, match="fits one state"):
        qdist.train(two, model="tomography")


def test_haar_shots_are_simulated_by_borns_rule_with_their_noise():
    vector, noise = random_vector(3, 1), {"depolarising": 0.1, "readout": FLIPS}
    given = {"povm": "haar", "shots": 15_000, "shots_per_setting": 5000, "noise": noise}
    arrays = qdist.export(qdist.generate(qtn.MatrixProductState.from_dense(vector), settings=given))
    assert (arrays["settings"][0] == np.arange(15_000) // 5000).all()
    flips = [0.05 * (1 - FLIPS[1 - bit]) + 0.95 * FLIPS[bit] for bit in (0, 1)]
    for bits, expected in zip(
        arrays["records"].reshape(3, 5000, 3), chances(vector[None], arrays["unitaries"], flips), strict=True
    ):
        assert 1e-3 < chi_square_p(bits, expected.reshape(2, 2, 2)) < 1 - 1e-4


def test_born_learns_a_family_from_haar_settings():
    recipe = {"family": "ising", "sites": 4, "conditions": {"train": 12, "test": 3}, "shots": 1000}
    given = {"povm": "haar", "shots_per_setting": 10, "train": {"steps": 200, "folds": 0}, "evaluate.samples": 300}
    metrics = qdist.run(recipe, settings=given).models["born"]
    assert metrics["correlation_rmse"] < 0.025 and metrics["consistent"]


def test_stabilisers_alone_check_a_fidelity_and_cannot_tell_a_lost_coherence_from_a_turned_one():
    rng = np.random.default_rng(0)
    letters = rng.integers(2, size=(40, 8))
    letters[:, -1] = letters[:, :-1].sum(1) % 2
    records = pauli_tokens(dephased_ghz(8, 0.6), np.vstack([np.full((20, 8), 2), letters]), 60, rng)
    found = qdist.train(qdist.import_data(records), settings=QUICK).predict(fidelities="ghz", subsystems="all")
    assert abs(found["fidelities"].item() - 0.8) < 3 * found["fidelities_error"].item() < 0.1
    assert not found["entropies_checked"].item()


def test_a_network_that_misses_the_coherence_is_rejected_and_its_purity_is_unchecked():
    rng = np.random.default_rng(0)
    dataset = qdist.import_data(pauli_tokens(dephased_ghz(10, 0.8), rng.integers(3, size=(12_000, 10)), 1, rng))
    run = qdist.train(dataset, model="born", settings={"train.steps": 100})
    found = run.predict(fidelities="ghz", subsystems="all")
    assert abs(found["fidelities"].item() - 0.9) < 3 * found["fidelities_error"].item() < 0.2
    assert not found["entropies_checked"].item()
    assert "F(ghz" in str(qdist.evaluate(run, dataset, fidelities="ghz")).partition("\n")[0]
