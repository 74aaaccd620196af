"""Accuracy on 20 unseen 100-site chains against the number trained on, at 100 shots each. It resumes.

python -m benchmarks.many_hamiltonians [25 100 400]

The plot goes to out/many-hamiltonians/accuracy.png.
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import qdist
from benchmarks.harness import ROOT, print_table
from qdist.reports.metrics import pairs, rms
from qdist.shards.dataset import RecordDataset
from qdist.shards.labels import read_labels

HOME = ROOT / "out" / "many-hamiltonians"

if __name__ == "__main__":
    counts = sorted(map(int, sys.argv[1:])) or [25, 100, 400, 1600, 4000]
    whole = qdist.generate(
        "heisenberg-100-large", out=HOME / f"dataset-{counts[-1]}", settings={"conditions.train": counts[-1]}
    )
    records, exact, errors = (
        np.array([shots for _, shots in RecordDataset.open(whole).blocks("train")]),
        read_labels(whole, ["correlation"], "test"),
        [],
    )
    for count in counts:
        about = {
            "conditions": whole.conditions[:count],
            "settings": {"place": "edges", "symmetries": whole.space.symmetries},
        }
        dataset = qdist.import_data(records[:count], out=HOME / f"first-{count}", **about)
        run = qdist.train(
            dataset,
            model="graph",
            out=HOME / f"run-{count}",
            settings={"train": {"folds": 0, "group": 100, "batch": 800}},
        )
        errors.append(
            rms(
                pairs(
                    qdist.predict(run, conditions=whole.conditions[counts[-1] :])["correlation"] - exact["correlation"]
                )
            )
        )
    print_table(["Hamiltonians", "correlation RMSE of `graph`"], zip(counts, errors, strict=True))
    figure = Figure((5, 3.4), layout="constrained")
    axis = figure.subplots()
    axis.loglog(counts, errors, "o-")
    axis.set(xlabel="Hamiltonians trained on, with 100 shots each", ylabel="RMSE on unseen chains")
    figure.savefig(HOME / "accuracy.png", dpi=100)
