"""The networks that answer with Bloch vectors, and the baselines."""

from itertools import product

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation
from scipy.stats import chisquare

import qdist
from qdist.inference.loaded import LoadedModel
from qdist.inference.prediction import Predictor
from qdist.models import default_model, model_class
from qdist.models.capabilities import Generates
from qdist.models.records.base import Batch, Noise
from qdist.models.records.kernels import NtkRegressor
from qdist.models.records.masked import independent_sets
from qdist.properties.asked import Properties
from qdist.reports.metrics import pairs, rms
from qdist.schema.pauli import PauliSum
from qdist.shadows.estimator import ShadowEstimator
from qdist.shards.labels import read_labels
from qdist.spins.recipe import Recipe
from qdist.training.runs import RecordRun

CHAIN, ISING = {"family": "heisenberg-chain", "sites": 4}, {"family": "ising", "sites": 3}
LATTICE = {"family": "heisenberg-lattice", "rows": 2, "columns": 3}
SMALL = {"encoder": {"width": 8, "depth": 1, "channels": 8}, "width": 4, "layers": 2}


def untrained(name, recipe, spread=0.1, **settings):
    torch.manual_seed(0)
    resolved = Recipe.of(recipe)
    kind, conditions = model_class(name, resolved.space), resolved.draw_conditions()[0]
    model = kind(resolved.space, kind.settings_type(**{**kind.defaults(resolved.space, 1000, settings), **settings}))
    model.prepare(conditions, None)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter += spread * torch.randn_like(parameter)
    return model.eval().requires_grad_(False), torch.tensor(conditions[0]).float()


@pytest.mark.parametrize("recipe", [CHAIN, LATTICE])
def test_turning_all_the_evidence_turns_the_answer(recipe):
    model, row = untrained("masked-diffusion", recipe, **SMALL)
    network, turn = model.network, torch.tensor(Rotation.random(rng=0).as_matrix()).float()
    context, evidence = network.encode(row[None]), 0.5 * torch.randn(1, model.space.sites, 3, 5)

    def answer(vectors):
        return context.moments.response(vectors) + network._correction(vectors, context)

    torch.testing.assert_close(answer(turn @ evidence), turn @ answer(evidence), atol=1e-5, rtol=1e-4)
    some = torch.tensor([2, 0])
    torch.testing.assert_close(
        network._correction(evidence, context, some), network._correction(evidence, context)[:, some]
    )


@pytest.mark.parametrize("recipe", [CHAIN, LATTICE, ISING, CHAIN | {"povm": "tetrahedral"}])
def test_the_pairs_that_are_read_out_are_the_networks_own_conditionals(recipe):
    from qdist.models.records.bloch.state import ConditionalState
    from qdist.moments.frames import make_frame

    model, row = untrained("masked-diffusion", recipe, 0.03, **SMALL)
    dual = make_frame(model.space.measurement, "inverse").values[..., :-1]
    state = ConditionalState(model.network, row, model.space)
    joint = state._joint([2, 0], [np.arange(model.space.tokens)] * 2)
    np.testing.assert_allclose(dual[2] @ joint @ dual[0].T, state.pair_paulis()[2, 0], atol=1e-4)
    string = PauliSum.parse("X0 Y1 Z2").terms[0][1]
    assert state.expectation(string) == pytest.approx(state.pauli_values([0, 1, 2])[1, 2, 3], abs=1e-6)


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("rnn", {"width": 8}),
        ("rnn", {"width": 8, "reverse": True, "conditioning": "graph"}),
        ("transformer", {"width": 8, "layers": 1, "preset": "llm4qpe", "reverse": True}),
        ("transformer", {"width": 8, "layers": 1, "preset": "rydberggpt"}),
    ],
)
def test_an_autoregressive_models_samples_follow_its_likelihood(name, settings):
    model, row = untrained(name, ISING, **settings)
    records = torch.tensor(list(product(range(6), repeat=3)))[None]
    probabilities = (-model.negative_log_likelihood(Batch(records, row[None], None, None))[0]).exp().double().numpy()
    drawn = model.sample(row, 30_000, torch.Generator().manual_seed(0)).numpy()
    assert probabilities.sum() == pytest.approx(1, abs=1e-5)
    counts = np.bincount(drawn @ [36, 6, 1], minlength=216)
    assert chisquare(counts, probabilities / probabilities.sum() * 30_000).pvalue > 1e-3


def test_the_masked_bound_of_independent_sites_is_their_entropy_and_ignores_lost_ones():
    model, row = untrained("masked-diffusion", CHAIN, **SMALL)
    for parameter in model.parameters():
        parameter.zero_()
    records = torch.tensor([[[0, 1, 2, 3], [5, 255, 255, 1]]])
    bound = model.negative_log_likelihood_bound(Batch(records, row[None], Noise([0], row.device), None))
    np.testing.assert_allclose(bound[0], [4 * np.log(6), 2 * np.log(6)], rtol=1e-5)


def test_correlated_sites_are_drawn_in_different_steps():
    strength = np.zeros((12, 12))
    for i, j in [(0, 3), (1, 4), (2, 11), (5, 8), (6, 9)]:
        strength[i, j] = strength[j, i] = 1
    sets = independent_sets(strength, 3)
    assert sorted(site for sites in sets for site in sites) == list(range(12))
    assert not any(strength[np.ix_(sites, sites)].any() for sites in sets)


def test_the_tangent_kernel_is_that_of_a_wide_network():
    torch.manual_seed(0)
    inputs, width = np.random.default_rng(0).normal(size=(3, 4)), 200_000
    unit = torch.nn.functional.normalize(torch.tensor(np.column_stack([inputs / 2, np.ones(3)])), dim=1)
    first, second = torch.randn(5, width).double(), torch.randn(width).double()
    hidden, slopes = (unit @ first).relu(), (unit @ first > 0) * second
    wide = (hidden @ hidden.T + (slopes @ slopes.T) * (unit @ unit.T)) * 2 / width
    np.testing.assert_allclose(NtkRegressor.kernel(None, inputs, inputs, 1), wide / 2, atol=0.02)


@pytest.mark.parametrize("name", ["masked-diffusion", "quadim", "graph", "rbf", "ntk", "lasso"])
def test_a_model_predicts_unseen_states_better_than_their_mean(name, chains, tmp_path, refused):
    model = {"masked-diffusion": SMALL, "quadim": {"bloch": SMALL}, "graph": SMALL["encoder"]}.get(name, {})
    training = {"steps": 300, "learning_rate": 0.01, "batch": 256, "folds": 0} if model else {"folds": 0}
    run = qdist.train(chains, out=tmp_path / "run", model=name, settings={"model": model, "train": training})
    tested, exact = chains.conditions[24:], read_labels(chains)["correlation"]
    predicted, own, _ = Predictor(LoadedModel(RecordRun.open(run))).predict(tested, Properties(), [])
    assert rms(pairs(own["correlation"].value - exact[24:])) < 0.75 * rms(pairs(exact[:24].mean(0) - exact[24:]))
    named = qdist.predict(run, conditions=tested, observables=["X0 X1 + Y0 Y1 + Z0 Z1"])
    difference = named["observables"][:, 0] - 3 * predicted["correlation"][:, 0, 1]
    assert (np.abs(difference) < named["observables_error"][:, 0]).all()
    trained = run.load_model()
    if not isinstance(trained, Generates):
        np.save(tmp_path / "x.npy", tested)
        asked = [run.path, "--conditions", tmp_path / "x.npy", "--out", tmp_path / "s.npz"]
        assert "a regressor" in refused("sample", *asked, "--shots", 5)
        assert "a regressor" in refused("predict", *asked, "--subsystem", "0,1,2")
        return
    with torch.no_grad():
        shots = trained.sample(torch.tensor(tested[0]).float(), 8000, torch.Generator().manual_seed(0))
    sampled = ShadowEstimator(chains.space, Properties())(shots.numpy().astype(np.uint8))
    assert rms(pairs(sampled["correlation"].value - own["correlation"].value[0])) < 0.07


def test_the_default_model_follows_the_geometry():
    large = Recipe.of(LATTICE | {"rows": 4}).space
    assert [default_model(space, 9)[0] for space in (Recipe.of(CHAIN).space, large)] == ["born", "masked-diffusion"]


@pytest.mark.parametrize("name", ["masked-diffusion", "quadim"])
@pytest.mark.parametrize("described", [{"geometry": "3x3"}, {"geometry": "none"}, {"geometry": "ring", "one": 1}])
def test_diffusion_takes_one_state_on_any_graph_and_in_a_fixed_basis(name, described, tmp_path):
    rng, fixed = np.random.default_rng(0), "one" in described
    shots = (
        rng.random((400, 9)) < 0.9
        if fixed
        else np.where(rng.random((400, 9)) < 1 / 3, 4, rng.integers(4, size=(400, 9)))
    )
    dataset = qdist.import_data(shots, povm="Z" if fixed else None, out=tmp_path / "data", settings=described)
    model, training = SMALL if name != "quadim" else {"bloch": SMALL}, {"steps": 60, "learning_rate": 0.03}
    run = qdist.train(dataset, model=name, out=tmp_path / "run", settings={"model": model, "train": training})
    assert qdist.predict(run, observables="Z4")["observables"].item() == pytest.approx(0.8 if fixed else 1, abs=0.15)
    with torch.no_grad():
        drawn = run.load_model().sample(torch.zeros(0), 50, torch.Generator().manual_seed(0))
    assert dataset.space.check_records(drawn.numpy(), "samples").shape == (50, 9)
