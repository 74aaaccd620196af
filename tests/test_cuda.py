"""`scripts/test-gpu` runs these and the other tests with `cuda` in their names. They skip without a GPU."""

import numpy as np
import pytest
import torch

import qdist

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.mark.parametrize("zero", [0, 3])
@pytest.mark.parametrize("name", ["born", "quadim", "masked-diffusion", "transformer", "rnn"])
def test_a_model_trains_and_samples_on_cuda(chains, tmp_path, name, zero):
    settings = {"train": {"steps": 60, "folds": 0, "zero": zero, "validate_every": 10}}
    run = qdist.train(chains, model=name, out=tmp_path / "run", settings=settings)
    losses = [row["validation_loss"] for row in run.metrics if "validation_loss" in row]
    assert losses[-1] < losses[0]
    samples = qdist.sample(run, conditions=chains.conditions[:2], shots=500, out=tmp_path / "samples")
    assert qdist.verify(samples).shots().tolist() == [500, 500]


@pytest.mark.parametrize("name", ["swin", "unet"])
def test_a_network_cleans_maps_on_cuda(kerr, tmp_path, name):
    run = qdist.train(kerr, model=name, out=tmp_path / "run", settings={"train.steps": 20})
    with torch.no_grad():
        on_the_cpu = run.load_model().mitigate(kerr.maps("test")[0]).wigner
    np.testing.assert_allclose(qdist.mitigate(run, kerr)["wigner"], on_the_cpu, atol=5e-3)
