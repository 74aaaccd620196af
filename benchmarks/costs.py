"""What the cost model in docs/cluster.md is made of.

python -m benchmarks.costs
"""

import pickle
import tempfile
import time
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import torch
from torch.utils.flop_counter import FlopCounterMode

import qdist
from benchmarks.harness import print_table, random_chains, timed
from qdist.environment import tune_own_process
from qdist.shadows.estimator import ShadowEstimator
from qdist.training.batches import record_shares
from qdist.training.feeds import RecordFeed
from qdist.training.fitting import keep_shots
from qdist.training.holdout import Holdout
from qdist.training.planning import planned, require_trainable
from qdist.training.world import World


def costs(folder):
    dataset = random_chains(folder / "dataset", 100, 1000, 4096)
    run = qdist.train(dataset, model="quadim", out=folder / "run", settings={"train.steps": 1})
    training, model = run.config.train, run.load_model().train()
    start = time.process_time()
    require_trainable(planned(dataset, "quadim", None)[0], dataset)
    feed = RecordFeed(dataset, holdout := Holdout.of(dataset, training), training)
    feed.prepare(model)
    feed.save(folder)
    keep_shots(dataset, folder)
    yield ("CPU s of rank 0's looks at a million shots", (time.process_time() - start) * 1e6 / dataset.shots().sum())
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
    for ranks in (8, 64, 512):
        yield (
            f"million shots a CPU second that one of {ranks} ranks feeds",
            fed(dataset, holdout, training, ranks) / 1e6,
        )


def fed(dataset, holdout, training, ranks):
    """One rank's work on its windows: reading, shuffling, dealing out, and packing and unpacking what travels."""

    class OneOfMany(World):
        """The others' windows are as large as its own, so it gets back as much as it gives."""

        def gathered(self, own):
            return [own]

        def exchanged(self, parcels):
            return [pickle.loads(pickle.dumps(parcel, pickle.HIGHEST_PROTOCOL)) for parcel in parcels]

    world = OneOfMany(0, ranks)
    readers = SimpleNamespace(world=world, dataset=dataset, holding=lambda _: dataset)
    shares = record_shares(readers, holdout, training.model_copy(update={"batch": 4096 * ranks, "steps": 10**6}))
    start = time.process_time()
    shots = sum(int(share.parts[0].shots.sum()) for share in islice(shares, 1024))
    return shots / (time.process_time() - start)


if __name__ == "__main__":
    tune_own_process()
    with tempfile.TemporaryDirectory() as scratch:
        print_table(["cost", ""], costs(Path(scratch)))
