"""The training loop. It is the same for one rank or many, on CPUs or GPUs, and for every model."""

import math
import time
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch

from qdist.devices import has_bfloat16, without_tf32
from qdist.errors import QdistError
from qdist.models.base import Model
from qdist.progress import progress
from qdist.tracking import Tracker
from qdist.training.batch_norm import SharedStatistics
from qdist.training.batches import Share
from qdist.training.checkpoints import TrainingState
from qdist.training.engine import Engine
from qdist.training.feeds import Feed
from qdist.training.optimizer import learning_rate
from qdist.training.runs import CHECKPOINT
from qdist.training.settings import Training
from qdist.training.stopping import stop_requests
from qdist.training.world import World

_AGREE_EVERY = 4
"""Steps at which ranks on GPUs ask each other whether to stop, which makes the host wait. The others always ask."""
Inputs = list[tuple[Any, torch.Tensor]]
"""For each part of a share: the model's input, and which of its shots count."""


class Trainer:
    def __init__(self, model: Model, feed: Feed, training: Training, out: Path, world: World) -> None:
        self.model, self.feed, self.training, self.out, self.world = model.to(world.device), feed, training, out, world
        self.average: Any = deepcopy(model).eval()
        automatic = training.precision == "auto" and world.device.type == "cuda" and has_bfloat16(world.device)
        self.bfloat16 = automatic or training.precision == "bfloat16"
        self.state, moments = TrainingState(), None
        if world.leader_does((out / CHECKPOINT).exists):
            self.state, weights, average, moments = world.each_does(lambda: TrainingState.load(out))
            model.load_state_dict(weights)
            self.average.load_state_dict(average)
        self.statistics = SharedStatistics(model, world)
        self.engine = Engine(model, training, world)
        self.weights, self.averaged = tuple(model.parameters()), tuple(self.average.parameters())
        if moments:
            self.engine.load_moments(moments, self._idle_step)

    def run(self, tracker: Tracker, title: str) -> TrainingState:
        training, state, world = self.training, self.state, self.world
        for row in state.history:
            tracker.log(row)
        loss = torch.tensor(state.pending[0] * world.leads, device=world.device)
        shots, waited, clock = state.pending[1], 0.0, time.perf_counter()
        batches, silent = self.feed.batches(state.step), dict[str, Any]() if world.leads else {"disable": True}
        bar = progress(None, title, "step", total=training.steps, initial=state.step, mininterval=1, **silent, delay=0)
        with bar, without_tf32(), stop_requests() as requests:
            for step in range(state.step + 1, training.steps + 1):
                waited -= time.perf_counter()
                inputs = self._load(share := next(batches))
                waited += time.perf_counter()
                loss += self._step(step, share, inputs)
                shots, state.step = shots + share.shots, step
                bar.update()
                validates = step % training.validate_every == 0 or step == training.steps
                if validates or step % training.log_every == 0:
                    row = {
                        "step": step,
                        "loss": world.sum(loss).item() / shots,
                        "learning_rate": learning_rate(step - 1, training),
                    }
                    seconds = time.perf_counter() - clock
                    row |= {"shots_per_second": shots / seconds, "data_wait": waited / seconds}
                    row |= self._validate() if validates else {}
                    row["seconds"] = (
                        (state.history[-1]["seconds"] if state.history else 0) + time.perf_counter() - clock
                    )
                    self._require_finite(*row.values())
                    state.history.append(row)
                    tracker.log(row)
                    bar.set_postfix(
                        {name: row[name] for name in ("loss", "validation_loss") if name in row}, refresh=False
                    )
                    loss, shots, waited, clock = torch.zeros_like(loss), 0, 0.0, time.perf_counter()
                asks = world.size == 1 or world.device.type == "cpu" or step % _AGREE_EVERY == 0
                stops = asks and bool(
                    world.sum(torch.tensor(len(requests), device=world.device)) if world.size > 1 else requests
                )
                if validates or stops:
                    state.pending = world.sum(loss.clone()).item(), shots
                    self._checkpoint()
                if stops:
                    raise KeyboardInterrupt
        return state

    def _load(self, share: Share) -> Inputs:
        return [self.feed.batch(part, self.world.device) for part in share.parts]

    def _step(self, step: int, share: Share, inputs: Inputs) -> torch.Tensor:
        """Returns the summed loss of this rank's shots."""
        self.engine.set_learning_rate(learning_rate(step - 1, self.training))
        total = self._descend(share, inputs)
        with torch.no_grad(), self.engine.whole_weights():
            torch._foreach_lerp_(self.averaged, self.weights, 1 - min(self.training.average, step / (step + 9)))
        return total

    def _descend(self, share: Share, inputs: Inputs) -> torch.Tensor:
        world, total = self.world, torch.zeros((), device=self.world.device)
        for part, (batch, real) in zip(share.parts, inputs, strict=True):
            torch.manual_seed(int(part.seeds[0]))  # for a model that draws from torch's own generator, as dropout does
            self.statistics.counts = bool(part.shots.any())
            loss = (self.engine.loss(batch, self.bfloat16) * real).sum()
            self.engine.descend(loss * (world.size * len(inputs) / share.shots))  # it averages over all parts
            total += loss.detach()
        return total

    def _idle_step(self) -> None:
        share = next(self.feed.batches(0))
        self.engine.set_learning_rate(0)
        self._descend(share, self._load(share))
        _copy_buffers(self.average, self.model)

    def _validate(self) -> dict[str, float]:
        """Keep the latest weights, unless they are clearly worse on the held-out shots than the best so far.

        Picking the lowest loss would often pick an early, lucky checkpoint. The shots and their noise are the same
        each time, so two checkpoints are compared shot by shot.
        """
        state, world, groups = self.state, self.world, self.feed.validation
        _copy_buffers(self.model, self.average)
        owner = torch.from_numpy(np.repeat(np.arange(len(groups)) % world.size, groups.shots)).to(world.device)
        losses = torch.zeros(len(owner), dtype=torch.float64, device=world.device)
        mine = groups.share(world.rank, world.size)
        losses[owner == world.rank] = mine.each(self.average.loss, lambda some: self.feed.batch(some, world.device))
        losses = world.sum(losses).cpu()
        excess = losses - state.lowest.get("losses", losses)
        if excess.mean() <= 0:
            state.lowest = {"losses": losses}
        if kept := bool(excess.mean() <= 2 * excess.std(correction=0) / len(excess) ** 0.5):
            state.best = {name: tensor.clone() for name, tensor in self.average.state_dict().items()}
        return {"validation_loss": losses.mean().item(), "kept": kept}

    def _checkpoint(self) -> None:
        _copy_buffers(self.model, self.average)
        self._require_finite(
            self.state.pending[0], *(float(weight.sum()) for weight in map(torch.detach, self.averaged))
        )
        moments = self.engine.moments()
        with self.engine.whole_weights():
            self.world.leader_does(
                lambda: self.state.save(self.out, self.model.state_dict(), self.average.state_dict(), moments)
            )

    def _require_finite(self, *values: float) -> None:
        if not all(map(math.isfinite, values)):
            raise QdistError(
                f"the loss is not finite at step {self.state.step}; the last good checkpoint is kept. "
                "Repeat the command with a lower train.learning_rate."
            )


def _copy_buffers(source: Model, target: Model) -> None:
    for taken, put in zip(source.buffers(), target.buffers(), strict=True):
        put.copy_(taken)
