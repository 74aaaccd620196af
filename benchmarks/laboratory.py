"""Trapped ions in random bases, dephased GHZ states, and noisy XXZ chains, all with the default settings.

    python -m benchmarks.laboratory ions FOLDER | ghz | xxz [SEED...]

FOLDER has Brydges et al.'s shots as t0.npz, t1.npz, …, and their purities in published.json.
"""

import json
import sys
from pathlib import Path

import numpy as np

import qdist
from benchmarks.harness import ROOT, print_table, timed
from benchmarks.hostile.dense import measure
from qdist.reports.metrics import pairs, rms
from qdist.shards.labels import read_labels


def purities(found):
    values = np.exp(-found["entropies"][0])
    return values, values * found["entropies_error"][0]


def ions(folder):
    """`estimate` has all 500 settings. The model has the first 400, and scores the rest."""
    paper, first_ions = json.loads(Path(folder, "published.json").read_text()), [range(n) for n in range(1, 11)]

    def row(time):
        published, errors = np.array(paper["purity"][time]), np.array(paper["purity_error"][time])
        arrays = {name: array for name, array in np.load(Path(folder, f"t{time}.npz")).items() if array.ndim}
        train, test = (
            qdist.import_data({n: a[part] for n, a in arrays.items()}) for part in (slice(400), slice(400, None))
        )
        seconds, run = timed(qdist.train, train)
        cells = [time]
        for values, bars in map(
            purities, (qdist.estimate(arrays, subsystems=first_ions), run.predict(subsystems=first_ions))
        ):
            cells += [(abs(values - published) / np.hypot(bars, errors)).max(), (bars / errors).mean()]
        return *cells, f"{qdist.score(run, test)['nll'].mean():.3f}", seconds

    header = ["ms", "estimate: worst", "bars", "predict: worst", "bars", "nll", "train, s"]
    print_table(header, map(row, range(len(paper["purity"]))))


def ghz(*seeds):
    def row(seed, sites, coherence):
        vectors = np.zeros((2, 2**sites))
        vectors[:, 0], vectors[:, -1] = 1, [1, -1]
        vectors *= np.sqrt([[1 + coherence], [1 - coherence]]) / 2
        dataset = qdist.import_data(measure(vectors, 20_000, 1, np.random.default_rng([int(seed), sites])))
        seconds, run = timed(qdist.train, dataset)
        fitted, measured = run.predict(fidelities="ghz", subsystems="all"), qdist.estimate(dataset, fidelities="ghz")
        shown = ((measured, "fidelities"), (fitted, "fidelities"), (fitted, "entropies"))
        cells = [f"{found[name].item():.3f} ± {found[f'{name}_error'].item():.3f}" for found, name in shown]
        return sites, (1 + coherence) / 2, *cells[:2], float(-np.log((1 + coherence**2) / 2)), cells[2], seconds

    cases = ((seed, *case) for seed in seeds or [0] for case in ((10, 0.9), (11, 0.2), (12, 0.5)))
    header = ["qubits", "fidelity", "estimate", "predict", "entropy", "predict", "train, s"]
    print_table(header, (row(*case) for case in cases))


def xxz(*seeds):
    def row(seed):
        out, changes = (
            ROOT / "out" / f"noisy-xxz-{seed}",
            {"sites": 24, "noise.depolarising": 0.03, "conditions.train": 60},
        )
        dataset = qdist.generate("xxz-12", seed=int(seed), settings=changes, out=out / "dataset")
        seconds, run = timed(qdist.train, dataset, out=out / "run")
        found = run.predict(dataset.conditions[list(dataset.manifest.splits["test"])])
        errors = pairs(found["correlation"] - read_labels(dataset, split="test")["correlation"])
        bars = pairs(found["correlation_error"])
        return seed, rms(errors), float((abs(errors) <= 2 * bars).mean()), float(np.median(bars)), seconds

    print_table(["seed", "RMSE", "within two bars", "median bar", "train, s"], map(row, seeds or [0]))


if __name__ == "__main__":
    {"ions": ions, "ghz": ghz, "xxz": xxz}[sys.argv[1]](*sys.argv[2:])
