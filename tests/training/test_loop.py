import os
import shutil
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import qdist
from qdist.training import loop
from qdist.training.optimizer import MuonAdamW
from qdist.training.settings import Training
from tests.conftest import TINY, snapshot

SHORT = {"train": {"steps": 12, "validate_every": 4, "log_every": 1, "batch": 112, "folds": 0}}


def train(dataset, out, **changes):
    settings = {**TINY, "train": SHORT["train"] | changes}
    return qdist.train(dataset, out=out, model="quadim", settings=settings)


@pytest.fixture(scope="module")
def unbroken(chains, tmp_path_factory):
    return train(chains, tmp_path_factory.mktemp("unbroken") / "run")


def test_an_interrupted_run_ends_as_an_unbroken_one(chains, unbroken, tmp_path, monkeypatch):
    step = loop.Trainer._step

    def interrupted(self, number, *batch):
        if number == 7:
            raise KeyboardInterrupt
        return step(self, number, *batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Trainer, "_step", interrupted)
        train(chains, tmp_path / "run")
    resumed = train(chains, tmp_path / "run")
    assert [row["loss"] for row in resumed.metrics] == [row["loss"] for row in unbroken.metrics]
    assert resumed.weights_sha256 == unbroken.weights_sha256


def test_a_finished_run_is_left_alone_and_its_budget_may_grow(chains, unbroken, tmp_path):
    copy = shutil.copytree(unbroken.path, tmp_path / "run", ignore=shutil.ignore_patterns("wandb"))
    before = snapshot(copy)
    train(chains, copy)
    assert snapshot(copy) == before
    assert [row["step"] for row in train(chains, copy, steps=14).metrics] == list(range(1, 15))
    with pytest.raises(qdist.QdistError, match="already at step 14"):
        train(chains, copy, steps=10)
    with pytest.raises(qdist.QdistError, match=r"train\.seed is 0 there and 1 here"):
        train(chains, copy, seed=1)


def test_training_reads_neither_labels_nor_test_shots(chains, unbroken, tmp_path):
    copy = shutil.copytree(chains.path, tmp_path / "data", ignore=shutil.ignore_patterns("labels", "test-*"))
    assert train(copy, tmp_path / "run").weights_sha256 == unbroken.weights_sha256


def test_weights_that_overfit_are_not_kept_and_a_lucky_early_checkpoint_is_not_either(imported, quadim, tmp_path):
    dataset = imported(records=np.random.default_rng(0).integers(6, size=(300, 6)))
    overfitted = qdist.train(
        dataset, out=tmp_path / "run", model="transformer", settings={"model.width": 32, "model.layers": 1}
    )
    assert [row["kept"] for row in overfitted.metrics if "kept" in row][::9] == [True, False]
    assert quadim.metrics[-1]["kept"]


def test_adamw_alone_trains_too_and_leaves_the_process_as_it_was(chains, tmp_path):
    """DeepSpeed drops an optimizer's empty groups, as Muon's is here."""
    excepthook, variables = sys.excepthook, dict(os.environ)
    weights = load_file(train(chains, tmp_path / "run", optimizer="adamw").path / "model.safetensors")
    assert weights["denoiser.output.weight"].abs().max() > 0
    assert sys.excepthook is excepthook
    assert not {"RANK", "WORLD_SIZE", "WANDB_SILENT"} & (set(os.environ) - set(variables))


def test_a_loss_that_is_not_finite_stops_the_run(chains, tmp_path):
    with pytest.raises(qdist.QdistError, match="not finite"):
        train(chains, tmp_path / "run", learning_rate=1e30)
    assert not (tmp_path / "run" / "run.json").exists()


def test_the_optimizer_agrees_with_torchs_muon_and_adamw():
    torch.manual_seed(0)
    ours = [torch.nn.Parameter(torch.randn(shape)) for shape in [(12, 5), (4, 3)]]
    theirs, start = [torch.nn.Parameter(p.detach().clone()) for p in ours], [p.detach().clone() for p in ours]
    optimizers = [
        MuonAdamW(ours, ours[:1], Training(learning_rate=0.1, weight_decay=0.05)),
        torch.optim.Muon(theirs[:1], lr=0.1, weight_decay=0.05, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW(theirs[1:], lr=0.1, weight_decay=0.05, betas=(0.9, 0.99)),
    ]
    for _ in range(3):
        for mine, other in zip(ours, theirs, strict=True):
            mine.grad = torch.randn_like(mine)
            other.grad = mine.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    assert (ours[0] - theirs[0]).norm() < 0.03 * (ours[0] - start[0]).norm()  # torch's rounds to bfloat16
    torch.testing.assert_close(ours[1], theirs[1])
