"""Four ranks each read a quarter of the data, and end with the weights of one."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import qdist
from qdist.training import batches
from qdist.training.runs import RecordRun
from tests.conftest import RECIPE, TINY

SMALL_WINDOW = 4 * 2 * 4 * 64  # two shards
COMMON = {"folds": 0, "log_every": 1, "epsilon": 1e-4}


@pytest.fixture(scope="module")
def dataset(pool, tmp_path_factory):
    """12 shards, with 43 × 64 shots to train on."""
    recipe = RECIPE | {"conditions": {"train": 48, "test": 0}, "shots": 64}
    return qdist.generate(recipe, out=tmp_path_factory.mktemp("data") / "dataset", workers=1)


@pytest.fixture(scope="module")
def jobs(dataset, kerr, tmp_path_factory):
    def job(name, data=dataset.path, **settings):
        return {"dataset": str(data), "model": name, "settings": settings | {"train": COMMON | settings["train"]}}

    damaged = shutil.copytree(dataset.path, tmp_path_factory.mktemp("damaged") / "dataset")
    (damaged / "train-000006.tar").write_bytes(b"")
    return {
        "epoch": job("quadim", **TINY, train={"steps": 13, "batch": 224, "accumulate": 2}),
        # No rank may keep a shard, and an epoch is six windows.
        "windows": job("tests.own:Witness", train={"steps": 2 * 43, "batch": 64}) | {"limits": (SMALL_WINDOW, 0)},
        # Three examples leave one rank without any.
        "batch-norm": job("unet", kerr.path, **{"model.width": 1}, train={"steps": 3, "batch": 3}),
        "fitted": job("rbf", train={}),
        "damaged": job("rnn", damaged, train={}),
    }


@pytest.fixture(scope="module")
def folder(jobs, tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    (folder / "jobs.json").write_text(json.dumps(jobs))
    command = [sys.executable, "-m", "tests.training.four_ranks", folder]
    subprocess.run(command, cwd=Path(__file__).parents[2], check=True, timeout=600)
    return folder


@pytest.mark.parametrize("name", ["epoch", "batch-norm", "fitted"])
def test_four_ranks_end_with_the_weights_of_one(jobs, folder, tmp_path, name):
    runs = qdist.Run.open(folder / name), qdist.train(**jobs[name], out=tmp_path / "run")
    for key in ("loss", "validation_loss"):
        np.testing.assert_allclose(*([row[key] for row in run.metrics if key in row] for run in runs), rtol=2e-5)
    torch.testing.assert_close(*(load_file(run.path / "model.safetensors") for run in runs), atol=2e-5, rtol=1e-4)


def test_each_of_four_ranks_reads_a_quarter_of_the_shards_from_the_first_look_to_the_last(dataset, folder):
    whole = sum(path.stat().st_size for path in dataset.path.glob("*.tar"))
    assert [int((folder / f"epoch-bytes{rank}").read_text()) / whole for rank in range(4)] == [0.25] * 4


def test_ranks_that_keep_no_shard_still_read_equal_shares(folder):
    assert np.ptp(read := [int((folder / f"windows-bytes{rank}").read_text()) for rank in range(4)]) < 0.2 * max(read)


def test_four_ranks_see_each_training_shot_once_an_epoch_in_the_order_of_one(
    dataset, jobs, folder, tmp_path, monkeypatch
):
    def seen(folder, ranks):
        """(steps, shots, L), from groups of 16 that are dealt out in turn."""
        shares = [np.fromfile(folder / f"rank{rank}", np.uint8).reshape(86, -1, 16, 4) for rank in range(ranks)]
        return np.stack(shares, 2).reshape(86, -1, 4)

    monkeypatch.setenv("WITNESS", str(tmp_path))
    monkeypatch.setattr(batches, "WINDOW_BYTES", SMALL_WINDOW)
    run = qdist.train(**{key: value for key, value in jobs["windows"].items() if key != "limits"})
    np.testing.assert_array_equal(seen(folder, 4), seen(tmp_path, 1))
    held = RecordRun.open(run).seen.held_conditions.tolist()
    trained = [shots for block, shots in dataset.blocks() if dataset.conditions[block.condition].tolist() not in held]
    for epoch in seen(folder, 4).reshape(2, -1, 4):
        assert sorted(epoch.tolist()) == sorted(np.concatenate(trained).tolist())


def test_a_shard_that_one_rank_finds_damaged_stops_all(folder):
    (refusal,) = {(folder / f"damaged-refusal{rank}").read_text() for rank in range(4)}
    assert refusal.startswith("rank 2 on ") and "train-000006.tar is damaged" in refusal
    assert not (folder / "damaged").exists()
