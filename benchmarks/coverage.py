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
    inside = ~predicted["outside_training_range"]  # the others' bars are widened on purpose
    for name in ("correlation", "renyi2"):
        errors, bars = pairs(predicted[name] - labels[name]), pairs(predicted[f"{name}_error"])
        ratios = rms(bars) / rms(errors), rms(bars[inside]) / rms(errors[inside])
        yield recipe, name, rms(errors), float(np.mean(np.abs(errors) <= 2 * bars)), *ratios, inside.sum()


if __name__ == "__main__":
    recipes = sys.argv[1:] or ["ising-12", "heisenberg-10", "xy-10"]
    print_table(
        ["recipe", "property", "error", "coverage", "bar / error", "inside the training range", "conditions there"],
        (r for name in recipes for r in rows(name)),
    )
