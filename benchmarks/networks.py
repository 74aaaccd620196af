"""Training and sampling rates of the diffusion models on 100-site chains. Neither depends on the weights.

python -m benchmarks.networks         # on this machine's default device
python -m benchmarks.networks --gpu   # only if that is a GPU
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch

import qdist
from benchmarks.harness import ROOT, print_table, random_chains, timed

GPU = torch.cuda.is_available()
SHOTS = 200_000 if GPU else 4096


def row(name, folder):
    dataset = random_chains(folder / "dataset", 100, 50, 512)
    training = {"steps": 200 if GPU else 20, "log_every": 10, "folds": 0} | (
        {"batch": 8192, "group": 512} if GPU else {}
    )
    run = qdist.train(dataset, model=name, out=folder / name, settings={"train": training})
    np.save(folder / "x.npy", dataset.conditions[:4])
    words = [run.path, "--conditions", folder / "x.npy", "--shots", SHOTS, "--out"]
    starts = {"command": ["-m", "qdist", "sample"], "script": [ROOT / "launch" / "sample.py"]}
    whole = [
        timed(
            subprocess.run,
            [sys.executable, *start, *map(str, words), folder / f"{name}-{way}"],
            check=True,
            capture_output=True,
        )[0]
        for way, start in starts.items()
    ]
    predict = timed(qdist.predict, run, conditions=dataset.conditions[:20])[0]
    return name, round(run.metrics[-1]["shots_per_second"]), *(round(4 * SHOTS / seconds) for seconds in whole), predict


if __name__ == "__main__":
    if "--gpu" in sys.argv and not GPU:
        sys.exit(print("skipped: there is no GPU"))
    print(torch.cuda.get_device_name() if GPU else "CPU")
    header = [
        "model",
        "training, shots/s",
        "`qdist sample`, shots/s",
        "launch script, shots/s",
        "`qdist.predict`, 20 states, s",
    ]
    with tempfile.TemporaryDirectory() as scratch:
        print_table(header, (row(name, Path(scratch)) for name in ("quadim", "masked-diffusion")))
