"""Sampling and read-out of a trained conditional Born machine, from Python and as whole commands.

python -m benchmarks.born_speed out/heisenberg-100-born/run
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import qdist
from benchmarks.harness import ROOT, print_table, timed
from qdist.training.runs import Run


def rows(run, folder):
    conditions = np.random.default_rng(2027).uniform(0, 2, (200, run.space.sites - 1))
    np.save(folder / "ten.npy", conditions[:10])
    np.save(folder / "many.npy", conditions)
    draw = [run.path, "--conditions", folder / "ten.npy", "--shots", "100000", "--out"]
    commands = {
        "`qdist sample`, a million shots of 10 states": ["-m", "qdist", "sample", *draw, folder / "samples"],
        "`launch/sample.py`, the same": [ROOT / "launch" / "sample.py", *draw, folder / "launched"],
        "`qdist estimate` of those": ["-m", "qdist", "estimate", folder / "samples", "--out", folder / "e.npz"],
        "`qdist predict`, 200 states": [
            "-m",
            "qdist",
            "predict",
            run.path,
            "--conditions",
            folder / "many.npy",
            "--out",
            folder / "p.npz",
        ],
    }
    for name, words in commands.items():
        yield name, timed(subprocess.run, [sys.executable, *words], check=True, capture_output=True)[0]
    qdist.predict(run, conditions=conditions[:1])
    for count in (1, 20, 200):
        yield f"`qdist.predict`, {count} states", timed(qdist.predict, run, conditions=conditions[:count])[0]


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["work", "seconds"], rows(Run.open(sys.argv[1]), Path(scratch)))
