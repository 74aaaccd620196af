"""Do the default model's error bars hold on 200 unseen conditions? Repeating the command resumes it.

python -m benchmarks.coverage [ising-12 …]
"""

import sys

import numpy as np

import qdist
from benchmarks.harness import ROOT, print_table
from qdist.reports.metrics import pairs, rms
from qdist.shards.labels import read_labels


def rows(recipe):
    home = ROOT / "out" / "coverage" / recipe
    run = qdist.train(qdist.generate(recipe, out=home / "dataset"), out=home / "run")
    unseen = qdist.generate(
        recipe, seed=7, shots=1, out=home / "unseen", settings={"conditions": {"train": 0, "test": 200}}
    )
    predicted, labels = qdist.predict(run, conditions=unseen.conditions), read_labels(unseen)
    for name in ("correlation", "renyi2"):
        found = predicted.estimates[name].map(pairs)
        errors = found.value - pairs(labels[name])
        scores, ratio = np.abs(errors) / found.error, np.median(found.error) / rms(errors)
        shares = found.checked.mean(), np.mean(scores[found.checked] <= 2), np.mean(scores > 4)
        yield recipe, name, rms(errors), *(f"{share:.2%}" for share in shares), ratio


if __name__ == "__main__":
    recipes = sys.argv[1:] or ["ising-12", "heisenberg-10"]
    print_table(
        ["recipe", "property", "RMS error", "checked", "within 2 bars", "beyond 4", "median bar / RMS error"],
        (row for name in recipes for row in rows(name)),
    )
