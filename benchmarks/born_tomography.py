"""One 40-qubit state from 1,000 shots: the Born machine beside those shots' own shadow.

python -m benchmarks.born_tomography
"""

import qdist
from benchmarks.harness import ROOT, print_table
from qdist.reports.metrics import pairs, rms
from qdist.shards.labels import read_labels


def row(seed):
    out, one_state = ROOT / "out" / f"tomography-{seed}", {"conditions.train": 1, "conditions.test": 0}
    dataset = qdist.generate("heisenberg-40", seed=seed, settings=one_state, out=out / "dataset")
    predicted = qdist.predict(qdist.train(dataset, out=out / "run"), conditions=dataset.conditions)
    exact = read_labels(dataset)["correlation"]
    born, shadow = (pairs(found["correlation"] - exact) for found in (predicted, qdist.estimate(dataset)))
    return seed, rms(born), rms(shadow), float((abs(born) <= 2 * pairs(predicted["correlation_error"])).mean())


if __name__ == "__main__":
    print_table(["seed", "born", "shadow", "born's coverage"], map(row, (11, 12)))
