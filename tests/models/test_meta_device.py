"""Every model on a stand-in for a GPU: it stays there, never waits for it in a step, and gives the CPU's results."""

import sys
from copy import deepcopy
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.stats import chi2

from qdist import Run
from qdist.devices import shots_in_a_pass
from qdist.models import MAP_MODELS, MODELS, model_class
from qdist.models.capabilities import Generates, LearnsByGradient, ReadsOut
from qdist.models.maps.base import Examples, direct_pairs
from qdist.models.records.splitmix import SplitMix
from qdist.properties.asked import Properties
from qdist.schema.maps import Grid, Maps, MapSpace
from qdist.schema.povm import MISSING
from qdist.shards.dataset import Dataset
from qdist.spins.recipe import Recipe
from qdist.training.batches import Groups
from qdist.training.optimizer import MuonAdamW
from qdist.training.planning import resolve
from qdist.training.runs import MapRun, RecordRun
from qdist.training.settings import Training
from tests.models.meta import CPU, META, on_meta

RELEASED = Path(__file__).parents[1] / "released"
RUNS = {path.parent.name: path.parent for path in sorted(RELEASED.glob("*/*/run.json"))}
MAP_RUNS = [name for name, path in RUNS.items() if isinstance(Run.open(path).space, MapSpace)]
MAPS = MapSpace(grid=Grid(q=(-4, 4, 24), p=(-4, 4, 24)), rates=(0.2, 0.4, 0.6))
BORN = {
    "born": {},
    "born-axial": {"symmetry": "axial"},
    "born-free": {"symmetry": "none"},
    "born-noisy": {"depolarised": True, "bond": 12},
    "born-purified": {"symmetry": "none", "depolarised": True, "bond": 6, "purification": 2},
}


def chain(sites):
    return Recipe.of({"family": "heisenberg-chain", "sites": sites}).space


def networks(table, space):
    return [name for name in table if issubclass(model_class(name, space), LearnsByGradient)]


NETWORKS = {name: (name, {}) for name in networks(MODELS, chain(6))} | {case: ("born", BORN[case]) for case in BORN}
NETWORKS |= {
    "born-spin": ("born", {"spin": 1.5}),
    "quadim-paper": ("quadim", {"preset": "paper", "sampler": {"steps": 3}}),
}
NETWORKS |= {"quadim-transformer": ("quadim", {"width": 48})}


def untrained(name, settings, space):
    torch.manual_seed(0)
    settings = resolve(space, 100_000, 100, name, {"model": settings})[1]
    return model_class(name, space).variant(settings)(space, settings)


def watched_step(model, batch_on):
    """Its loss and gradient must be the CPU's."""

    def step(own, batch):
        (losses := own.loss(batch)).mean().backward()
        return losses.detach(), [p.grad for p in own.parameters() if p.grad is not None]

    twin = deepcopy(model)
    losses, gradient = step(model, batch_on(CPU))
    with on_meta() as watch:
        twin, batch = twin.to(META), batch_on(META)
        watch.reset()
        found, found_gradient = step(twin, batch)
        waits, operations = list(watch.waits), watch.operations.total()
        found, found_gradient = found.cpu(), [part.cpu() for part in found_gradient]
    torch.testing.assert_close(found, losses, rtol=2e-4, atol=2e-4)
    gradient, found_gradient = (torch.cat([part.flatten() for part in parts]) for parts in (gradient, found_gradient))
    assert (found_gradient - gradient).norm() < 2e-3 * gradient.norm()
    assert waits == []
    return operations


def step_on_shots(model, records, conditions):
    groups = Groups.cut(enumerate(records), records.shape[1], np.random.default_rng(0))

    def batch_on(device):
        batch = groups.batch(conditions, device)[0]
        batch.noise._streams = SplitMix(groups.seeds.tolist(), device)  # the same noise on both
        return batch

    return watched_step(model.train(), batch_on)


def step_on_a_chain(name, settings, sites, shots=4, lost=0):
    rng, model = np.random.default_rng(0), untrained(name, settings, chain(sites))
    conditions, records = rng.uniform(0.1, 2, (2, sites - 1)), rng.integers(6, size=(2, shots, sites), dtype=np.uint8)
    model.prepare(conditions, records[0])
    records[rng.random(records.shape) < lost * model.takes_missing] = MISSING
    return step_on_shots(model, records, conditions)


@pytest.mark.parametrize("lost", [0, 0.2])
@pytest.mark.parametrize("case", NETWORKS)
def test_a_step_on_shots_never_waits_and_is_the_cpus(case, lost):
    name, settings = NETWORKS[case]
    step_on_a_chain(name, settings | ({"dropout": 0} if name == "transformer" else {}), 7, lost=lost)


@pytest.mark.parametrize("case", BORN)
def test_a_step_of_born_on_100_sites_takes_few_operations(case):
    """With noise a shot's state is a matrix, and a tree of those would cost D⁶ a site."""
    operations = step_on_a_chain("born", BORN[case] | {"members": 2}, 100, shots=2)
    print(case, operations)
    assert operations < (1300 if "depolarised" in BORN[case] else 500)


def test_a_gpu_with_little_memory_sweeps_the_chain_to_the_same_result(monkeypatch):
    monkeypatch.setattr("qdist.devices._SMALL_GPU", 1)
    for case in ("born", "born-axial", "born-free"):
        step_on_a_chain("born", BORN[case], 7)


@pytest.mark.parametrize("name", networks(MAP_MODELS, MAPS))
def test_a_step_on_maps_never_waits_and_is_the_cpus(name):
    maps = Maps(MAPS, np.random.default_rng(0).normal(0, 0.1, (2, 3, 24, 24)).astype(np.float32), np.ones(2))

    def batch_on(device):
        pairs = direct_pairs(maps, device)
        return Examples(pairs, pairs.noisy[:, 0])

    watched_step(untrained(name, {}, MAPS), batch_on)


def trained(name, **changes):
    run = RecordRun.open(RUNS[name])
    return run.load_model(**changes), run.seen


def runs_that(capability):
    return [
        name
        for name in RUNS
        if name not in MAP_RUNS and issubclass(Run.open(RUNS[name]).config.model_class, capability)
    ]


@pytest.mark.parametrize("name", runs_that(LearnsByGradient))
def test_a_trained_models_step_never_waits_and_is_the_cpus(name):
    """These bring sequences, fringes, lost qubits and local bases."""
    model, seen = trained(name)
    records = seen.held_records[0][None, :8].copy()
    step_on_shots(deepcopy(model), records, seen.held_conditions)
    if model.space.alphabet and model.takes_missing:
        records[0, 0, :2] = records[0, 1, 2] = records[0, 2, 1:] = MISSING
        step_on_shots(model, records, seen.held_conditions)


@pytest.mark.parametrize("name", ["chains-born", "chains-born-free"])
def test_a_trained_chain_of_300_sites_stays_in_range_on_likely_and_unlikely_shots(name):
    model, rng = trained(name, sites=300)[0], np.random.default_rng(0)
    conditions = rng.uniform(0, 2, (1, 299))
    with torch.no_grad():
        likely = model.sample(torch.tensor(conditions[0]).float(), 2, torch.Generator().manual_seed(0)).numpy()
    step_on_shots(model, np.concatenate([likely, rng.integers(6, size=(2, 300), dtype=np.uint8)])[None], conditions)


def models_that(capability):
    """Untrained ones of every kind, and all that were released."""
    built = [case for case, (name, own) in NETWORKS.items() if isinstance(untrained(name, own, chain(2)), capability)]
    return built + runs_that(capability)


def model_and_row(case):
    if case in NETWORKS:
        return untrained(*NETWORKS[case], chain(4)).eval(), torch.tensor([0.5, 1.0, 1.5])
    model, seen = trained(case, sampler={"steps": 3} if "paper" in case else None)
    return model, torch.tensor(seen.conditions[0], dtype=torch.float32)


@pytest.mark.parametrize("case", models_that(ReadsOut))
def test_a_read_out_is_the_cpus(case):
    model, row = model_and_row(case)
    with torch.no_grad():
        expected = deepcopy(model).read_out(row, Properties())
        with on_meta():
            found = model.to(META).read_out(row.to(META), Properties())
    assert found.keys() == expected.keys()
    for name in expected:
        np.testing.assert_allclose(found[name], expected[name], atol=2e-4)


@pytest.mark.parametrize("case", models_that(Generates))
def test_a_sampler_stays_on_its_device_and_draws_as_the_cpus(case):
    model, row = model_and_row(case)
    shots = 20 if "paper" in case else 500
    with torch.no_grad():
        expected = deepcopy(model).sample(row, shots, torch.Generator().manual_seed(0))
        with on_meta():
            found = model.to(META).sample(row.to(META), shots, torch.Generator().manual_seed(0)).cpu()
    assert found.shape == expected.shape
    ours, theirs = (np.bincount(records[:, 0] + 32 * records[:, -1], minlength=1024) for records in (found, expected))
    seen = ours + theirs > 0
    assert chi2.sf(((ours - theirs)[seen] ** 2 / (ours + theirs)[seen]).sum(), seen.sum()) > 1e-3


@pytest.mark.parametrize("name", ["maps-swin", "maps-stepwise", "maps-unet"])
def test_cleaned_maps_are_the_cpus(name):
    model, maps = MapRun.open(RUNS[name]).load_model(), Dataset.open(RELEASED / "v1" / "maps").maps("test")[0]
    with torch.no_grad():
        expected = deepcopy(model).mitigate(maps).wigner
        with on_meta():
            np.testing.assert_allclose(model.to(META).mitigate(maps).wigner, expected, atol=1e-5)


def test_the_optimizer_never_waits_and_takes_the_cpus_steps(monkeypatch):
    def stepped(model):
        optimizer = MuonAdamW(list(model.parameters()), model.hidden_matrices(), Training())
        for _ in range(2):
            for parameter in model.parameters():
                parameter.grad = parameter.detach().cos()
            optimizer.step()
        return torch.cat([parameter.detach().flatten() for parameter in model.parameters()])

    monkeypatch.setattr(sys.modules["torch.optim.adam"], "_device_dtype_check_for_fused", lambda _: None)
    model = untrained("born", {"members": 2}, chain(4))
    expected = stepped(deepcopy(model))
    with on_meta() as watch:
        model.to(META)
        watch.reset()
        found = stepped(model)
        assert watch.waits == []
        torch.testing.assert_close(found.cpu(), expected)


def test_a_pass_on_a_gpu_grows_with_its_memory(monkeypatch):
    def shots(gigabytes):
        monkeypatch.setattr("qdist.devices._SMALL_GPU", gigabytes << 30)
        return shots_in_a_pass(META, 1 << 20, 64), shots_in_a_pass(CPU, 1 << 20, 64)

    assert (shots(8), shots(80)) == ((512, 64), (5120, 64))


@pytest.mark.parametrize(
    "wait", [bool, torch.nonzero, lambda x: x.cpu(), lambda x: x[x > 0], lambda x: x[[0]], lambda x: x.new_tensor([1])]
)
def test_the_stand_in_notices_a_wait_and_a_tensor_on_the_wrong_device(wait):
    with on_meta() as watch:
        wait(there := torch.ones(1, device=META))
        assert len(watch.waits) == 1
        with pytest.raises(AssertionError, match="mixes devices"):
            there + torch.ones(1)
