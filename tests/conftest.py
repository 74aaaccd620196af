import os
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings

import qdist
from qdist.cli import main
from qdist.pool import cluster

os.environ["WANDB_MODE"] = "offline"  # whatever account the developer has
os.environ["WANDB_ERROR_REPORTING"] = "false"  # also for the W&B command that reads runs back
os.environ.pop("RAY_ADDRESS", None)
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

RECIPE = {"family": "heisenberg-chain", "sites": 4, "conditions": {"train": 24, "test": 4}, "shots": 400}
OSCILLATOR = {
    "family": "oscillator",
    "hamiltonian": "kerr",
    "rates": (0.3, 0.5, 0.7),
    "cutoff": 14,
    "grid": {"q": (-4, 4, 28), "p": (-4, 4, 28)},
    "states": {"train": 8, "test": 3, "radius": 1, "named": ["fock 1"]},
    "times": {"horizon": 0.4, "step": 0.1, "test_step": 0.4, "test_horizon": 0.8},
}
TINY = {"model": {"width": 32, "layers": 2, "heads": 2, "encoder_width": 8, "encoder_rounds": 2}}


def pytest_configure():
    """S3 means a server of the tests' own. Ray's actors inherit this, so it is set before Ray starts."""
    for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
        del os.environ[name]
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        os.environ["AWS_ENDPOINT_URL"] = f"http://127.0.0.1:{probe.getsockname()[1]}"
    os.environ.update(AWS_ACCESS_KEY_ID="test", AWS_SECRET_ACCESS_KEY="test", AWS_DEFAULT_REGION="us-east-1")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"


def pytest_collection_modifyitems(items):
    """The long files first, so that no worker is left alone with one at the end."""
    items.sort(key=lambda item: item.path.parent.name not in ("stack", "jobs"))


@pytest.fixture(scope="session")
def published():
    """The folder of published data; the tests that need it skip without it."""
    folder = Path(os.environ.get("QDIST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        pytest.skip("set QDIST_DATA to the folder of published data")
    return folder


@pytest.fixture(scope="session")
def own_modules(tmp_path_factory):
    """A folder that this process and the pool's actors import from."""
    sys.path.append(str(folder := tmp_path_factory.mktemp("modules")))
    return folder


@pytest.fixture(scope="session")
def pool(own_modules):
    """One real Ray cluster for all the tests that run in this process."""
    with cluster(5):
        yield


@pytest.fixture(scope="session")
def chains(pool, tmp_path_factory):
    return qdist.generate(RECIPE, out=tmp_path_factory.mktemp("chains") / "dataset", workers=2)


@pytest.fixture(scope="session")
def quadim(chains, tmp_path_factory):
    training = {"train": {"steps": 600, "validate_every": 200, "learning_rate": 0.01, "folds": 0}}
    training["model.sampler.steps"] = 6
    return qdist.train(chains, out=tmp_path_factory.mktemp("quadim") / "run", model="quadim", settings=TINY | training)


@pytest.fixture(scope="session")
def kerr(pool, tmp_path_factory):
    return qdist.generate(OSCILLATOR, out=tmp_path_factory.mktemp("kerr") / "dataset", workers=2)


@pytest.fixture
def imported(tmp_path):
    """Makes a dataset from arrays."""

    def make(name="data", options=None, **arrays):
        np.savez(tmp_path / f"{name}.npz", **arrays)
        return qdist.import_data(tmp_path / f"{name}.npz", out=tmp_path / name, **(options or {}))

    return make


def snapshot(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def refused(tmp_path, capsys):
    """Runs a command that must fail with one line and leave the disk alone, and returns that line."""

    def run(*words):
        before = snapshot(tmp_path)
        capsys.readouterr()
        assert main([str(word) for word in words]) == 2
        printed = capsys.readouterr()
        assert snapshot(tmp_path) == before
        assert printed.out == ""
        (line,) = printed.err.splitlines()
        return line

    return run
