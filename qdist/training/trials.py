"""Short trainings that choose between a model's settings, where the shape of the data leaves doubt."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from qdist.models.capabilities import FitsTimes
from qdist.progress import progress
from qdist.shards.dataset import RecordDataset
from qdist.training.feeds import Fitted, RecordFeed
from qdist.training.holdout import Holdout
from qdist.training.optimizer import MuonAdamW, learning_rate
from qdist.training.runs import RunConfig

_SHARE_OF_STEPS = 0.25
_FEWEST_STEPS = 50
_MISFIT = 0.02


def chosen(configs: Sequence[RunConfig], dataset: RecordDataset) -> tuple[RunConfig, Fitted | None]:
    """A law of motion, which comes first if at all, is tried in full. It wins if it predicts shots it never saw."""
    if not issubclass(configs[0].model_class, FitsTimes):
        return best_of(configs, dataset), None
    with torch.random.fork_rng(devices=[]):
        model, holdout = configs[0].make_model(), Holdout.for_run(dataset, configs[0])
        fitted, horizon = Fitted.of(model, RecordFeed(dataset, holdout, configs[0].train)), model.horizon
    if horizon.misfit <= _MISFIT and horizon.predicts:
        reason = "one Hamiltonian describes the shots, and its fit to the earlier times predicts the later ones"
        return configs[0].model_copy(update={"reason": reason}), fitted
    fault = (
        f"missed the shots by {horizon.misfit:.2g}" if horizon.misfit > _MISFIT else "did not predict the later times"
    )
    best = best_of(configs[1:], dataset)
    return best.model_copy(update={"reason": f"{best.reason}, and a fit of {configs[0].model_name} {fault}"}), None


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
