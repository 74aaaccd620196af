"""The training loop. It is the same for one rank or many, on CPUs or GPUs, and for every model."""

import math
import time
from copy import deepcopy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from qdist.devices import has_bfloat16
from qdist.errors import QdistError
from qdist.models.base import Model
from qdist.tracking import Tracker
from qdist.training.batches import Groups
from qdist.training.checkpoints import TrainingState
from qdist.training.engine import make_engine
from qdist.training.feeds import Feed
from qdist.training.optimizer import MuonAdamW, learning_rate
from qdist.training.ranks import World
from qdist.training.settings import Training


class Trainer:
    def __init__(self, model: Model, feed: Feed, training: Training, out: Path, world: World) -> None:
        self.feed, self.training, self.out, self.world = feed, training, out, world
        model.to(world.device)
        self.average: Any = deepcopy(model).eval()
        optimizer = MuonAdamW([p for p in model.parameters() if p.requires_grad], model.hidden_matrices(), training)
        self.state = TrainingState(model, self.average, optimizer)
        self.state.restore(out)
        self.engine = make_engine(model, optimizer, training, world)
        automatic = training.precision == "auto" and world.device.type == "cuda" and has_bfloat16(world.device)
        self.bfloat16 = automatic or training.precision == "bfloat16"
        self.weights, self.averaged = tuple(model.parameters()), tuple(self.average.parameters())

    def run(self, tracker: Tracker, title: str) -> TrainingState:
        training, state = self.training, self.state
        batches = self.feed.batches(state.step)
        loss, shots, clock = torch.zeros((), device=self.world.device), 0, time.perf_counter()
        silent: Any = {} if self.world.leads else {"disable": True}
        with tqdm(desc=title, total=training.steps, initial=state.step, unit="step", mininterval=1, **silent) as bar:
            for step, groups in zip(range(state.step + 1, training.steps + 1), batches, strict=False):
                loss += self._step(step, groups)
                shots += int(groups.shots.sum())
                bar.update()
                validates = step % training.validate_every == 0 or step == training.steps
                if not (validates or step % training.log_every == 0):
                    continue
                row = {"step": step, "loss": self.world.sum(loss).item() / shots}
                row["learning_rate"] = learning_rate(step - 1, training)
                row["shots_per_second"] = shots / (time.perf_counter() - clock)
                if validates:
                    row |= self._validate()
                row["seconds"] = (state.history[-1]["seconds"] if state.history else 0) + time.perf_counter() - clock
                self._record(row)
                tracker.log(row)
                bar.set_postfix({name: row[name] for name in ("loss", "validation_loss") if name in row}, refresh=False)
                loss, shots, clock = torch.zeros_like(loss), 0, time.perf_counter()
        return state

    def _step(self, step: int, groups: Groups) -> torch.Tensor:
        """Returns the summed loss of this rank's shots."""
        training, world = self.training, self.world
        for group in self.state.optimizer.param_groups:
            group["lr"] = learning_rate(step - 1, training)
        parts, total = world.size * training.accumulate, torch.zeros((), device=world.device)
        for part in range(world.rank, parts, world.size):
            mine = groups.share(part, parts)
            torch.manual_seed(int(mine.seeds[0]))  # for a model that draws from torch's own generator, as dropout does
            batch, real = self.feed.batch(mine, world.device)
            loss = (self.engine(batch, world.device, self.bfloat16) * real).sum()
            self.engine.backward(loss * (parts / groups.shots.sum()))  # the engine averages over the parts
            self.engine.step()
            total += loss.detach()
        with torch.no_grad():
            torch._foreach_lerp_(self.averaged, self.weights, 1 - min(training.average, step / (step + 9)))
        return total

    def _validate(self) -> dict[str, float]:
        """Keep the latest weights, unless they are clearly worse on the held-out shots than the best so far.

        Picking the lowest loss would often pick an early, lucky checkpoint. The shots and their noise are the same
        each time, so two checkpoints are compared shot by shot.
        """
        state, world, groups = self.state, self.world, self.feed.validation
        for averaged, current in zip(self.average.buffers(), state.model.buffers(), strict=True):
            averaged.copy_(current)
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

    def _record(self, row: dict[str, float]) -> None:
        if not all(map(math.isfinite, row.values())):
            raise QdistError(
                f"the loss is not finite at step {row['step']}; the last good checkpoint is kept. "
                "Train to a new --out with a lower train.learning_rate."
            )
        self.state.history.append(row)
        if "validation_loss" in row and self.world.leads:
            self.state.save(self.out)
