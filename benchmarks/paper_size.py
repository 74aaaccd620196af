"""The two papers' own networks, `model.preset=paper`, trained on a GPU. Repeating the command resumes it.

python -m benchmarks.paper_size heisenberg-10 --passes 100
python -m benchmarks.paper_size kerr --steps 4000 --batch 128

They are scored as in `benchmarks.quadim_paper` and `benchmarks.wigner_paper`, and lie in those two's folders.
"""

import argparse
import json

from benchmarks import quadim_paper, wigner_paper
from qdist.environment import tune_own_process
from qdist.settings import stated


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("recipe")
    parser.add_argument("--steps", type=int, help="of training")
    parser.add_argument("--batch", type=int)
    parser.add_argument("--passes", type=int, default=2000, help="denoising steps for each sample")
    parser.add_argument("--samples", type=int, default=10_000, choices=quadim_paper.SIZES)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    training = stated(steps=options.steps, batch=options.batch) | {"accumulate": 1, "validate_every": 1000}
    settings = {"model.preset": "paper", "train": training | {"log_every": 100}}
    if options.recipe in wigner_paper.EXPERIMENTS:
        wigner_paper.compare(options.recipe, {"swin-paper": ("swin", settings)})
    else:
        sampler = {"steps": options.passes}
        cell = quadim_paper.Cell("paper", options.recipe, "quadim", settings, sampler=sampler, samples=options.samples)
        print(json.dumps(quadim_paper.measure(cell, options.workers)))


if __name__ == "__main__":
    tune_own_process()
    main()
