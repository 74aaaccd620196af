"""The DeepSpeed engine around a model. Whatever ZeRO spreads over the ranks, this gives whole."""

import contextlib
import logging
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor, nn

from qdist.devices import precision
from qdist.environment import environment
from qdist.errors import QdistError, first_line
from qdist.models.base import Model
from qdist.settings import merge
from qdist.training.optimizer import MuonAdamW
from qdist.training.settings import Training
from qdist.training.world import World

Moments = dict[int, dict[str, Tensor]]
"""The optimizer's state for each parameter, numbered through its groups."""
_ADAM = ("exp_avg", "exp_avg_sq")


class _Objective(nn.Module):
    """The engine calls `forward`, and a model has `loss`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Any, zero: Tensor, bfloat16: bool) -> Tensor:
        """Stage 3 lets go of the weights once the inputs have their gradients, so one input must want one."""
        with precision(zero.device, bfloat16):
            return self.model.loss(batch) + zero


class Engine:
    def __init__(self, model: Model, training: Training, world: World) -> None:
        self.model, self.stage, self.deepspeed = model, training.zero, _import_deepspeed(world)
        self.optimizer = MuonAdamW(
            [p for p in model.parameters() if p.requires_grad], model.hidden_matrices(), training
        )
        self.trained = [parameter for group in self.optimizer.param_groups for parameter in group["params"]]
        # At stage 0 DeepSpeed would clip one parameter at a time, which on a GPU is three launches for each.
        self.clip = 0 if self.stage else training.clip
        objective, parts = _Objective(model), world.size * training.accumulate
        # A model reads its weights outside their modules' `forward`, so stage 3 gathers them all for a pass.
        self.deepspeed.utils.set_z3_leaf_modules(objective, [_Objective])
        buckets = dict.fromkeys(
            ["reduce_bucket_size", "allgather_bucket_size"], min(10**8, 2 * sum(map(torch.numel, self.trained)))
        )
        ours = {
            "train_micro_batch_size_per_gpu": max(1, training.batch // parts),
            "gradient_accumulation_steps": training.accumulate,
            "gradient_clipping": training.clip if self.stage else 0,
            # Its own linear layer would replace torch's for the rest of the process.
            "zero_optimization": {"stage": self.stage, "memory_efficient_linear": False},
            "zero_allow_untested_optimizer": True,
            "zero_force_ds_cpu_optimizer": False,
            "steps_per_print": sys.maxsize,
        }
        untimed = {"throughput": {"enabled": False}}  # that timer waits for a GPU twice a step
        config = merge({"zero_optimization": buckets, "timers": untimed}, training.deepspeed, ours)
        try:
            self.engine = self.deepspeed.initialize(model=objective, optimizer=self.optimizer, config=config)[0]
        except ValueError as error:
            raise QdistError(f"DeepSpeed refuses its config ({first_line(error)}); mend train.deepspeed.") from error

    def loss(self, batch: Any, bfloat16: bool) -> Tensor:
        return self.engine(batch, torch.zeros((), device=self.engine.device, requires_grad=self.stage == 3), bfloat16)

    def descend(self, loss: Tensor) -> None:
        """For each part of a batch. The last one takes the step."""
        self.engine.backward(loss)
        if self.clip and self.engine.is_gradient_accumulation_boundary():
            nn.utils.clip_grad_norm_(self.trained, self.clip)
        self.engine.step()

    def set_learning_rate(self, rate: float) -> None:
        for group in self.optimizer.param_groups:
            group["lr"] = rate

    @contextlib.contextmanager
    def whole_weights(self) -> Iterator[None]:
        """Every rank must enter, as it must call the next two."""
        with (
            self.deepspeed.zero.GatheredParameters(list(self.model.parameters()))
            if self.stage == 3
            else contextlib.nullcontext()
        ):
            yield

    def moments(self) -> Moments:
        if not self.stage:
            return self.optimizer.state_dict()["state"]
        self._link()
        whole, step = (
            self.deepspeed.utils.safe_get_full_optimizer_state,
            next(iter(self.optimizer.state.values()))["step"],
        )
        return {n: {key: whole(p, key) for key in _ADAM} | {"step": step} for n, p in enumerate(self.trained)}

    def load_moments(self, moments: Moments, idle_step: Callable[[], Any]) -> None:
        """ZeRO makes room for them only in a step, so it takes one that changes no weight."""
        if not self.stage:
            return self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})
        idle_step()
        self._link()
        for number, parameter in enumerate(self.trained):
            for key in _ADAM:
                values = moments[number][key].to(parameter.device)
                self.deepspeed.utils.safe_set_full_optimizer_state(parameter, values, key)
        for state in self.optimizer.state.values():
            state["step"].copy_(moments[0]["step"])

    def _link(self) -> None:
        if self.stage < 3:  # DeepSpeed ties only the first group's moments to their parameters by itself
            self.engine.optimizer._relink_hp_params_optimizer_state()


def _import_deepspeed(world: World) -> Any:
    # Its log goes to whatever is stdout at import, and stdout is for results.
    with environment({"DS_ACCELERATOR": world.device.type}), contextlib.redirect_stdout(sys.stderr):
        before = logging.root.manager.disable
        logging.disable(logging.WARNING)
        try:
            import deepspeed
        finally:
            logging.disable(before)
    deepspeed.utils.logger.setLevel(logging.ERROR)
    # Otherwise a CPU run probes a compiler, aloud in a notebook, and then spends a minute compiling this.
    deepspeed.ops.__compatible_ops__ = {"deepspeed_shm_comm": False}
    # It keeps groups from an earlier run in this process, whose process group is closed.
    deepspeed.comm.comm.cdb = deepspeed.utils.groups._WORLD_GROUP = None
    return deepspeed
