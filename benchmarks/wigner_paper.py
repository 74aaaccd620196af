"""The mitigation paper's three experiments, without and with shot noise. Repeating the command resumes it.

python -m benchmarks.wigner_paper [kerr-1000 squeezing …]

Each leaves its report in out/wigner-paper.
"""

import sys

import qdist
from benchmarks.harness import ROOT, print_table
from qdist.environment import tune_own_process

LINDBLAD, SWIN, UNET = ({name: (name, {})} for name in ("lindblad", "swin", "unet"))
STEPWISE = {"stepwise": ("swin", {"model.protocol": "stepwise", "train.steps": 500})}
EXPERIMENTS = {
    "kerr": ("kerr", None, LINDBLAD | SWIN | UNET),
    "squeezing": ("squeezing", None, LINDBLAD | SWIN | UNET),
    "squeezing-memory": ("squeezing-memory", None, LINDBLAD | SWIN | STEPWISE | UNET),
    "kerr-1000": ("kerr", 1000, LINDBLAD | SWIN),
    "squeezing-1000": ("squeezing", 1000, LINDBLAD),
}


def compare(name, models):
    (recipe, shots, _), home = EXPERIMENTS[name], ROOT / "out" / "wigner-paper" / name
    dataset = qdist.generate(recipe, shots=shots, out=home / "dataset")
    runs = [qdist.train(dataset, model=model, out=home / run, settings=s) for run, (model, s) in models.items()]
    report = qdist.evaluate(runs, dataset, out=home / f"report-{'-'.join(models)}")
    table = report.models | report.baselines
    metrics = dict.fromkeys(metric for row in table.values() for metric in row)
    print_table(
        [name, *table], ([m, *(f"{row[m]:.4f}" if m in row else "" for row in table.values())] for m in metrics)
    )


if __name__ == "__main__":
    tune_own_process()
    for name in sys.argv[1:] or EXPERIMENTS:
        compare(name, EXPERIMENTS[name][2])
