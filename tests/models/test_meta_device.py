"""What a GPU would object to in a training step, found without one: tensors on `meta` have shapes and no values."""

from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from qdist.models import model_class
from qdist.models.maps.base import Examples, direct_pairs
from qdist.schema.maps import Grid, Maps, MapSpace
from qdist.spins.recipe import Recipe
from qdist.training.batches import Groups
from qdist.training.planning import resolve

META = torch.device("meta")


class Watch(TorchDispatchMode):
    """Counts the values that the host asks for, which are all 0, and fails on an operation across devices."""

    waits = 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        tensors = [leaf for leaf in tree_leaves((args, kwargs)) if isinstance(leaf, torch.Tensor)]
        assert len({tensor.device for tensor in tensors if tensor.ndim}) <= 1, operation
        to_host = operation is torch.ops.aten._to_copy.default and kwargs.get("device") == torch.device("cpu")
        if (to_host or operation is torch.ops.aten._local_scalar_dense.default) and args[0].is_meta:
            self.waits += 1
            args = (torch.zeros_like(args[0], device="cpu"),)
        return operation(*args, **(kwargs or {}))


@pytest.fixture
def waits_in_a_step(monkeypatch):
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # it does not know `meta`

    def count(name, settings, space, batch):
        model = model_class(name, space)(space, resolve(space, 100_000, 100, name, {"model": settings})[1]).to(META)
        with Watch() as watch:
            model.loss(batch).mean().backward()
        return watch.waits

    return count


@pytest.mark.parametrize(
    ("name", "settings", "waits"),
    [
        ("born", {}, 2),  # to look for lost qubits, as `lattice` does
        ("lattice", {}, 1),
        ("quadim", {"preset": "paper"}, 0),
        *((name, {}, 0) for name in ("quadim", "masked-diffusion", "graph", "transformer", "rnn")),
    ],
)
def test_a_step_on_shots_stays_on_its_device_and_reads_few_values_back(waits_in_a_step, name, settings, waits):
    space, rng = Recipe.of({"family": "heisenberg-chain", "sites": 6}).space, np.random.default_rng(0)
    groups = Groups.cut(enumerate(rng.integers(6, size=(2, 4, 6), dtype=np.uint8)), 4, rng)
    assert waits_in_a_step(name, settings, space, groups.batch(np.ones((2, 5)), META)[0]) == waits


@pytest.mark.parametrize("name", ["swin", "unet"])
def test_a_step_on_maps_stays_on_its_device_and_reads_no_value_back(waits_in_a_step, name):
    space = MapSpace(grid=Grid(q=(-4, 4, 24), p=(-4, 4, 24)), rates=(0.2, 0.4, 0.6))
    pairs = direct_pairs(Maps(space, np.ones((2, 3, 24, 24), np.float32), np.ones(2)), META)
    assert waits_in_a_step(name, {}, space, Examples(pairs, pairs.noisy[:, 0])) == 0
