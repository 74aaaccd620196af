"""Does `evaluate` pass good models? Twenty default runs, each on a dataset of its own with a test split.

python -m benchmarks.verdicts
"""

import qdist
from benchmarks.harness import ROOT, print_table

RECIPES = ["quickstart", "ising-12", "xxz-12", "xy-10", "rydberg-13"]


def rows():
    for seed in range(20):
        recipe = RECIPES[seed % len(RECIPES)]
        sizes = {"sites": 6, "conditions.train": 60, "shots": 600, "seed": 100 + seed, "evaluate.samples": 100}
        report = qdist.run(recipe, out=ROOT / "out" / "verdicts" / str(seed), workers=1, settings=sizes)
        (verdict,) = report.verdicts.values()
        yield recipe, report.models["born"]["correlation_rmse_uncorrected"], verdict.chance, verdict.consistent


if __name__ == "__main__":
    print_table(["recipe", "correlation RMSE", "chance", "consistent"], rows())
