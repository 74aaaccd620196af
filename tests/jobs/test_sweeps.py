import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import qdist
from qdist import Run
from qdist.jobs.sweep import _plan
from qdist.jobs.trial import _training_keys
from qdist.training.planning import resolve

INFRA = Path(__file__).parents[2] / "infra"
SHORT = {"train": {"steps": 3, "batch": 64}}


def test_a_shipped_sweep_runs_two_trials_at_once_up_to_its_cap(chains, tmp_path, capsys):
    arguments = {"out": tmp_path / "sweep", "workers": 2, "settings": SHORT | {"dataset": chains.path, "run_cap": 3}}
    report = qdist.sweep(INFRA / "sweeps" / "quadim.yaml", **arguments)
    assert capsys.readouterr().out == ""
    trials = [Run.open(tmp_path / "sweep" / "trials" / name) for name in report.models]
    losses = [run.kept["validation_loss"] for run in trials]
    assert len(losses) == len({run.config.train.learning_rate for run in trials}) == 3
    assert [row["validation_loss"] for row in report.models.values()] == sorted(losses)
    assert all(list(run.path.glob("wandb/offline-run-*/*.wandb")) for run in trials)
    assert qdist.sweep(INFRA / "sweeps" / "quadim.yaml", **arguments) == report


def test_a_grid_tries_each_point_once_and_a_failed_trial_does_not_end_it(chains, tmp_path):
    parameters = {"dataset": {"value": str(chains.path)}, "model_name": {"value": "lasso"}}
    parameters |= {"model": {"parameters": {"frequencies": {"values": [2, 0]}, "reach": {"min": 0, "max": 1}}}}
    (tmp_path / "grid.yaml").write_text(yaml.safe_dump({"method": "grid", "parameters": parameters}))
    report = qdist.sweep(tmp_path / "grid.yaml", out=tmp_path / "sweep", workers=1)
    notes = json.loads((report.folder / "report.json").read_text())["notes"]
    assert sorted(note for (note,) in notes.values()) == [f"model.frequencies=2 model.reach={n}" for n in (0, 1)]
    assert (report.folder / "report.html").read_text().count("failed: model.frequencies=0") == 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"metric": {"name": "correlation_rmse"}}, "validation_loss"),
        ({"run_cap": None}, "add run_cap"),
        (
            {"parameters": {"recipe": {"value": "quickstart"}, "train.learning_rat": {"min": 0.1, "max": 1}}},
            "did you mean",
        ),
        ({"parameters": {"recipe": {"values": ["quickstart", "xy-10"]}}}, "cannot be ranked"),
    ],
)
def test_a_sweep_that_cannot_work_is_refused_at_once(change, cause, refused, tmp_path):
    (tmp_path / "s.yaml").write_text(
        yaml.safe_dump(yaml.safe_load((INFRA / "sweeps" / "born.yaml").read_text()) | change)
    )
    assert cause in refused("sweep", tmp_path / "s.yaml", "--out", tmp_path / "sweep")


@pytest.mark.parametrize("name", ["quadim", "born", "swin"])
def test_both_ends_of_every_shipped_range_are_good_settings(name):
    from qdist.simulation.recipes import read_recipe, resolve_recipe

    for end, side in ((0, "min"), (-1, "max")):
        parameters = _plan(INFRA / "sweeps" / f"{name}.yaml", {}).parameters
        point = {key: p.values[end] if p.values else p.value or getattr(p, side) for key, p in parameters}
        space = resolve_recipe(read_recipe(point["recipe"])[0]).space
        assert resolve(space, 10**5, 100, point["model_name"], _training_keys(point))[0] == name


def test_two_agents_trials_share_a_dataset_and_nothing_else(chains, tmp_path):
    """The command as W&B's agent expands it; its controller needs the server."""
    sweep = yaml.safe_load((INFRA / "sweeps" / "born.yaml").read_text())
    words = [f"dataset={chains.path}", "model_name=born", "model.width=4", "train.steps=3", "model.depolarised=False"]
    macros = {"${env}": ["/usr/bin/env"], "${program}": [sweep["program"]], "${args_no_hyphens}": words}
    command = [part for word in sweep["command"] for part in macros.get(word, [word])]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    agents = [
        subprocess.Popen(command, cwd=tmp_path, env=os.environ | {"PATH": path, "WANDB_RUN_ID": name})
        for name in ("one", "two")
    ]
    assert [agent.wait(300) for agent in agents] == [0, 0]
    for name in ("one", "two"):
        assert list((tmp_path / "out/sweeps/born/trials" / name).glob(f"wandb/offline-run-*-{name}"))
