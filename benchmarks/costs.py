"""What the cost model in docs/cluster.md is made of.

python -m benchmarks.costs
"""

import tempfile
from pathlib import Path

import torch
from torch.utils.flop_counter import FlopCounterMode

import qdist
from benchmarks.harness import print_table, random_chains, timed
from qdist.environment import tune_own_process
from qdist.shadows.estimator import ShadowEstimator
from qdist.training.feeds import RecordFeed
from qdist.training.holdout import Holdout


def costs(folder):
    dataset = random_chains(folder / "dataset", 100, 1000, 4096)
    run = qdist.train(dataset, model="quadim", out=folder / "run", settings={"train.steps": 1})
    training, model = run.config.train, run.load_model().train()
    feed = RecordFeed(dataset, holdout := Holdout.of(dataset, training), training)
    with FlopCounterMode(display=False) as step:
        model.loss(feed.batch(next(feed.batches(0)).parts[0], torch.device("cpu"))[0]).sum().backward()
    yield "MFLOP to train on a shot", step.get_total_flops() / training.batch / 1e6
    with FlopCounterMode(display=False) as draw, torch.no_grad():
        model.eval().sample(torch.tensor(dataset.conditions[0]).float(), 512, torch.Generator())
    yield "MFLOP to draw one", draw.get_total_flops() / 512e6
    yield "MB of a gradient", 4e-6 * sum(map(torch.numel, model.parameters()))
    tally = ShadowEstimator(dataset.space).tally(next(dataset.blocks())[1])
    yield "MB of a tally of all pairs", tally.tables[0].nbytes / 1e6
    yield "ms to add a tally", 1e3 * min(timed(tally.__add__, tally)[0] for _ in range(20))
    shares = RecordFeed(dataset, holdout, training.model_copy(update={"batch": 32_768, "steps": 100})).batches(0)
    seconds, shots = timed(sum, (share.shots for share in shares))
    yield "million shots a second that a rank reads and shuffles", shots / seconds / 1e6


if __name__ == "__main__":
    tune_own_process()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["cost", ""], costs(Path(scratch)))
