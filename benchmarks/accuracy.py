"""Train on recipes and print the errors on their unseen states. Repeating the command resumes it.

python -m benchmarks.accuracy heisenberg-10:quadim heisenberg-100:born
"""

import sys

import qdist
from benchmarks.harness import ROOT, print_table
from qdist.environment import tune_own_process

COLUMNS = [
    "correlation_rmse",
    "correlation_rmse_edges",
    "renyi2_rmse",
    "correlation_error_bar",
    "correlation_coverage",
    "training_seconds",
]


def row(job):
    recipe, model = job.split(":")
    metrics = qdist.run(recipe, model=model, out=ROOT / "out" / f"{recipe}-{model}").models[model]
    return recipe, model, *(metrics[column] for column in COLUMNS)


if __name__ == "__main__":
    tune_own_process()
    print_table(["recipe", "model", *COLUMNS], map(row, sys.argv[1:]))
