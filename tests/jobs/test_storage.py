"""Datasets and runs in a bucket of an S3 server on this machine, and two jobs on one folder."""

import os
from urllib.parse import urlsplit

import numpy as np
import pytest
from moto.server import ThreadedMotoServer

import qdist
from qdist import storage
from tests.conftest import RECIPE


@pytest.fixture(scope="module")
def bucket():
    import s3fs

    server = ThreadedMotoServer("127.0.0.1", urlsplit(os.environ["AWS_ENDPOINT_URL"]).port, verbose=False)
    server.start()
    s3fs.S3FileSystem().mkdir("lab")
    yield "s3://lab"
    server.stop()


def test_the_whole_road_runs_in_a_bucket(bucket, chains, tmp_path):
    dataset = qdist.generate(RECIPE, out=f"{bucket}/chains", workers=2)
    assert qdist.verify(f"{bucket}/chains").manifest == chains.manifest
    (dataset.path / "train-000001.tar").write_bytes(b"damaged")
    assert qdist.verify(qdist.generate(RECIPE, out=f"{bucket}/chains", workers=1)).sha256 == chains.sha256
    settings = {"model.width": 8, "train": {"steps": 4, "folds": 0}}
    qdist.train(dataset, model="rnn", out=f"{bucket}/run", settings=settings)
    run = qdist.train(f"{bucket}/chains", model="rnn", out=f"{bucket}/run", settings=settings | {"train.steps": 6})
    assert run.metrics[-1]["step"] == 6
    assert len(list(run.path.glob("wandb/offline-run-*/*.wandb"))) == 1
    samples = qdist.sample(
        f"{bucket}/run", conditions=chains.conditions[:2], shots=50, out=f"{bucket}/samples", workers=1
    )
    found = qdist.estimate(f"{bucket}/samples", observables="Z0", out=f"{bucket}/found.npz")
    with (samples.path.parent / "found.npz").open("rb") as stored:
        np.testing.assert_array_equal(np.load(stored)["observables"], found["observables"])
    with pytest.raises(qdist.QdistError, match="holds another job"):
        qdist.generate(RECIPE, out=f"{bucket}/run")
    for url, cause in (("s3://nobodys/data", "cannot reach"), ("pipe://echo", "cannot use")):
        with pytest.raises(qdist.QdistError, match=cause):
            qdist.verify(url)


@pytest.mark.parametrize("remote", [False, True])
def test_a_living_jobs_lock_holds_and_a_dead_ones_does_not(bucket, tmp_path, monkeypatch, remote):
    monkeypatch.setattr(storage, "LEASE_SECONDS", 2)
    folder = storage.locate(f"{bucket}/locked" if remote else tmp_path)
    with storage.locked(folder), pytest.raises(storage.Busy), storage.locked(folder):
        pass
    (folder / storage.LOCK).write_bytes(os.urandom(16))
    with storage.locked(folder):
        (folder / "work").write_bytes(b"")
    assert [path.name for path in folder.iterdir()] == ["work"]
