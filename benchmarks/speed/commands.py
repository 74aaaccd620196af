"""Every command from start to end on all cores, at one size and at ten times that.

Where no peer does the job, it stands beside a floor: hashing its bytes, its matrix products, or its imports.
"""

import hashlib
import sys
from itertools import count

import numpy as np
import pandas
import torch

import qdist
from benchmarks.harness import ROOT, random_chains, timed
from benchmarks.speed.measuring import SCRIPTS, Row, as_command, as_process, in_python, matrix_rate
from benchmarks.speed.networks import PRODUCTS, flops
from benchmarks.speed.scaling import bare_step
from benchmarks.speed.spins import quimb_chain, quimb_shot_seconds
from qdist.environment import usable_cores
from qdist.spins.families import Xxz
from qdist.spins.ground_state import ground_state

SIZES, NUMBERS = (1, 10), count()


def every_way(folder, name, *arguments, ending="", settings=None, **flags):
    """A `Row`'s fields for one job through each interface that it has, and its result."""
    first, second = (folder / f"{name}{next(NUMBERS)}{ending}" for _ in range(2))
    writes = name != "verify"
    job = getattr(qdist, "import_data" if name == "import" else name)
    fields, result = in_python(job, *arguments, settings=settings, **flags, **({"out": first} if writes else {}))
    words = [*arguments, *(f"--{key}={value}" for key, value in flags.items())]
    words += [f"{key}={value}" for key, value in (settings or {}).items()]
    return fields | as_command(name, *words, out=writes and second, launched=name in SCRIPTS), result


def importing(modules):
    return f"`import {modules}`", min(as_process(sys.executable, "-c", f"import {modules}")[0] for _ in range(3))


def files(folder):
    for size in SIZES:
        records = np.random.default_rng(size).integers(6, size=(200_000 * size, 60), dtype=np.uint8)
        np.savez(source := folder / "shots.npz", records=records)
        fields, dataset = every_way(folder, "import", source)
        about, floor = (
            f"{len(records):,} shots of 60 sites",
            ("a SHA-256 of the shots", timed(hashlib.sha256, records)[0]),
        )
        yield Row(f"`import` {about}, `npz`", *floor, **fields)
        yield Row("`verify` them", *floor, **every_way(folder, "verify", dataset.path)[0])
        fields, table = every_way(folder, "export", dataset.path, ending=".csv")
        reading, frame = timed(pandas.read_csv, table, dtype={"outcome": str})
        yield Row("`export` them as `counts`", "pandas, writing", timed(frame.to_csv, table, index=False)[0], **fields)
        yield Row("`import` that", "pandas, reading", reading, **every_way(folder, "import", table)[0])


def estimates(folder):
    tall = np.ones((3_000_000, 300), np.float32)
    product = min(timed(np.matmul, tall.T, tall)[0] for _ in range(2))
    del tall
    for states, shots in ((1, 3_000_000), (30, 100_000), (300, 10_000), (30, 1_000_000)):
        dataset = random_chains(folder / f"chains{states}-{shots}", 100, states, shots)
        fields, about = every_way(folder, "estimate", dataset.path, ending=".npz")[0], f"{states} × {shots:,} shots"
        yield Row(f"`estimate` {about} of 100 sites", "AᵀA, in float32", product * states * shots / 3e6, **fields)


def spins(folder):
    state = ground_state(Xxz(sites=14).hamiltonian(np.ones(14)), 14).parts[0][1].state
    peer, shot = "quimb's shots alone, on all cores", quimb_shot_seconds(state) / usable_cores()
    for size in SIZES:
        recipe = {"sites": 14, "povm": "tetrahedral", "conditions.train": 12 * size, "conditions.test": 0}
        fields = every_way(folder, "generate", "xxz-12", settings=recipe)[0]
        yield Row(f"`generate` {12 * size} XXZ chains of 14 × 1,000 shots", peer, 12_000 * size * shot, **fields)
    dataset = random_chains(folder / "forty", 40, 50, 512)
    for size in SIZES:
        steps = {"train.steps": 20 * size, "train.validate_every": 100}
        fields, run = every_way(folder, "train", dataset.path, settings=steps)
        yield Row(
            f"`train` `born`, {20 * size} steps at 40 sites",
            "a bare loop",
            20 * size * bare_step(run, dataset),
            **fields,
        )
    with torch.no_grad():
        model = run.load_model()
        state = model.head.states(model.head(model.network(torch.ones(1, 39))))[0]
    shot, mps = quimb_shot_seconds(state) / usable_cores(), quimb_chain(state)
    pair = timed(lambda: [mps.partial_trace_canonical((i, i + 13)) for i in range(10)])[0] / 10 / usable_cores()
    for size in SIZES:
        np.save(rows := folder / "rows.npy", np.random.default_rng(size).uniform(0, 2, (10 * size, 39)))
        fields = every_way(folder, "sample", run.path, conditions=rows, shots=20_000)[0]
        yield Row(f"`sample` {10 * size} states × 20,000 shots of it", peer, 200_000 * size * shot, **fields)
        fields = every_way(folder, "predict", run.path, conditions=rows, ending=".npz")[0]
        yield Row(f"`predict` {10 * size} states", "quimb, on one member of 8", 10 * size * 780 * pair, **fields)


def sequences(folder):
    def fasta(rows):
        letters = np.random.default_rng(rows).choice(list("ACDEFGHIKLMNPQRSTVWY"), (rows, 40))
        (path := folder / f"{rows}.fasta").write_text("".join(f">s\n{''.join(row)}\n" for row in letters))
        return path

    dataset = qdist.import_data(fasta(100), out=folder / "family")
    run = qdist.train(dataset, model="transformer", out=folder / "gpt", settings={"train.steps": 1})
    record = flops(lambda: qdist.score(run, dataset), causal=True) / 100 / matrix_rate(torch.device("cpu"))
    for size in SIZES:
        fields = every_way(folder, "score", run.path, fasta(1000 * size), ending=".npz")[0]
        yield Row(f"`score` {1000 * size:,} proteins of 40, `transformer`", PRODUCTS, 1000 * size * record, **fields)


def maps(folder):
    small = {"states": {"train": 4, "test": 1, "named": [], "radius": 1.5}, "times.horizon": 0.4, "grid.q": [-4, 4, 40]}
    dataset, floor = qdist.generate("kerr", shots=2000, out=folder / "kerr", settings=small), importing("torch")
    fields, run = every_way(folder, "train", dataset.path)
    yield Row("`train` `lindblad` on 4 states", *importing("torch, wandb"), **fields)
    arrays = dict(np.load(qdist.export(dataset, out=folder / "maps.npz", settings={"split": "test"})))
    for size in SIZES:
        repeated = {name: arrays[name].repeat(size, 0) for name in ("wigner", "time")}
        np.savez(path := folder / "maps.npz", **(arrays | repeated))
        fields = every_way(folder, "mitigate", run.path, path, ending=".npz")[0]
        yield Row(f"`mitigate` {16 * size} maps with it", *floor, **fields)
        fields = every_way(folder, "mitigate", path, model="extrapolate", ending=".npz")[0]
        yield Row("the same by `extrapolate`", *floor, **fields)


def whole_jobs(folder):
    floor = importing("torch, ray, deepspeed, wandb")
    fields, report = every_way(folder, "run", "quickstart", settings={"seed": 2028})
    yield Row("`run quickstart`", *floor, **fields)
    for size in SIZES:
        parts, samples = (report.folder / "run", report.folder / "dataset"), {"samples": 10_000 * size}
        fields = every_way(folder, "evaluate", *parts, settings=samples)[0]
        yield Row(f"`evaluate` it, 10 states × {10_000 * size:,} samples", *floor, **fields)
    brief = {"dataset": parts[1], "train.steps": 20, "run_cap": 4}
    fields = every_way(folder, "sweep", ROOT / "infra" / "sweeps" / "born.yaml", settings=brief)[0]
    yield Row("`sweep` of 4 trials of 20 steps", *floor, **fields)


def rows(folder):
    seconds = min(as_process(sys.executable, "-m", "qdist", "--help")[0] for _ in range(5))
    yield Row("`--help`", *importing("numpy"), command=seconds)
    for part in (files, estimates, spins, sequences, maps, whole_jobs):
        yield from part(folder)
