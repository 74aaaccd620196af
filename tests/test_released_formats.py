"""What a released version wrote opens in every later one. These files are never made again."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import qdist
from qdist import Run
from qdist.inference.loaded import LoadedModel
from qdist.inference.prediction import Predictor
from qdist.models import MAP_MODELS, MODELS
from qdist.properties.asked import Properties
from qdist.training.runs import RecordRun

FOLDER = Path(__file__).parent / "released" / "v1"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())


def first_pair(results):
    return [results[name][0, 0, 1] for name in ("correlation", "correlation_error")]


def test_every_model_has_a_run_here():
    runs = (Run.open(path.parent) for path in FOLDER.parent.glob("*/*/run.json"))
    assert {run.config.model_name for run in runs} == {*MODELS, *MAP_MODELS}


def test_a_dataset_opens_whole(tmp_path):
    exported = np.load(qdist.export(qdist.verify(FOLDER / "chains"), out=tmp_path / "chains.npz"))
    assert exported["records"].sum() == EXPECTED["token_sum"]
    np.testing.assert_allclose(exported["energy"], EXPECTED["energy"])


@pytest.mark.parametrize("name", EXPECTED["records"])
def test_simulated_measured_and_drawn_shots_give_the_estimates_that_they_gave(name):
    assert first_pair(qdist.estimate(qdist.verify(FOLDER / name))) == pytest.approx(EXPECTED["records"][name])


def test_maps_open_whole():
    dataset = qdist.verify(FOLDER / "maps")
    sums = {split: np.abs(dataset.maps(split)[0].wigner).sum(dtype=float) for split in EXPECTED["maps"]}
    assert sums == pytest.approx(EXPECTED["maps"])


@pytest.mark.parametrize("name", EXPECTED["nll"])
def test_a_run_gives_the_likelihood_that_it_gave(name):
    scores = qdist.score(FOLDER / name, FOLDER / name.partition("-")[0])
    # A diffusion bound is an average over torch's random numbers, which another version may draw differently.
    tolerance = 6 * scores["nll"].std() / len(scores["nll"]) ** 0.5 if scores.is_bound else 1e-3
    assert scores["nll"].mean() == pytest.approx(EXPECTED["nll"][name], abs=tolerance)


@pytest.mark.parametrize("name", EXPECTED["correlation"])
def test_a_model_says_what_it_said_and_the_shots_move_it_within_their_bars(name):
    run, (value, error) = RecordRun.open(FOLDER / name), EXPECTED["correlation"][name]
    results, own, _ = Predictor(LoadedModel(run)).predict(run.seen.conditions[:1], Properties(), [])
    assert own["correlation"].value[0, 0, 1] == pytest.approx(value, abs=1e-4)
    assert first_pair(results)[0] == pytest.approx(value, abs=np.hypot(error, first_pair(results)[1]))


@pytest.mark.parametrize("name", EXPECTED["wigner"])
def test_a_run_cleans_maps_as_it_did(name):
    cleaned = qdist.mitigate(FOLDER / name, FOLDER / "maps")
    np.testing.assert_allclose(cleaned["wigner"][-1, 5, 4:8], EXPECTED["wigner"][name], atol=1e-4)


def test_version_2_keeps_jobs_units_and_loss():
    folder = FOLDER.with_name("v2")
    expected, dataset = json.loads((folder / "expected.json").read_text()), qdist.verify(folder / "lossy")
    assert first_pair(qdist.estimate(dataset)) == pytest.approx(expected["estimate"])
    assert str(dataset).splitlines()[1:] == expected["summary"]
    found = qdist.predict(folder / "lossy-born", conditions={"wait": ["25 us"]})
    assert first_pair(found)[0] == pytest.approx(expected["predict"][0], abs=first_pair(found)[1])
    with pytest.raises(qdist.QdistError, match="ms"):
        qdist.predict(folder / "lossy-born", conditions={"wait": ["25 ms"]})


def test_a_checkpoint_resumes(tmp_path):
    settings = {"model": {"width": 8, "conditioning": "global"}, "train": {"learning_rate": 0.02, "folds": 0}}
    before = Run.open(shutil.copytree(FOLDER / "ising-rnn", tmp_path / "run")).metrics
    run = qdist.train(FOLDER / "ising", model="rnn", out=tmp_path / "run", settings=settings | {"train.steps": 32})
    assert (run.metrics[: len(before)], run.metrics[-1]["step"]) == (before, 32)


def test_version_2_keeps_a_runs_fringes_and_shots():
    run = Run.open(FOLDER.with_name("v2") / "fringe-born")
    expected = json.loads((run.path.parent / "expected.json").read_text())["fringe"]
    assert run.state({"t": 0.2}).to_dense()[0, 0].real == pytest.approx(expected, abs=1e-4)
    assert [len(records) for records in RecordRun.open(run).shots.records] == [60] * 24
    found = run.predict({"t": [0.2]})
    assert abs(found["one_site"] - np.cos(0.4 * np.pi)) < 3 * found["one_site_error"] < 1


@pytest.mark.parametrize("model", ["tomography", "axial"])
def test_version_2_keeps_local_bases_and_the_models_of_them(model):
    folder = FOLDER.with_name("v2")
    expected, dataset = json.loads((folder / "expected.json").read_text()), qdist.verify(folder / "haar")
    assert first_pair(qdist.estimate(dataset)) == pytest.approx(expected["haar"])
    assert qdist.score(folder / f"haar-{model}", dataset)["nll"].mean() == pytest.approx(expected[model], abs=1e-3)


def test_version_2_keeps_a_run_on_a_lattice():
    folder = FOLDER.with_name("v2")
    expected = json.loads((folder / "expected.json").read_text())["lattice"]
    assert qdist.score(folder / "atoms-lattice", folder / "atoms")["nll"].mean() == pytest.approx(expected, abs=1e-3)


def test_version_2_keeps_a_learned_hamiltonian():
    folder = FOLDER.with_name("v2")
    expected, run = json.loads((folder / "expected.json").read_text())["dynamics"], Run.open(folder / "quench-dynamics")
    assert run.score(folder / "quench")["nll"].mean() == pytest.approx(expected["nll"], abs=1e-3)
    assert run.parameters().to_pandas().set_index("term").loc["X0 X1", "value"] == pytest.approx(expected["X0 X1"])
