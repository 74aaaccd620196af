"""All that a run needs to go on, in one safetensors file.

DeepSpeed's own checkpoints are pickles, which a run from someone else must never make us load.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors.torch import save
from torch import Tensor, nn

from qdist.files import write_file
from qdist.training.runs import CHECKPOINT, read_tensors


@dataclass
class TrainingState:
    model: nn.Module
    average: nn.Module
    """The moving average of `model`."""
    optimizer: torch.optim.Optimizer
    best: dict[str, Tensor] = field(default_factory=dict)
    """The average that validation has chosen."""
    lowest: dict[str, Tensor] = field(default_factory=dict)
    """The `losses` of the held-out shots when their mean was lowest."""
    history: list[dict[str, Any]] = field(default_factory=list)

    @property
    def step(self) -> int:
        return self.history[-1]["step"] if self.history else 0

    def save(self, folder: Path) -> None:
        parts = {"model": self.model.state_dict(), "average": self.average.state_dict(), "best": self.best}
        parts["lowest"] = self.lowest
        parts |= {f"optimizer{index}": state for index, state in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        write_file(folder / CHECKPOINT, serialise(tensors, {"history": json.dumps(self.history)}))

    def restore(self, folder: Path) -> None:
        if not (folder / CHECKPOINT).exists():
            return
        tensors, metadata = read_tensors(folder / CHECKPOINT)
        parts: dict[str, dict[str, Tensor]] = {}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        self.model.load_state_dict(parts.pop("model"))
        self.average.load_state_dict(parts.pop("average"))
        self.best, self.lowest, self.history = parts.pop("best"), parts.pop("lowest"), json.loads(metadata["history"])
        moments = {int(part.removeprefix("optimizer")): state for part, state in parts.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": moments})


def serialise(tensors: dict[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    return save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}, metadata)
