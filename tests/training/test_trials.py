"""The choice between a Born machine's states, and the axial one."""

import numpy as np
import pytest
import torch

import qdist
from qdist.models.records.born.conditional import BornSettings, ConditionalBorn
from qdist.mps.quimb_states import to_quimb
from qdist.shadows.survey import survey
from qdist.shards.labels import read_labels
from qdist.spins.recipe import Recipe
from qdist.training import trials
from qdist.training.planning import planned
from tests.systems import operator, outcome_probabilities

XXZ = {"family": "xxz", "sites": 6, "conditions": {"train": 44, "test": 4}, "shots": 300}
SHORT = {"train": {"steps": 200, "batch": 256}}


@pytest.fixture(scope="module")
def chains(pool):
    return qdist.generate(XXZ, settings={"noise.depolarising": 0.03})


@pytest.mark.parametrize("sites", [4, 5])
def test_an_axial_state_keeps_its_symmetries_is_no_singlet_and_has_borns_likelihood(sites):
    torch.manual_seed(0)
    space = Recipe.of(XXZ | {"sites": sites}).space
    model = ConditionalBorn(space, BornSettings(symmetry="axial", members=2, depolarised=True)).eval()
    model.head.anisotropy.bias.data.normal_()
    conditions, records = torch.rand(1, sites) + 0.5, torch.randint(6, (1, 20, sites))
    with torch.no_grad():
        found = model.member_log_probabilities(conditions, records)[0, 0]
        state = to_quimb(model.members(conditions[0])[:1]).to_dense()
    expected = outcome_probabilities(np.asarray(state), space.measurement.effects())[*records[0].T.numpy()]
    np.testing.assert_allclose(found, np.log(expected), atol=1e-4)
    totals = [sum(operator([(site, axis)], sites) for site in range(sites)) for axis in (1, 3)]
    changes = [
        abs(state @ one - one @ state).max() for one in (*totals, operator([(i, 1) for i in range(sites)], sites))
    ]
    assert changes[0] > 1e-3 and max(changes[1:]) < 1e-6


def test_only_the_shots_of_an_xxz_chain_look_axial(chains):
    others = [XXZ | {"family": "ising"}, XXZ | {"family": "xy-long-range"}, XXZ | {"povm": "Z"}]
    assert [survey(data, 0).is_axial for data in (chains, *map(qdist.generate, others))] == [True, False, False, False]


def test_trials_choose_the_axial_state_say_so_and_are_not_repeated(chains, tmp_path, monkeypatch):
    run = qdist.train(chains, out=tmp_path / "run", settings=SHORT)
    assert "chose axial symmetry, by the loss of held-out shots" in str(run) and len(run.config.trials) == 3
    found = run.predict(chains.conditions[-4:])["correlation"] - read_labels(chains, split="test")["correlation"]
    assert np.sqrt(np.square(found).mean()) < 0.04
    monkeypatch.delattr(trials, "_held_out_losses")
    assert qdist.train(chains, out=tmp_path / "run", settings=SHORT).weights_sha256 == run.weights_sha256


def test_trials_turn_down_a_first_candidate_that_cannot_hold_the_state():
    dataset = qdist.generate(XXZ | {"family": "ising"})
    configs = [planned(dataset, "born", SHORT | {"model": {"symmetry": name}})[0] for name in ("axial", "none")]
    assert trials.best_of(configs, dataset).model["symmetry"] == "none"
