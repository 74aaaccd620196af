"""The shots have the last word, whatever the model says."""

import csv
import json

import numpy as np
import pytest

import qdist
from benchmarks.hostile.dense import Case, chain, graph_state, measure, product, sweep, turned
from benchmarks.hostile.scoring import case_of, outcome, trained
from qdist.shadows.kept import KeptShots
from qdist.training.runs import RecordRun
from qdist.uncertainty import blocks

BLIND = {"model": "tests.own:Blind", "settings": {"train.steps": 1}}
SAMPLED = {"model": "tests.own:Independent", "settings": {"train.steps": 1}}


def blind_run(states, shots, conditions=None, options=BLIND, **importing):
    rng = np.random.default_rng(0)
    records = np.array([measure(state, shots, 1, rng) for state in states])
    data = qdist.import_data(records, conditions=conditions, **importing)
    return data, qdist.train(data, **options)


def cat(angle, sites=2):
    return np.cos(angle) * np.eye(2**sites)[:1] + np.sin(angle) * np.eye(2**sites)[-1:]


@pytest.fixture(scope="module")
def gapped():
    angles = np.concatenate([np.linspace(0, 0.5, 8), np.linspace(2.6, 3.1, 8)])
    return blind_run(map(cat, angles), 2000, {"angle": angles})


@pytest.mark.parametrize("options", [BLIND, SAMPLED], ids=["read out", "sampled"])
def test_a_model_that_misses_far_pairs_gives_way_to_the_shots(options, tmp_path):
    case, rng = case_of("far-pairs", 1)
    found = outcome(case, run := trained(case, rng, tmp_path, **options)).figures()
    assert found["checked"] == 1 and found["worst, in bars"] < 5
    assert found["of those not 0"] > 0.9 and found["RMS error"] < (9 / case.shots) ** 0.5
    predicted, measured = qdist.predict(run), qdist.estimate(tmp_path / "dataset")
    assert predicted["correlation_error"].max() < 0.03
    for name in predicted.estimates:
        assert (predicted[f"{name}_error"] <= 1.2 * measured[f"{name}_error"]).all()


def test_a_stabiliser_is_corrected_if_shots_resolve_it_and_marked_if_none_can():
    _, run = blind_run([graph_state(9, chain(9))], 4000)
    whole = "Y0 " + " ".join(f"X{site}" for site in range(1, 8)) + " Y8"
    found = run.predict(observables=["Z3 X4 Z5", f"3 + 2 {whole}"])
    assert found["observables_checked"].tolist() == [[True, False]]
    assert 1 - found["observables"][0, 0] < 3 * found["observables_error"][0, 0] < 0.05
    assert found["observables_error"][0, 1] == 2 > 0.01 > found["observables_spread"][0, 1]
    assert "unchecked" in str(found) and "conservative" not in str(found)


def test_a_value_does_not_depend_on_what_else_is_asked_for(gapped):
    alone = gapped[1].predict({"angle": [0.2, 0.5]}, observables="X0 X1")
    beside = gapped[1].predict({"angle": [1, 0.2, 0.5]}, observables=["Z0", "X0 X1"], subsystems="0")
    for name in ("observables", "observables_error"):
        np.testing.assert_allclose(beside[name][1:, 1:], alone[name], rtol=1e-9)


def test_blocks_of_values_and_of_conditions_give_what_one_block_does(gapped, monkeypatch):
    asked = {"conditions": {"angle": [0.3, 0.5, 0.1, 0, 2.7]}, "observables": ["Z0", "X0 X1", "Y1"], "densities": "0"}
    whole = gapped[1].predict(**asked)
    monkeypatch.setattr(blocks, "_FEWEST_COLUMNS", 4)
    monkeypatch.setattr(blocks, "_VALUES_AT_ONCE", 8)
    for name, array in gapped[1].predict(**asked).items():
        np.testing.assert_allclose(array, whole[name], atol=1e-9)


def test_bars_grow_into_a_gap_until_no_shot_speaks(gapped):
    angles = np.array([0.25, 0.6, 0.75, 1.05])
    found = gapped[1].predict({"angle": angles}, observables="Z0")
    errors = found["observables_error"][:, 0]
    assert errors[0] < 0.02 and (np.diff(errors) > 0).all() and errors[-1] == 1
    assert (np.abs(found["observables"][:, 0] - np.cos(2 * angles)) < 3 * errors).all()
    assert found["observables_checked"][[0, -1], 0].tolist() == [True, False]
    assert found["outside_training_range"][[0, -1]].tolist() == [False, True]


def test_every_format_says_what_was_checked(gapped, tmp_path):
    asked = {"conditions": {"angle": [0.2, 1.5]}, "observables": "Z0", "densities": "0"}
    for ending in ("npz", "json", "csv"):
        found = qdist.predict(gapped[1], out=tmp_path / f"found.{ending}", **asked)
    for stored in (np.load(tmp_path / "found.npz"), json.loads((tmp_path / "found.json").read_text())):
        assert np.array_equal(stored["observables_checked"], [[True], [False]])
        np.testing.assert_allclose(stored["observables_spread"], found["observables_spread"])
        assert np.shape(stored["density_0_checked"]) == (2, 2, 2)
    rows = [row for row in csv.DictReader((tmp_path / "found.csv").open()) if row["property"] == "observables"]
    assert [row["checked"] for row in rows] == ["True", "False"]
    assert [float(row["spread"]) for row in rows] == pytest.approx(found["observables_spread"].ravel())
    np.testing.assert_allclose(np.trace(found["density_0"], 0, 1, 2), 1)
    np.testing.assert_allclose(found["density_0"], found["density_0"].conj().mT, atol=1e-12)
    pairs = gapped[1].predict(asked["conditions"])
    assert pairs["renyi2_checked"].all((1, 2)).tolist() == [True, False]
    assert pairs["renyi2_error"][1] == pytest.approx(np.log(2) * np.array([[0.5, 1], [1, 0.5]]))


def test_a_plotted_band_stays_in_the_range_and_sets_the_unchecked_apart(gapped):
    axis = qdist.predict(gapped[1], sweep="angle=0:3:40", observables="Z0").plot().axes[0]
    heights = np.concatenate([path.vertices[:, 1] for band in axis.collections for path in band.get_paths()])
    assert (heights.min(), heights.max()) == (-1, 1)
    assert "not checked by shots" in axis.get_legend_handles_labels()[1]


@pytest.mark.parametrize("options", [BLIND, SAMPLED], ids=["read out", "sampled"])
@pytest.mark.parametrize("offset", [0, 5e9])
def test_the_shots_alone_follow_a_fringe_that_the_model_flattens(options, offset, tmp_path):
    rng = np.random.default_rng(1)
    times = {key: offset + values for key, values in sweep(rng, 0, 6, 49, 60).items()}
    case = Case(lambda row: cat(np.pi * (row[0] - offset)), 1500, **times, names=("t",))
    found = outcome(case, trained(case, rng, tmp_path, **options), ["strings"]).figures()
    assert found["checked"] == 1 and found["RMS error"] < 0.025 and found["worst, in bars"] < 4
    assert found["of those not 0"] > 0.88
    assert found["median bar / RMS error"] < (1.5 if options is BLIND else 2.5)  # samples hide which strings are just 0


def test_a_step_between_two_conditions_widens_the_bars_beside_it_alone():
    fields = np.linspace(0, 2, 21)
    _, run = blind_run([cat(0.2 + (field > 1.02)) for field in fields], 2000, {"h": fields})
    asked = np.array([0.35, 1.01, 1.03, 1.08, 1.65])
    found = run.predict({"h": asked}, observables="Z0")
    errors = found["observables_error"][:, 0]
    assert (np.abs(found["observables"][:, 0] - np.cos(0.4 + 2 * (asked > 1.02))) < 4 * errors).all()
    assert errors[[0, -1]].max() < errors[1:-1].min() / 2


def test_an_error_that_all_states_share_is_corrected_at_a_new_one():
    rng = np.random.default_rng(2)
    fields = rng.uniform(size=(61, 6))
    states = [np.kron(cat(np.pi / 4), product(turned(row.sum()))) for row in fields[:-1]]
    found = blind_run(states, 400, fields[:-1])[1].predict(fields[-1:], observables=["X0 X1", "Z2"])
    errors = np.abs(found["observables"][0] - [1, np.cos(fields[-1].sum())])
    assert found["observables_checked"].all() and (errors < 3 * found["observables_error"][0]).all()
    assert found["observables_error"][0, 0] < 0.03 < 0.1 < found["observables_error"][0, 1]


@pytest.mark.parametrize("options", [BLIND, SAMPLED], ids=["read out", "sampled"])
def test_a_sweep_with_a_condition_for_each_shot_uses_them_all(options):
    angles = np.random.default_rng(0).uniform(0, 3, 2000)
    found = blind_run(map(cat, angles), 1, {"angle": angles}, options)[1].predict({"angle": [1]}, observables="Z0")
    assert abs(found["observables"] - np.cos(2)) < 3 * found["observables_error"] < 0.45


def test_with_three_states_only_those_are_checked():
    _, run = blind_run(map(cat, [0, 0.3, 0.6]), 500, {"angle": [0, 0.3, 0.6]})
    assert run.predict({"angle": [0.3, 0.31]}, observables="Z0")["observables_checked"].tolist() == [[True], [False]]


def test_the_bar_of_a_drifting_machine_is_that_of_its_jobs(tmp_path):
    case = Case(
        lambda row: product(turned(row[0]), [1, 0])[None], 20_000, np.ones((1, 1)), None, ("a",), 1, {}, 10, 0.3
    )
    run = trained(case, np.random.default_rng(3), tmp_path, **BLIND)
    found, measured = run.predict({"a": [1]}, observables="Z0"), qdist.estimate(tmp_path / "dataset", observables="Z0")
    assert measured["observables_error"] > 3 * (3 / 20_000) ** 0.5
    assert found["observables_error"] == pytest.approx(measured["observables_error"], rel=0.1)


def test_a_run_keeps_its_training_shots_and_no_test_shot_and_regains_them(tmp_path):
    data, _ = blind_run([cat(0.3, 4)], 2000, test_fraction=0.3)
    run = qdist.train(data, out=tmp_path / "run", **BLIND)
    before, training = run.predict(), np.concatenate([records for _, records in data.blocks("train")])
    np.testing.assert_array_equal(RecordRun.open(run).shots.records, [training])
    (run.path / "shots.npz").unlink()
    assert "repeat its train command" in str(fewer := run.predict())
    assert fewer["correlation_error"][0, 0, 1] > 1.5 * before["correlation_error"][0, 0, 1]
    assert qdist.train(data, out=run.path, **BLIND).predict()["correlation_error"] == pytest.approx(
        before["correlation_error"]
    )


def test_past_the_limit_the_states_with_most_shots_give_a_fair_share(imported):
    records = np.sort(np.random.default_rng(0).integers(6, size=(3, 6000, 1)), 1)
    data = imported(records=records, shots=[100, 6000, 6000], conditions=[[0], [1], [1]])
    kept = KeptShots.of(data, "train", most_tokens=3100)
    assert [len(own) for own in kept.records] == pytest.approx([100, 3000], abs=4)
    assert np.abs(kept.jobs[1] - 1500).min() <= 2  # the second row is a job of its own
    assert np.bincount(kept.records[1].ravel()) == pytest.approx(500, abs=4 * 500**0.5)


def test_no_refusal_suggests_a_setting_that_predict_lacks(imported, refused, tmp_path):
    rng = np.random.default_rng(0)
    run = qdist.train(imported(records=2 * rng.integers(3, size=(300, 1)) + rng.integers(2, size=(300, 2))), **BLIND)
    line = refused("predict", run.path, "--subsystem", "0,1", "--out", tmp_path / "found.npz")
    assert "train on shots in those bases" in line and "estimator" not in line
