"""The Born machine paper's experiments on a family of sequences. Repeating the command resumes it.

python -m benchmarks.born_sequences 5s-bacteria.fasta [--paper-size]
"""

import sys

import qdist
from benchmarks.harness import ROOT, print_table
from qdist.environment import tune_own_process

OUT = ROOT / "out" / "born-sequences"
COLUMNS = ["parameters", "nll", "site_probability_rmse", "pair_correlation_rmse", "training_seconds"]


def machines(paper_size):
    """One complex machine each, as in the paper. One-hot has a physical dimension of 4 too."""
    for bond in (20, 40) if paper_size else (6, 12):
        shared = {
            "model.field": "complex",
            "model.bond": bond,
            "model.mutation": 0,
            "train.steps": 2000 if paper_size else 240,
        }
        shared |= {"train.batch": 64, "train.validate_every": 40}
        yield f"one-hot D={bond}", "born", shared
        for physical in (2, 4, 8):
            yield f"trainable d={physical} D={bond}", "born", shared | {"model.physical": physical}


if __name__ == "__main__":
    tune_own_process()
    large = "--paper-size" in sys.argv
    dataset = qdist.import_data(sys.argv[1], test_fraction=0.1, out=OUT / "dataset")
    jobs = [("default", "born", {}), *machines(large), ("GPT-2 shape", "transformer", {})]
    runs = [qdist.train(dataset, model=model, settings=settings, out=OUT / name) for name, model, settings in jobs]
    report = qdist.evaluate(runs, dataset, out=OUT / ("paper-size report" if large else "report"))
    print_table(
        ["model", *COLUMNS],
        ([name, *(row.get(c, "") for c in COLUMNS)] for name, row in (report.models | report.baselines).items()),
    )
