"""All that a run needs to go on, in one safetensors file that fits any number of ranks and any ZeRO stage.

DeepSpeed's own checkpoints are pickles, which a run from someone else must never make us load.
"""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from safetensors.torch import save
from torch import Tensor

from qdist.files import write_file
from qdist.training.runs import CHECKPOINT, checkpoint_progress, read_tensors

Named = dict[str, Tensor]


@dataclass
class TrainingState:
    step: int = 0
    history: list[dict[str, Any]] = field(default_factory=list)
    pending: tuple[float, int] = (0.0, 0)
    """The summed loss and the shots since the last row of the history."""
    best: Named = field(default_factory=dict)
    """The average that validation has chosen."""
    lowest: Named = field(default_factory=dict)
    """The `losses` of the held-out shots when their mean was lowest."""

    def save(self, folder: Path, model: Named, average: Named, moments: dict[int, Named]) -> None:
        parts = {"model": model, "average": average, "best": self.best, "lowest": self.lowest}
        parts |= {f"optimizer{index}": state for index, state in moments.items()}
        tensors = {f"{part}/{name}": tensor for part, named in parts.items() for name, tensor in named.items()}
        progress = {name: json.dumps(getattr(self, name)) for name in ("step", "history", "pending")}
        write_file(folder / CHECKPOINT, serialise(tensors, progress))

    @classmethod
    def load(cls, folder: Path) -> tuple["TrainingState", Named, Named, dict[int, Named]]:
        """What `save` was given."""
        tensors, metadata = read_tensors(folder / CHECKPOINT)
        parts: dict[str, Named] = {"model": {}, "average": {}, "best": {}, "lowest": {}}
        for key, tensor in tensors.items():
            part, _, name = key.partition("/")
            parts.setdefault(part, {})[name] = tensor
        state = cls(**checkpoint_progress(metadata), best=parts.pop("best"), lowest=parts.pop("lowest"))
        model, average = parts.pop("model"), parts.pop("average")
        return state, model, average, {int(part.removeprefix("optimizer")): named for part, named in parts.items()}


def serialise(tensors: Named, metadata: dict[str, str] | None = None) -> bytes:
    return save({name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}, metadata)
