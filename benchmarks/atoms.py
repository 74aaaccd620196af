"""Hundreds of atoms, and random couplings on lattices, all with the default settings.

    python -m benchmarks.atoms sweeps FOLDER RATE | convolution FOLDER RATE | growth | scar FILE
    python -m benchmarks.atoms lattices ROWS COLUMNS COUNT

FOLDER has Ebadi et al.'s 16×16 atoms as rate21.npz, rate30.npz, …; the model predicts RATE from the others. FILE is
Bloqade's quantum scar, whose every other time is predicted. `lattices` times training on shots that mean nothing.
"""

import resource
import sys
from pathlib import Path

import numpy as np

import qdist
from benchmarks.harness import print_table, timed
from benchmarks.speed.networks import DEVICE, prepared, stepper
from qdist.environment import tune_own_process
from qdist.reports.metrics import rms
from qdist.schema.geometry import Geometry, lattice_edges
from qdist.schema.povm import make_povm
from qdist.schema.space import RecordSpace
from qdist.training.batches import Groups


def trained_without(folder, rate, model=None):
    """The run, the shots of that rate, and the figures of the training."""
    tested, layout = Path(folder, f"rate{rate}.npz"), {"povm": "Z", "settings": {"one": -1, "geometry": "16x16"}}
    train = qdist.import_data(sorted(set(Path(folder).glob("rate*.npz")) - {tested}), **layout)
    (seconds, run), test = timed(qdist.train, train, model=model), qdist.import_data(tested, **layout)
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    return run, test, {"train, s": seconds, "GB": memory, "nats": f"{qdist.score(run, test)['nll'].mean():.2f}"}


def sweeps(folder, rate):
    run, test, figures = trained_without(folder, rate)
    signs = (-1) ** np.indices((16, 16)).sum(0).ravel() / 256
    squares = ((1 - 2.0 * np.load(Path(folder, f"rate{rate}.npz"))["records"]) @ signs) ** 2
    figures["predict, s"], found = timed(run.predict, test.conditions)
    errors = found["two_site"].reshape(-1, 256, 256) @ signs @ signs - squares.mean(1)
    figures["RMS z of m²"] = rms(errors / squares.std(1) * squares.shape[1] ** 0.5)
    seconds = timed(run.sample, test.conditions, shots=6000, workers=2)[0]
    figures["samples a second"] = f"{6000 * len(squares) / seconds:,.0f}"
    print_table(list(figures), [list(figures.values())])


def convolution(folder, rate):
    figures = trained_without(folder, rate, "benchmarks.masked_convolution:MaskedConvolution")[2]
    print_table(list(figures), [list(figures.values())])


def growth():
    def row(side, povm):
        geometry = Geometry(sites=side**2, edges=lattice_edges(side, side))
        model, training = prepared("lattice", RecordSpace(vocabulary=make_povm(povm, side**2), geometry=geometry))
        rng, shape = np.random.default_rng(0), (training.groups, training.group, side**2)
        records = rng.integers(4 * (povm == "Z"), 6, size=shape, dtype=np.uint8)
        batch = Groups.cut(enumerate(records), training.group, rng).batch(np.zeros((len(records), 0)), DEVICE)[0]
        step = stepper(model, training, batch)
        return side**2, povm, 1000 * float(np.median([timed(step)[0] for _ in range(21)]))

    print_table(["sites", "bases", "ms a step"], (row(side, povm) for povm in ("Z", "pauli6") for side in (16, 32)))


def scar(file):
    """The differences are in combined errors of the prediction and of the unseen shots."""
    whole = qdist.import_data(file)
    records = np.array([records[: whole.shots("train").min()] for _, records in whole.blocks("train")])
    times = whole.conditions[:, 0]
    train, test = (
        qdist.import_data(records[part], conditions={"time": times[part]}, povm="Z")
        for part in (times.argsort()[::2], times.argsort()[1::2])
    )
    seconds, run = timed(qdist.train, train)
    predicted, measured = run.predict(test.conditions), qdist.estimate(test)

    def row(name):
        differences, bars = predicted[name] - measured[name], predicted[f"{name}_error"]
        noise = measured[f"{name}_error"]
        scores = abs(differences[noise > 0]) / np.hypot(bars, noise)[noise > 0]
        return name, rms(differences), rms(noise), float(np.median(bars)), float((scores <= 2).mean()), scores.max()

    print(f"{run.config.model_name}: {len(train.conditions)} times, {seconds:.0f} s")
    header = ["value", "RMS difference", "shots' noise", "median bar", "within two errors", "worst"]
    print_table(header, map(row, ("one_site", "two_site")))


def lattices(rows, columns, count):
    rows, columns, count, rng = int(rows), int(columns), int(count), np.random.default_rng(0)
    records = rng.integers(6, size=(count, 1000, rows * columns), dtype=np.uint8)
    couplings = rng.uniform(0, 2, (count, len(lattice_edges(rows, columns))))
    settings = {"geometry": f"{rows}x{columns}", "place": "edges", "symmetries": "scale,relabelling,noiseless"}
    seconds, run = timed(qdist.train, qdist.import_data(records, conditions=couplings, settings=settings))
    print_table(["model", "train, s"], [[run.config.model_name, seconds]])


if __name__ == "__main__":
    tune_own_process()
    {job.__name__: job for job in (sweeps, convolution, growth, scar, lattices)}[sys.argv[1]](*sys.argv[2:])
