"""The DeepSpeed engine around a model."""

import contextlib
import logging
import sys
from typing import Any

import torch
from torch import Tensor, nn

from qdist.devices import precision
from qdist.environment import environment
from qdist.training.ranks import World
from qdist.training.settings import Training


class _Objective(nn.Module):
    """The engine calls `forward`, and a model has `loss`."""

    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, batch: Any, device: torch.device, bfloat16: bool) -> Tensor:
        with precision(device, bfloat16):
            return self.model.loss(batch)


def make_engine(model: nn.Module, optimizer: torch.optim.Optimizer, training: Training, world: World) -> Any:
    # Its log goes to whatever is stdout at import, and stdout is for results.
    with environment({"DS_ACCELERATOR": world.device.type}), contextlib.redirect_stdout(sys.stderr):
        logging.disable(logging.WARNING)
        try:
            import deepspeed
        finally:
            logging.disable(logging.NOTSET)
    deepspeed.utils.logger.setLevel(logging.ERROR)
    # Otherwise a CPU run first spends a minute compiling this, and needs a compiler.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    # It keeps groups from an earlier run in this process, whose process group is closed.
    deepspeed.comm.comm.cdb = deepspeed.utils.groups._WORLD_GROUP = None
    config = {
        "train_micro_batch_size_per_gpu": max(1, training.batch // (world.size * training.accumulate)),
        "gradient_accumulation_steps": training.accumulate,
        "gradient_clipping": training.clip,
        "zero_optimization": {"stage": 0},
        "steps_per_print": sys.maxsize,
    }
    return deepspeed.initialize(model=_Objective(model), optimizer=optimizer, config=config)[0]
