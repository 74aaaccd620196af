"""`scripts/test-gpu` runs these and the other tests with `cuda` in their names. They skip without a GPU."""

import subprocess
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import chi2

import qdist
from qdist import Run
from qdist.devices import default_device, precision, without_tf32
from qdist.inference.loaded import DrawSettings, LoadedModel, ModelShots
from qdist.inference.prediction import Predictor
from qdist.models import model_class
from qdist.models.capabilities import Generates, HasLikelihood, ReadsOut
from qdist.models.records.splitmix import SplitMix
from qdist.pool import Needs, map_on_pool
from qdist.properties.asked import Properties
from qdist.spins.recipe import Recipe
from qdist.training.batches import Groups
from qdist.training.loop import Trainer
from qdist.training.planning import resolve
from qdist.training.runs import RecordRun
from tests.conftest import RECIPE

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

RELEASED = Path(__file__).parent / "released"
RUNS = {path.parent.name: path.parent for path in sorted(RELEASED.glob("*/*/run.json"))}
MAP_RUNS = [name for name in RUNS if name.startswith("maps-")]


def runs_that(capability):
    return [name for name in RUNS if name not in MAP_RUNS and isinstance(Run.open(RUNS[name]).load_model(), capability)]


@pytest.fixture
def on_both(monkeypatch):
    """Does some work with the GPU, and again without."""

    def both(work):
        with_gpu = work()
        with monkeypatch.context() as patch:
            patch.setattr(torch.cuda, "is_available", lambda: False)
            return with_gpu, work()

    return both


def drawn(name, shots, **settings):
    run = RecordRun.open(RUNS[name])
    return ModelShots(LoadedModel(run, DrawSettings(**settings)), run.seen.conditions, 0).shots(0, 0, shots)[0]


@pytest.mark.parametrize("name", runs_that(HasLikelihood))
def test_likelihoods_on_cuda_are_the_cpus(on_both, name):
    dataset = RUNS[name].with_name(name.partition("-")[0])
    dataset = dataset if dataset.exists() else qdist.sample(RUNS[name], conditions={"t": [0.2]}, shots=50)
    np.testing.assert_allclose(*on_both(lambda: qdist.score(RUNS[name], dataset)["nll"]), atol=1e-4)


@pytest.mark.parametrize("name", runs_that(ReadsOut))
def test_read_outs_on_cuda_are_the_cpus(on_both, name):
    def read_out():
        run = RecordRun.open(RUNS[name])
        found = Predictor(LoadedModel(run)).predict(run.seen.conditions[:2], Properties(), []).uncorrected
        return np.concatenate([estimate.value.ravel() for estimate in found.values()])

    np.testing.assert_allclose(*on_both(read_out), atol=1e-4)


@pytest.mark.parametrize("name", runs_that(Generates))
def test_default_samples_on_cuda_follow_the_cpus_in_float32(on_both, name):
    def first_pair():
        records = drawn(
            name, 4000 if "paper" in name else 40_000, bfloat16=None if torch.cuda.is_available() else False
        )
        if records.dtype != np.uint8:
            pytest.skip("local bases have no table of tokens")
        return np.bincount(
            records[:, 0] + 256 * records[:, min(1, records.shape[1] - 1)].astype(int), minlength=1 << 16
        )

    ours, theirs = on_both(first_pair)
    seen = ours + theirs > 10
    assert chi2.sf(((ours - theirs)[seen] ** 2 / (ours + theirs)[seen]).sum(), seen.sum() - 1) > 1e-4


@pytest.mark.parametrize("name", MAP_RUNS)
def test_maps_cleaned_on_cuda_are_the_cpus(on_both, name):
    cleaned = on_both(lambda: qdist.mitigate(RUNS[name], RELEASED / "v1" / "maps")["wigner"])
    np.testing.assert_allclose(*cleaned, atol=5e-6)


LONG_CHAINS = {
    "born": ("born", {}),
    "born-noisy": ("born", {"depolarised": True, "bond": 12}),
    "born-axial": ("born", {"symmetry": "axial"}),
    "born-free": ("born", {"symmetry": "none"}),
    "quadim": ("quadim", {}),
    "quadim-transformer": ("quadim", {"width": 48}),
    "quadim-paper": ("quadim", {"preset": "paper"}),
} | {name: (name, {}) for name in ("masked-diffusion", "graph", "transformer", "rnn", "lattice")}


@pytest.mark.parametrize("case", LONG_CHAINS)
def test_a_long_chains_loss_and_gradient_on_cuda_are_the_cpus(case):
    (name, settings), rng = LONG_CHAINS[case], np.random.default_rng(0)
    space = Recipe.of({"family": "heisenberg-chain", "sites": 100}).space
    torch.manual_seed(0)
    model = model_class(name, space)(space, resolve(space, 100_000, 100, name, {"model": settings})[1])
    conditions, records = rng.uniform(0.1, 2, (4, 99)), rng.integers(6, size=(4, 16, 100), dtype=np.uint8)
    model.prepare(conditions, records[0])
    groups = Groups.cut(enumerate(records), 16, rng)

    def step(device, bfloat16):
        own, batch = deepcopy(model).to(device), groups.batch(conditions, device)[0]
        batch.noise._streams = SplitMix(groups.seeds.tolist(), device)  # the same noise on both
        with without_tf32():
            with precision(device, bfloat16):
                loss = own.loss(batch).mean()
            loss.backward()
        return loss.item(), torch.cat([p.grad.flatten().cpu() for p in own.parameters() if p.grad is not None])

    loss, gradient = step(torch.device("cpu"), False)
    for bfloat16, tolerance in [(False, 1e-4), (True, 3e-3)]:
        found, found_gradient = step(default_device(), bfloat16)
        print(case, bfloat16, found / loss - 1, float((found_gradient - gradient).norm() / gradient.norm()))
        assert found == pytest.approx(loss, rel=tolerance)
        assert (found_gradient - gradient).norm() < 20 * tolerance * gradient.norm()


@pytest.mark.parametrize("zero", [0, 3])
@pytest.mark.parametrize("name", ["born", "quadim", "masked-diffusion", "transformer", "rnn", "lattice"])
def test_a_model_trains_and_samples_on_cuda(chains, tmp_path, name, zero):
    settings = {"train": {"steps": 60, "folds": 0, "zero": zero, "validate_every": 10}}
    run = qdist.train(chains, model=name, out=tmp_path / "run", settings=settings)
    losses = [row["validation_loss"] for row in run.metrics if "validation_loss" in row]
    assert losses[-1] < losses[0]
    samples = qdist.sample(run, conditions=chains.conditions[:2], shots=500, out=tmp_path / "samples")
    assert qdist.verify(samples).shots().tolist() == [500, 500]


@pytest.mark.parametrize("zero", [0, 3])
@pytest.mark.parametrize("name", ["swin", "unet"])
def test_a_network_learns_to_clean_maps_on_cuda(kerr, tmp_path, on_both, name, zero):
    run = qdist.train(kerr, model=name, out=tmp_path / "run", settings={"train": {"steps": 20, "zero": zero}})
    np.testing.assert_allclose(*on_both(lambda: qdist.mitigate(run, kerr)["wigner"]), atol=5e-6)


@pytest.mark.parametrize("zero", [0, 2])
def test_an_interrupted_run_on_cuda_ends_as_an_unbroken_one_to_rounding(chains, tmp_path, monkeypatch, zero):
    settings = {"train": {"steps": 12, "folds": 0, "zero": zero, "validate_every": 4, "precision": "float32"}}
    train, step = partial(qdist.train, chains, model="transformer", settings=settings), Trainer._step

    def interrupted(self, number, *batch):
        if number == 7:
            raise KeyboardInterrupt
        return step(self, number, *batch)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Trainer, "_step", interrupted)
        train(out=tmp_path / "resumed")
    losses = ([row["loss"] for row in train(out=tmp_path / name).metrics] for name in ("resumed", "unbroken"))
    np.testing.assert_allclose(*losses, rtol=1e-5)


def test_training_leaves_the_users_cuda_seed_and_precision_alone(chains, tmp_path):
    torch.cuda.manual_seed(7)
    before = torch.cuda.get_rng_state(), torch.backends.cudnn.allow_tf32
    qdist.train(chains, model="transformer", out=tmp_path / "run", settings={"train": {"steps": 2, "folds": 0}})
    assert torch.equal(torch.cuda.get_rng_state(), before[0])
    assert torch.backends.cudnn.allow_tf32 == before[1]


def test_the_deepspeed_launcher_trains_on_cuda(tmp_path):
    script = Path(__file__).parents[1] / "launch" / "train.py"
    words = [RELEASED / "v1" / "chains", "train.steps=5", "train.folds=0", "--out", tmp_path / "run"]
    command = [sys.executable, "-m", "deepspeed.launcher.runner", "--num_accelerators", "1", script, *words]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert Run.open(tmp_path / "run").metrics[-1]["step"] == 5


def device_of_actor(*_):
    return default_device().type


def test_actors_share_cuda_devices(pool):
    assert set(map_on_pool(int, device_of_actor, range(3), 3, Needs())) == {"cuda"}


def test_trials_share_cuda_devices_and_ranks_do_not(chains, tmp_path):
    file, gpus = Path(__file__).parents[1] / "infra" / "sweeps" / "quadim.yaml", torch.cuda.device_count()
    settings = {"train": {"steps": 3, "batch": 64, "folds": 0}, "dataset": chains.path, "run_cap": 2}
    assert len(qdist.sweep(file, out=tmp_path / "shared", workers=2, settings=settings).models) == 2
    with pytest.raises(qdist.QdistError, match=r"too few|does not fit"):
        qdist.sweep(file, out=tmp_path / "refused", workers=1, settings=settings | {"ranks": gpus + 1})


def test_simulation_takes_every_core_beside_cuda_devices(pool, tmp_path, monkeypatch):
    counts, pool_class = [], qdist.pool.actors._Pool
    monkeypatch.setattr(
        "qdist.pool.actors._Pool", lambda make, job, n, items: counts.append(n) or pool_class(make, job, n, items)
    )
    qdist.generate(RECIPE, out=tmp_path / "dataset")
    assert counts == [5]
