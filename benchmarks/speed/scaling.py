"""What a second core gains, what the engine costs, and whether memory grows with the job."""

import time
from itertools import islice

import numpy as np
import torch

import qdist
from benchmarks.harness import random_chains, timed
from benchmarks.speed.measuring import Row, as_command
from qdist.pool import cluster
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
    for batch, _ in [feed.batch(share.parts[0], torch.device("cpu")) for share in islice(feed.batches(0), STEPS)]:
        optimizer.zero_grad()
        model.loss(batch).mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), training.clip)
        optimizer.step()
        clock.append(time.perf_counter())
    return float(np.median(np.diff(clock)))


def ranks(folder):
    dataset, runs = random_chains(folder / "dataset", 100, 50, 512), []
    for count in (1, 2):
        training = {"steps": STEPS, "batch": BATCH * count, "log_every": 1, "validate_every": STEPS, "validation": 0.02}
        runs.append(qdist.train(dataset, ranks=count, out=folder / f"run{count}", settings={"train": training}))
    one, two = (BATCH / np.median([row["shots_per_second"] for row in run.metrics]) for run in runs)
    waited = np.mean([row["data_wait"] for row in runs[0].metrics])
    work = f"a step of `born` on {BATCH} shots of 100 sites; {waited:.1%} of it waits on data"
    yield Row(work, "a bare loop", bare_step(runs[0], dataset), one)
    yield Row(f"two ranks, for each {BATCH} shots", "one rank", one, two)


def workers(folder):
    conditions, seconds = np.random.default_rng(2028).uniform(0, 2, (64, 99)), []
    with cluster(2):
        for count in (1, 2):
            job = {"conditions": conditions, "workers": count, "out": folder / f"chains{count}"}
            seconds.append(timed(qdist.generate, "heisenberg-100", **job)[0])
    yield Row("two workers on 64 chains of 100", "one worker", *seconds)


def memory(folder):
    def grown(work, small, large):
        """The work is ten times as much, in flat memory if all is well."""
        return Row(work, f"10 × a tenth of it, which held {small['gigabytes']:.2f} GB", 10 * small["command"], **large)

    found, quick = [], ["train.batch=8192", "train.group=512", "model.depth=0", "model.channels=2"]
    for size in (1, 10, 100):
        dataset, steps = random_chains(folder / f"dataset{size}", 100, 100 * size, 1000), 13 * size
        epoch = [*quick, f"train.steps={steps}", f"train.validate_every={steps}"]
        found.append(as_command("train", dataset.path, "--model", "graph", *epoch, out=folder / f"graph{size}"))
    yield grown("an epoch of `graph` on a million shots of 100 sites", *found[:2])
    yield grown("the same on ten million", *found[1:])
    dataset = random_chains(folder / "short", 10, 50, 64)
    run = qdist.train(dataset, model="rnn", out=folder / "rnn", settings={"model.width": 8, "train.steps": 1})
    np.save(folder / "x.npy", dataset.conditions[:1])
    asked = ["predict", run.path, "--conditions", folder / "x.npy", "--workers", 2, "--shots"]
    found = [as_command(*asked, shots, out=folder / f"{shots}.npz") for shots in (10**6, 10**7)]
    yield grown("ten million samples of a small `rnn`, through the pool into the estimator", *found)


def rows(folder):
    for part in (ranks, workers, memory):
        yield from part(folder)
