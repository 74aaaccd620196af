"""What the trainer needs from any model, of records or of maps."""

from typing import Any, ClassVar

from torch import nn

from qdist.settings import Overrides, Settings


class Model(nn.Module):
    settings_type: ClassVar[type[Settings]] = Settings
    """Its `model.*` settings. Those under `sampler` may be changed after training."""

    def __init__(self, space: Any, settings: Any) -> None:
        super().__init__()
        self.space = space
        self.settings = settings

    @classmethod
    def defaults(cls, space: Any, shots: int, given: Overrides) -> Overrides:
        """The `model.*` settings that suit so many training shots, where the user has `given` no other."""
        return {}

    @classmethod
    def varieties(cls, space: Any, given: Overrides) -> dict[str, Overrides]:
        """Settings between which short trials choose, by a name for the summary. The likeliest comes first."""
        return {}

    @classmethod
    def training_defaults(cls, space: Any, settings: Any, shots: int) -> Overrides:
        """The `train.*` settings that suit this model on so many training shots. May refuse the space."""
        return {}

    @classmethod
    def default_folds(cls, space: Any, shots: int, states: int) -> int:
        """`train.folds` for so many training states. May refuse them."""
        return 0

    @classmethod
    def variant(cls, settings: Any) -> "type[Model]":
        """The subclass to build, where some settings give a model more capabilities."""
        return cls

    def hidden_matrices(self) -> list[nn.Parameter]:
        """The weights of hidden linear maps, which Muon updates; AdamW takes the rest."""
        return []


def matrices_named(module: nn.Module, *parts: str) -> list[nn.Parameter]:
    """The weights, and no biases, whose names hold one of these `parts`."""
    return [p for name, p in module.named_parameters() if p.ndim > 1 and any(part in name for part in parts)]
