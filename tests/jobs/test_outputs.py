"""No command loses its input or its finished work, and a failure blocks nothing."""

import shutil
from pathlib import Path

import numpy as np
import pytest

import qdist
from qdist.cli import main
from tests.conftest import RECIPE, snapshot

RELEASED = Path(__file__).parents[1] / "released" / "v1"
OWN = {"model": "tests.own:Independent"}


@pytest.mark.parametrize(
    "words",
    [
        "estimate ising --out ising/manifest.json",
        "estimate ising --out link/job.json",
        "estimate ising --out ising/labels/train-000000.npz",
        "estimate ising --observables z.csv --out z.csv",
        "estimate ising --fidelity v.npz@0 --out v.npz",
        "export ising --format counts --out ising/train-000000.tar",
        "predict ising-rbf --conditions x.npz --out ./x.npz",
        "predict ising-rbf --conditions x.npz --out ising-rbf/seen.npz",
        "score ising-rnn shots.npz --out shots.npz",
        "mitigate maps.npz --model extrapolate --out maps.npz",
    ],
)
def test_no_command_overwrites_its_own_input(tmp_path, monkeypatch, refused, words):
    monkeypatch.chdir(tmp_path)
    for name in ("ising", "ising-rbf", "ising-rnn"):
        shutil.copytree(RELEASED / name, name)
    Path("link").symlink_to("ising")
    Path("z.csv").write_text("Z0")
    np.savez("v.npz", [1, 0])
    np.savez("x.npz", conditions=[[1.0]])
    qdist.export("ising", out="shots.npz")
    qdist.export(RELEASED / "maps", out="maps.npz", settings={"split": "test"})
    assert "choose another name" in refused(*words.split(), "--overwrite")


def test_a_result_may_lie_in_a_dataset_and_be_written_to_a_path_given_as_text(tmp_path):
    dataset = shutil.copytree(RELEASED / "ising", tmp_path / "ising")
    for _ in range(2):
        results = qdist.estimate(dataset, observables="Z0", out=dataset / "found.json", overwrite=True)
    results.write(str(tmp_path / "found.npz"))
    np.testing.assert_array_equal(np.load(tmp_path / "found.npz")["observables"], results["observables"])


def test_a_report_outlives_a_wandb_error_and_is_logged_when_the_command_is_repeated(tmp_path, monkeypatch, capsys):
    words = ["evaluate", str(RELEASED / "ising-rbf"), str(RELEASED / "ising"), "--out", str(tmp_path / "report")]
    with monkeypatch.context() as broken:
        broken.setenv("WANDB_MODE", "offlin")
        assert main(words) == 0
    assert "W&B" in capsys.readouterr().err
    assert (tmp_path / "report" / "report.html").exists()
    assert not list(tmp_path.glob("report/wandb/offline-run-*"))
    assert main(words) == 0
    assert list(tmp_path.glob("report/wandb/offline-run-*"))


def test_training_that_diverged_gives_way_to_the_corrected_command_and_nothing_is_lost(chains, tmp_path):
    settings = {"steps": 40, "validate_every": 1, "folds": 0, "optimizer": "adamw", "weight_decay": 1}
    with pytest.raises(qdist.QdistError, match="not finite"):
        qdist.train(chains, out=tmp_path / "run", settings={"train": settings | {"learning_rate": 1e9}}, **OWN)
    left = (tmp_path / "run" / "checkpoint.safetensors").read_bytes()
    run = qdist.train(chains, out=tmp_path / "run", settings={"train": settings | {"steps": 2}}, **OWN)
    assert [row["step"] for row in run.metrics] == [1, 2]
    assert (tmp_path / "run" / "failed-1" / "checkpoint.safetensors").read_bytes() == left
    with pytest.raises(qdist.QdistError, match="holds another job"):
        qdist.train(chains, out=tmp_path / "run", settings={"train": settings | {"seed": 1}}, **OWN)


def test_an_interrupted_training_with_a_checkpoint_does_not_give_way(chains, tmp_path):
    run = qdist.train(chains, out=tmp_path / "run", settings={"train": {"steps": 2, "folds": 0}}, **OWN)
    (run.path / "run.json").unlink()
    with pytest.raises(qdist.QdistError, match="holds another job"):
        qdist.train(chains, out=run.path, settings={"train": {"steps": 2, "folds": 0, "seed": 1}}, **OWN)


def test_a_corrected_run_keeps_the_dataset_of_the_failed_one(pool, tmp_path):
    settings = {"train": {"steps": 9, "folds": 0, "optimizer": "adamw"}, "evaluate.samples": 100, "conditions.train": 4}
    with pytest.raises(qdist.QdistError, match="not finite"):
        qdist.run(RECIPE, out=tmp_path / "job", workers=1, settings=settings | {"train.learning_rate": 1e30}, **OWN)
    before = snapshot(tmp_path / "job" / "dataset")
    assert qdist.run(RECIPE, out=tmp_path / "job", workers=1, settings=settings, **OWN).models
    assert snapshot(tmp_path / "job" / "dataset") == before
