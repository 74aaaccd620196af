import csv
import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from filelock import FileLock

import qdist
from qdist.cli import main
from qdist.inference.loaded import LoadedModel
from qdist.inference.prediction import Predictor
from qdist.properties.asked import Properties
from qdist.simulation.recipes import read_recipe, resolve_recipe, shipped_recipes
from qdist.training.runs import RecordRun
from tests.conftest import RECIPE, TINY, snapshot

UPPER = np.triu_indices(4, 1)


def wandb_records(folder):
    (log,) = folder.glob("wandb/offline-run-*/run-*.wandb")
    printed = subprocess.run(
        [sys.executable, "-m", "wandb", "leet", "inspect", "--json", log], check=True, capture_output=True
    )
    return [json.loads(line) for line in printed.stdout.splitlines()]


@pytest.fixture(scope="module")
def exact(chains, tmp_path_factory):
    return np.load(qdist.export(chains, out=tmp_path_factory.mktemp("exact") / "chains.npz"))


@pytest.fixture(scope="module")
def wrong(chains, tmp_path_factory):
    return qdist.train(
        chains,
        out=tmp_path_factory.mktemp("wrong") / "run",
        model="tests.own:Independent",
        settings={"train": {"steps": 5, "folds": 0}},
    )


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_shipped_recipe_resolves(name):
    conditions, tests = resolve_recipe(read_recipe(name)[0]).draw_conditions()
    assert 0 < tests < len(conditions) or conditions.shape == (1, 0)  # one state, whose shots are split


def test_simulated_shots_agree_with_their_labels(chains, exact):
    found = qdist.estimate(chains)
    pulls = (found["correlation"] - exact["correlation"])[:, *UPPER] / found["correlation_error"][:, *UPPER]
    assert abs(pulls.mean()) < 4 / pulls.size**0.5
    assert np.abs(pulls).max() < 4.5


def test_a_users_family_is_simulated_for_the_rows_given(pool, tmp_path):
    angles = np.array([2.0, 0.3, 1.1])
    dataset = qdist.generate(
        {"family": "tests.own:Tilted"}, conditions=angles, shots=5000, workers=1, out=tmp_path / "data"
    )
    found = qdist.estimate(dataset, observables=["X1", "Z0"])
    assert dataset.manifest.splits == {"train": (0, 1, 2), "test": ()}
    assert (
        np.abs(found["observables"] - np.stack([np.sin(angles), np.cos(angles)], 1)) < 4 * found["observables_error"]
    ).all()


def test_the_three_kinds_of_result_file_agree(chains, tmp_path):
    (tmp_path / "huang.txt").write_text("4\n2 X 0 X 1 0.5\n1 Z 3\n")
    for ending in ("npz", "json", "csv"):
        words = ["--observable", "-1 Z0 Z1", "--observables", tmp_path / "huang.txt", "--subsystem", "0,1"]
        assert main(["estimate", str(chains.path), *map(str, words), "--out", str(tmp_path / f"found.{ending}")]) == 0
    arrays, table = np.load(tmp_path / "found.npz"), list(csv.DictReader((tmp_path / "found.csv").open()))
    assert arrays["observable_names"].tolist() == ["- Z0 Z1", "X0 X1", "Z3"]
    assert json.loads((tmp_path / "found.json").read_text())["entropies_error"] == arrays["entropies_error"].tolist()
    assert [float(row["value"]) for row in table if row["of"] == "X0 X1"] == arrays["observables"][:, 1].tolist()
    assert table[0]["of"] == "'- Z0 Z1"  # not a formula


def test_samples_are_a_dataset_whose_errors_are_marked_as_sampling_only(quadim, chains, tmp_path):
    one, two = (
        qdist.sample(quadim, conditions=chains.conditions[24:26], shots=5000, workers=n, out=tmp_path / str(n))
        for n in (1, 2)
    )
    assert snapshot(one.path) == snapshot(two.path)
    assert qdist.verify(one).shots().tolist() == [5000, 5000]
    estimated = qdist.estimate(one, out=tmp_path / "found.npz")
    assert np.load(tmp_path / "found.npz")["error_kind"] == "sampling-only"
    predictor = Predictor(LoadedModel(RecordRun.open(quadim)), workers=2)
    streamed = predictor.predict(chains.conditions[24:26], Properties(), [5000]).uncorrected
    np.testing.assert_array_equal(streamed["correlation"].value, estimated["correlation"])


def test_many_samples_of_a_wrong_model_do_not_print_a_small_error(wrong, chains, exact):
    found = qdist.predict(wrong, conditions=chains.conditions[24:], shots=200_000, workers=2)
    difference = (found["correlation"] - exact["correlation"][24:])[:, *UPPER]
    assert found["correlation_sampling_error"].max() < 0.005
    assert found["correlation_error"][:, *UPPER].min() > 0.01
    assert (np.abs(difference) < 2 * found["correlation_error"][:, *UPPER]).mean() > 0.85


def test_a_condition_outside_the_training_range_is_named_and_gets_wider_bars(quadim):
    found = qdist.predict(quadim, conditions=[[1, 0.5, 1], [1, -1, 1]], shots=1000, observables="Z0 Z1")
    assert found["outside_training_range"].tolist() == [False, True]
    assert found["observables_error"][1, 0] > 2 * found["observables_error"][0, 0]
    assert "conditions 1" in str(found)


def test_predict_refuses_what_the_training_bases_never_measured(imported, tmp_path):
    rng = np.random.default_rng(0)
    dataset = imported(records=2 * rng.integers(3, size=(300, 1)) + rng.integers(2, size=(300, 2)))  # XX, YY and ZZ
    run = qdist.train(dataset, out=tmp_path / "run", model="tests.own:Independent", settings={"train.steps": 2})
    with pytest.raises(qdist.QdistError, match="no shot among the training data measures the observable 'X0 Y1'"):
        qdist.predict(run, observables="X0 Y1")
    found = qdist.predict(run)
    assert np.isfinite(found["correlation"][0, 0, 1])
    assert np.isnan(found["renyi2"][0, 0, 1])


def test_evaluate_sets_runs_side_by_side_in_the_report_and_in_wandb(quadim, wrong, chains, tmp_path):
    dataset = shutil.copytree(chains.path, tmp_path / "<b>$x")
    report = qdist.evaluate([quadim, wrong], dataset, out=tmp_path / "report", workers=2, settings={"samples": 3000})
    models = json.loads((tmp_path / "report" / "report.json").read_text())["models"]
    assert models["quadim"]["correlation_rmse"] < 0.75 * report.baselines["training mean"]["correlation_rmse"]
    assert models["tests.own:Independent"]["correlation_rmse_edges_uncorrected"] > 0.5
    assert [verdict.consistent for verdict in report.verdicts.values()][1] is False
    assert 4 * np.log(3) < models["quadim"]["nll_bound"] < 4 * np.log(6)
    page = (tmp_path / "report" / "report.html").read_text()
    assert "&lt;b&gt;$x" in page
    assert "<b>" not in page
    assert [source[:5] for source in re.findall(r'(?:src|href)="([^"]*)', page)] == [
        "data:"
    ] * 8  # each model along each coupling, too
    logged = json.dumps(wandb_records(tmp_path / "report"))
    assert all(word in logged for word in ("table-file", "image-file", "quadim/correlation_rmse"))


def test_wandb_has_the_config_and_every_logged_step(quadim):
    records = wandb_records(quadim.path)
    assert next(r["run"] for r in records if r["type"] == "run")["config"]["update"]["model"]["width"] == 32
    history = json.dumps([record for record in records if record["type"] == "history"])
    assert history.count('"shots_per_second"') == history.count('"loss"') == len(quadim.metrics) == 30
    assert history.count('"validation_loss"') == 3


def test_evaluate_refuses_a_run_that_was_trained_on_the_test_conditions(quadim, chains, tmp_path, refused):
    everything = qdist.import_data(
        qdist.export(chains, out=tmp_path / "all.npz"), out=tmp_path / "all", test_fraction=0.5
    )
    assert "was trained on test condition 14" in refused(
        "evaluate", quadim.path, everything.path, "--out", tmp_path / "report"
    )


def test_run_leaves_its_four_parts_and_repeats_without_touching_them(pool, tmp_path):
    arguments = {
        "model": "quadim",
        "workers": 2,
        "settings": {**TINY, "train.steps": 3, "evaluate.samples": 100, "conditions.train": 3},
    }
    first = qdist.run(RECIPE, out=tmp_path / "job", **arguments)
    before = snapshot(tmp_path)
    assert {"job/dataset/manifest.json", "job/run/model.safetensors", "job/report.json", "job/report.html"} <= set(
        before
    )
    assert qdist.run(RECIPE, out=tmp_path / "job", **arguments).models == first.models
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("genrate", "did you mean 'generate'"),
        ("generate heisenberg-11 --out new", "did you mean 'heisenberg-10'"),
        ("generate quickstart shot=5 --out new", "did you mean 'shots'"),
        ("generate quickstart --shot 5 --out new", "did you mean --shots"),
        ("generate quickstart sites=1 --out new", "sites=1"),
        ("generate quickstart --shots 0 --out new", "shots=0"),
        ("generate quickstart --shots 100000000 --out new", "past the limit"),
        ("generate quickstart --workers 0 --out new/deep", "--workers 0"),
        ("generate quickstart sites=30 solver=exact --out new", "up to 20 sites"),
        ("generate quickstart --conditions wide.npy --out new", "wide.npy has 9 columns; give 7"),
        ("generate quickstart sites=4 --conditions nan.npy --out new", "nan in row 1, column 2 (J_2_3)"),
        ("generate broken.yaml --out new", "broken.yaml, line 2"),
        ("generate quickstart --out mine", "occupied"),
        ("generate quickstart --out mine/notes.txt", "occupied"),
        ("generate quickstart --out s3://bucket/new", "URL"),
        ("generate quickstart --out data", "shots is 400 there and 500 here"),
        ("run quickstart train.step=5 --out new", "did you mean 'train.steps'"),
        ("run quickstart steps=5 --out new", "did you mean 'train.steps'"),
        ("run quickstart model.widht=5 --out new", "did you mean 'model.width'"),
        ("run quickstart --model quadin --out new", "did you mean 'quadim'"),
        ("run quickstart --out mine", "occupied"),
        ("train data --model quadim model.width=10 --out new", "multiple of"),
        ("train data --model os:system --out new", "is not a model"),
        ("train data --ranks 0 --out new", "--ranks 0"),
        ("train data --out data", "command is 'generate' there"),
        ("train mine --out new", "not a dataset"),
        ("sample run --conditions nan.npy --shots 5 --out new", "nan in row 1"),
        ("sample run --shots 5 --out new", "needs --conditions"),
        ("predict run --conditions wide.npy --out new.npz", "9 columns; give 3"),
        ("predict run --conditions good.npy sampler.step=3 --out new.npz", "did you mean 'sampler.steps'"),
        ("predict data --out new.npz", "not a finished run"),
        ("estimate data --observable Z4 --out new.npz", "numbered 0 to 3"),
        ("estimate data --subsystem 0,0 --out new.npz", "different site numbers"),
        ("estimate data --out new.txt", ".npz, .json, .csv"),
        ("estimate data --out mine/found.npz", "--overwrite"),
        ("export data --out mine/found.npz", "--overwrite"),
        ("import mine/notes.txt --out new", "give --format"),
    ],
)
def test_bad_input_gets_one_line_with_the_remedy_and_changes_nothing(
    chains, quadim, tmp_path, monkeypatch, refused, words, message
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(chains.path, "data")
    (tmp_path / "run").symlink_to(quadim.path)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "notes.txt").write_text("a thesis")
    (tmp_path / "mine" / "found.npz").write_text("a result")
    (tmp_path / "broken.yaml").write_text("family: ising\n sites: [4\n")
    np.save("wide.npy", np.ones((2, 9)))
    np.save("good.npy", np.ones((2, 3)))
    np.save("nan.npy", [[1, 1, 1], [1, 1, np.nan]])
    assert message in refused(*words.split())


def test_two_jobs_cannot_write_to_one_folder(chains, tmp_path):
    copy = shutil.copytree(chains.path, tmp_path / "copy")
    with FileLock(copy / ".lock"), pytest.raises(qdist.QdistError, match="another job is writing"):
        qdist.generate(RECIPE, out=copy)


def test_the_report_tells_a_right_model_from_a_wrong_one_without_labels(chains, wrong, tmp_path):
    records = np.array([shots for _, shots in chains.blocks()])
    settings = {"place": "edges", "symmetries": chains.space.symmetries}
    bare = qdist.import_data(
        records, conditions=chains.conditions, test_fraction=4 / 28, out=tmp_path / "data", settings=settings
    )
    right = qdist.train(
        bare,
        model="graph",
        out=tmp_path / "run",
        settings={"model.depth": 1, "train": {"steps": 150, "batch": 1024, "group": 128, "learning_rate": 0.02}},
    )
    report = qdist.evaluate([right, wrong], bare, out=tmp_path / "report", settings={"samples": 1000})
    good, bad = report.models.values()
    assert len(RecordRun.open(right).checks) == 3
    assert good["held_out_chi_square"] < good["held_out_chi_square_limit"]
    assert good["held_out_model_error"] < good["held_out_shot_noise"] < bad["held_out_model_error"]
    assert "graph is consistent with the held-out shots" in (report.folder / "report.html").read_text()
