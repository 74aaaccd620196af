"""Short trainings that choose between a model's settings, where the shape of the data leaves doubt."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from qdist.progress import progress
from qdist.shards.dataset import RecordDataset
from qdist.training.feeds import RecordFeed
from qdist.training.holdout import Holdout
from qdist.training.optimizer import MuonAdamW, learning_rate
from qdist.training.runs import RunConfig

_SHARE_OF_STEPS = 0.25
_FEWEST_STEPS = 50


def best_of(configs: Sequence[RunConfig], dataset: RecordDataset) -> RunConfig:
    """The first, unless another clearly does better on held-out shots."""
    if len(configs) == 1 or configs[0].train.steps * _SHARE_OF_STEPS < _FEWEST_STEPS:
        return configs[0]
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        losses = np.array([_held_out_losses(config, dataset) for config in progress(configs, "trials", "model")])
    excess = losses - losses[0]
    best = configs[int(np.argmin(excess.mean(1) + excess.std(1) / np.sqrt(excess.shape[1])))]
    outcomes = tuple(f"{config.variety}: {own.mean():.3f}" for config, own in zip(configs, losses, strict=True))
    return best.model_copy(update={"trials": outcomes})


def _held_out_losses(config: RunConfig, dataset: RecordDataset) -> np.ndarray:
    """Of two members, after a share of the steps."""
    training = config.train.model_copy(update={"steps": int(config.train.steps * _SHARE_OF_STEPS), "accumulate": 1})
    torch.default_generator.manual_seed(training.seed)  # torch.manual_seed would reach the user's GPUs too
    model = config.make_model({"members": 2})
    feed = RecordFeed(dataset, Holdout.of(dataset, training, 0 if training.folds else None), training)
    feed.prepare(model)
    optimizer = MuonAdamW(list(model.parameters()), model.hidden_matrices(), training)
    load = partial(feed.batch, device=torch.device("cpu"))
    for step, share in enumerate(feed.batches(0)):
        batch, real = load(share.parts[0])
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(step, training)
        optimizer.zero_grad()
        model.loss(batch)[real].mean().backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), training.clip or np.inf)
        optimizer.step()
    return np.nan_to_num(feed.validation.each(model.eval().loss, load).numpy(), nan=1e9)
