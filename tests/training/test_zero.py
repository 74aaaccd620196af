"""Every way of spreading a step gives the same weights, and a run may go on in another."""

import os
import signal
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

import qdist
from qdist.training import loop
from tests.jobs.test_commands import wandb_records

CONFIGS = Path(__file__).parents[2] / "infra" / "deepspeed"
SETTINGS = {
    "steps": 12,
    "validate_every": 6,
    "log_every": 2,
    "batch": 128,
    "group": 16,
    "folds": 0,
    "optimizer": "adamw",
}


def train(dataset, out, ranks=None, **changes):
    model = {"width": 2, "layers": 2, "encoder": {"width": 4, "depth": 1, "channels": 4}}
    settings = {"model": model, "train": SETTINGS | {"epsilon": 1e-4} | changes}
    return qdist.train(dataset, out=out, model="masked-diffusion", ranks=ranks, settings=settings)


def assert_same_weights(*runs):
    torch.testing.assert_close(*(load_file(run.path / "model.safetensors") for run in runs), atol=2e-5, rtol=1e-4)


@pytest.fixture(scope="module")
def plain(chains, tmp_path_factory):
    return train(chains, tmp_path_factory.mktemp("plain") / "run")


def stopped_at(step, monkeypatch, *arguments, **changes):
    take = loop.Trainer._step

    def terminated(self, number, *batch):
        if number == step:
            os.kill(os.getpid(), signal.SIGTERM)
        return take(self, number, *batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Trainer, "_step", terminated)
        train(*arguments, **changes)


@pytest.mark.parametrize("stage", [1, 2, 3])
def test_a_run_passes_through_a_zero_stage_and_ends_as_a_plain_one(chains, plain, tmp_path, monkeypatch, stage):
    stopped_at(3, monkeypatch, chains, tmp_path / "run")
    stopped_at(7, monkeypatch, chains, tmp_path / "run", deepspeed=str(CONFIGS / f"zero{stage}.json"), accumulate=2)
    assert_same_weights(train(chains, tmp_path / "run", ranks=2 if stage > 1 else 1, zero=stage), plain)


def test_sigterm_saves_its_step_and_wandb_gets_every_row_once(chains, plain, tmp_path, monkeypatch):
    stopped_at(5, monkeypatch, chains, tmp_path / "run")
    assert loop.TrainingState.load(tmp_path / "run")[0].step == 5
    resumed = train(chains, tmp_path / "run")
    assert resumed.weights_sha256 == plain.weights_sha256
    rows = [record["history"]["item"] for record in wandb_records(resumed.path) if record["type"] == "history"]
    assert [(row["step"], row["loss"]) for row in rows] == [(row["step"], row["loss"]) for row in plain.metrics]


def test_mixed_precision_trains_at_a_zero_stage(chains, tmp_path):
    settings = {"model": {"width": 16, "layers": 1}, "train": SETTINGS | {"precision": "bfloat16", "zero": 2}}
    losses = [
        row["loss"] for row in qdist.train(chains, out=tmp_path / "run", model="transformer", settings=settings).metrics
    ]
    assert losses[-1] < losses[0]


def test_what_cannot_work_is_refused(chains, tmp_path):
    for changes, cause in [
        ({"zero": 1, "optimizer": "muon"}, "adamw"),
        ({"deepspeed": {"fp16": {}}}, "qdist sets fp16"),
    ]:
        with pytest.raises(qdist.QdistError, match=cause):
            train(chains, tmp_path / "run", **changes)
