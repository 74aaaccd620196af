"""Each network's training step and its sampler, beside its own matrix products at the machine's rate, and GPT-2.

No time here depends on the weights. The device is a GPU if there is one; it takes larger batches, and bfloat16
where the commands do. The matrix rate is then bfloat16's, and GB is the GPU's memory.
"""

import math
import sys
from dataclasses import replace

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

from benchmarks.harness import run_peer
from benchmarks.speed.measuring import Row, finished, in_python, matrix_rate
from qdist.devices import default_device, has_bfloat16, precision
from qdist.models import model_class
from qdist.models.maps.base import Examples, direct_pairs
from qdist.schema.alphabet import Alphabet
from qdist.schema.geometry import Condition, Geometry, chain_edges, lattice_edges
from qdist.schema.maps import Grid, Maps, MapSpace
from qdist.schema.povm import make_povm
from qdist.schema.space import RecordSpace
from qdist.spins.recipe import Recipe
from qdist.training.batches import Groups
from qdist.training.optimizer import MuonAdamW
from qdist.training.planning import resolve

DEVICE = default_device()
MORE = 32 if DEVICE.type == "cuda" else 1
BFLOAT16 = DEVICE.type == "cuda" and has_bfloat16(DEVICE)
DTYPE = torch.bfloat16 if BFLOAT16 else torch.float32
PRODUCTS, GPT2 = "its products", "GPT-2"


def flops(work, causal):
    def attention(times):
        def count(query, key, value, *_, **__):
            return times * math.prod(query) * value[-2] * (1 if causal and query[-2] > 1 else 2)

        return count

    forward, backward = (f"_scaled_dot_product_flash_attention_for_cpu{end}" for end in ("", "_backward"))
    on_cpu = {getattr(torch.ops.aten, forward): attention(2), getattr(torch.ops.aten, backward): attention(4)}
    torch.backends.mha.set_fastpath_enabled(False)  # the counter cannot see into it
    torch.backends.cudnn.enabled = False  # nor into its recurrent layers
    with FlopCounterMode(display=False, custom_mapping=on_cpu) as counter:
        work()
    torch.backends.cudnn.enabled = True
    torch.backends.mha.set_fastpath_enabled(True)
    return counter.get_total_flops()


def beside_its_products(name, work):
    count = flops(work, causal="transformer" in name)
    finished(work)
    if DEVICE.type == "cuda":
        torch.cuda.reset_peak_memory_stats()
    measured = in_python(finished, work, repeats=3)[0]
    if DEVICE.type == "cuda":
        measured["gigabytes"] = torch.cuda.max_memory_allocated() / 2**30
    return Row(name, PRODUCTS, count / matrix_rate(DEVICE, DTYPE), **measured)


def prepared(name, space, train=None, **settings):
    _, chosen, training = resolve(space, 100_000, 100, name, {"model": settings, "train": train or {}})
    return model_class(name, space)(space, chosen).to(DEVICE), training


def stepper(model, training, batch):
    optimizer = MuonAdamW([p for p in model.parameters() if p.requires_grad], model.hidden_matrices(), training)

    def step():
        optimizer.zero_grad()
        with precision(DEVICE, BFLOAT16):
            loss = model.train().loss(batch).mean()
        loss.backward()
        optimizer.step()

    return step


def of_records(name, space, about, shots, **settings):
    (model, training), rng = prepared(name, space, **settings), np.random.default_rng(0)
    conditions = rng.uniform(0.1, 2, (training.groups * MORE, len(space.geometry.conditions)))
    records = rng.integers(space.tokens, size=(len(conditions), training.group, space.sites), dtype=np.uint8)
    batch = Groups.cut(enumerate(records), training.group, rng).batch(conditions, DEVICE)[0]
    title = f"`{name}`{' (paper)' * ('preset' in settings)}, {about}"
    yield beside_its_products(f"{title}: a step of {records[..., 0].size:,}", stepper(model, training, batch))

    def draw():
        with torch.no_grad(), precision(DEVICE, BFLOAT16):
            model.eval().sample(batch.conditions[0], shots * MORE, torch.Generator(DEVICE))

    if shots:
        yield beside_its_products(f"{title}: {shots * MORE:,} samples", draw)


def of_maps(name, points, **settings):
    space = MapSpace(grid=Grid(q=(-4, 4, points), p=(-4, 4, points)), rates=(0.2, 0.4, 0.6, 0.8), shots=1000)
    (model, _), training = prepared(name, space, **settings), prepared(name, space)[1]
    maps = Maps(space, np.random.default_rng(0).random((16, 4, points, points), np.float32), np.ones(16))
    pairs, title = direct_pairs(maps, DEVICE), f"`{name}`{' (paper)' * ('preset' in settings)}, {points}×{points}"
    yield beside_its_products(f"{title}: a step of 16", stepper(model, training, Examples(pairs, pairs.noisy[:, 0])))
    yield beside_its_products(f"{title}: 16 maps", torch.no_grad()(lambda: model.eval().mitigate(maps)))


def beside_gpt2(letters, sites):
    space = RecordSpace(vocabulary=Alphabet(letters=letters), geometry=Geometry(sites=sites, edges=chain_edges(sites)))
    about = f"{sites} of {len(letters)} letters"
    ours = {name: list(of_records(name, space, about, 512)) for name in ("transformer", "born")}
    yield from (*ours["transformer"], ours["born"][0])
    if DEVICE.type == "cpu":
        step, drawing = run_peer("transformers==5.27.1", "gpt2.py", [sites, len(letters), 128, 4, 4, 32, 512])
        (plain,) = of_records("transformer", space, about, 0, train={"optimizer": "adamw"})
        yield replace(plain, work=f"{plain.work}, with AdamW", beside=GPT2, theirs=step)
        yield from (replace(drawn, beside=GPT2, theirs=drawing) for _, drawn in ours.values())


def of_atoms(side):
    geometry = Geometry(sites=side**2, edges=lattice_edges(side, side), conditions=[Condition.at("detuning")])
    space = RecordSpace(vocabulary=make_povm("Z", side**2), geometry=geometry)
    return of_records("lattice", space, f"{side}×{side} in Z", 2048)


def rows(folder):
    print(f"the matrix rate is {matrix_rate(DEVICE, DTYPE) / 1e9:.0f} GFLOP/s", file=sys.stderr)
    chain = Recipe.of({"family": "heisenberg-chain", "sites": 90}).space
    lattice = Recipe.of({"family": "heisenberg-lattice", "rows": 4, "columns": 4, "povm": "tetrahedral"}).space
    yield from beside_gpt2("ACDEFGHIKLMNPQRSTVWY", 30)
    yield from beside_gpt2("ACGU-", 150)
    yield from of_records("born", chain, "90 sites", 512)
    yield from of_records("rnn", chain, "90 sites", 4096)
    for name in ("quadim", "masked-diffusion"):
        yield from of_records(name, lattice, "4×4, tetrahedral", 2048)
        yield from of_records(name, chain, "90 sites", 512)
    yield from of_records("quadim", chain, "90 sites", 8, preset="paper", sampler={"steps": 50})
    yield from of_records("graph", chain, "90 sites", 0)
    yield from of_atoms(16)
    yield from of_atoms(32)
    yield from of_maps("swin", 40)
    yield from of_maps("swin", 64, preset="paper")
    yield from of_maps("unet", 64)
