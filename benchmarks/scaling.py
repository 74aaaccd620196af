"""What a second core gains, what the engine costs, and whether memory grows with the job.

OMP_NUM_THREADS=1 python -m benchmarks.scaling [throughput memory imports costs]
"""

import sys
import tempfile
import time
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch.utils.flop_counter import FlopCounterMode

import qdist
from benchmarks.harness import peak_memory, print_table, random_chains, timed
from qdist.pool import cluster
from qdist.shadows.estimator import ShadowEstimator
from qdist.training.feeds import RecordFeed
from qdist.training.holdout import Holdout
from qdist.training.optimizer import MuonAdamW

BATCH, STEPS = 512, 40


def bare_step(run, dataset):
    """The seconds of a step in plain PyTorch: the same model, optimizer and batches."""
    training, model = run.config.train, run.load_model().train()
    feed, optimizer = (
        RecordFeed(dataset, Holdout.of(dataset, training), training),
        MuonAdamW(list(model.parameters()), model.hidden_matrices(), training),
    )
    clock = []
    for batch, _ in [feed.batch(groups, torch.device("cpu")) for groups in islice(feed.batches(0), STEPS)]:
        optimizer.zero_grad()
        model.loss(batch).mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), training.clip)
        optimizer.step()
        clock.append(time.perf_counter())
    return float(np.median(np.diff(clock)))


def throughput(folder):
    dataset, runs = random_chains(folder / "dataset", 100, 50, 512), []
    for ranks in (1, 2):
        training = {"steps": STEPS, "batch": BATCH * ranks, "log_every": 1, "validate_every": STEPS, "validation": 0.02}
        runs.append(qdist.train(dataset, ranks=ranks, out=folder / f"run{ranks}", settings={"train": training}))
    rates = [float(np.median([row["shots_per_second"] for row in run.metrics])) for run in runs]
    yield "training `born`, shots/s: 1 and 2 ranks", *map(round, rates), rates[1] / rates[0]
    bare = bare_step(runs[0], dataset)
    yield "a step, s: bare PyTorch and qdist", bare, BATCH / rates[0], BATCH / rates[0] / bare
    yield "share of a step spent on data", "", float(np.mean([row["data_wait"] for row in runs[0].metrics[1:]])), ""
    seconds = []
    with cluster(2):
        for workers in (1, 2):
            job = {
                "settings": {"conditions": {"train": 0, "test": 0}},
                "conditions": dataset.conditions[:48],
                "workers": workers,
            }
            seconds.append(timed(qdist.generate, "heisenberg-100", out=folder / f"chains{workers}", **job)[0])
    yield "generating 48 chains, s: 1 and 2 workers", *seconds, seconds[0] / seconds[1]


def memory(folder):
    found = []
    for size in (1, 10):
        dataset = random_chains(folder / f"dataset{size}", 100, 100 * size, 1000)
        steps = [
            "train.steps=120",
            "train.batch=8192",
            "train.group=512",
            "model.depth=0",
            "model.channels=2",
            "train.validate_every=120",
        ]
        found.append(peak_memory("train", dataset.path, "--model", "graph", *steps, "--out", folder / f"run{size}")[1])
    yield "training on 10⁵ and 10⁶ shots, GB", *found, found[1] / found[0]
    dataset = random_chains(folder / "short", 10, 50, 64)
    run = qdist.train(dataset, model="rnn", out=folder / "rnn", settings={"model.width": 8, "train.steps": 1})
    np.save(folder / "x.npy", dataset.conditions[:1])
    asked = [
        "predict",
        run.path,
        "--conditions",
        folder / "x.npy",
        "--workers",
        2,
        "--overwrite",
        "--out",
        folder / "p.npz",
    ]
    found = [peak_memory(*asked, "--shots", shots)[1] for shots in (10**6, 10**7)]
    yield "10⁶ and 10⁷ samples into the estimator, GB", *found, found[1] / found[0]


def imports(folder):
    rng = np.random.default_rng(0)
    tokens = rng.integers(6, size=(10_000, 100), dtype=np.uint8)
    words = np.array(["X 1", "X -1", "Y 1", "Y -1", "Z 1", "Z -1"])[tokens]
    rows = zip(np.array(list("XYZ"))[tokens // 2], (tokens % 2).astype(str), strict=True)
    texts = {
        "huang.txt": ("100\n", "".join(" ".join(row) + "\n" for row in words)),
        "counts.csv": (
            "basis,outcome,count\n",
            "".join(f"{''.join(bases)},{''.join(bits)},1\n" for bases, bits in rows),
        ),
    }
    for name in (*texts, "records.npz"):
        if name in texts:
            with (folder / name).open("w") as file:
                file.writelines([texts[name][0], *[texts[name][1]] * (2**30 // len(texts[name][1]) + 1)])
        else:
            np.savez(folder / name, records=np.broadcast_to(tokens, (1100, *tokens.shape)))
        yield (
            f"importing 1 GB of {name}: s and GB",
            *peak_memory("import", folder / name, "--out", folder / name[0]),
            "",
        )
        (folder / name).unlink()


def costs(folder):
    """What the cost model in docs/cluster.md is made of."""
    dataset = random_chains(folder / "dataset", 100, 50, 512)
    run = qdist.train(dataset, model="quadim", out=folder / "run", settings={"train.steps": 1})
    training, model = run.config.train, run.load_model().train()
    feed = RecordFeed(dataset, Holdout.of(dataset, training), training)
    with FlopCounterMode(display=False) as step:
        model.loss(feed.batch(next(feed.batches(0)), torch.device("cpu"))[0]).sum().backward()
    with FlopCounterMode(display=False) as draw, torch.no_grad():
        model.eval().sample(torch.tensor(dataset.conditions[0]).float(), 512, torch.Generator())
    yield (
        "MFLOP a shot: trained, drawn",
        step.get_total_flops() / training.batch / 1e6,
        draw.get_total_flops() / 512e6,
        "",
    )
    tally = ShadowEstimator(dataset.space).tally(next(dataset.blocks())[1])
    yield (
        "MB: a gradient, a tally of all pairs",
        4e-6 * sum(map(torch.numel, model.parameters())),
        tally.tables[0].nbytes / 1e6,
        "",
    )
    yield "ms to add a tally", 1e3 * min(timed(tally.__add__, tally)[0] for _ in range(20)), "", ""


if __name__ == "__main__":
    for part in sys.argv[1:] or ["throughput", "memory", "imports", "costs"]:
        with tempfile.TemporaryDirectory() as scratch:
            print_table([part, "first", "second", "ratio"], globals()[part](Path(scratch)))
