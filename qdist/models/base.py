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


class SizedByFit(nn.Module):
    """Its arrays are empty at first, and take the shapes of those that are loaded."""

    def load_state_dict(self, state_dict: Any, *arguments: Any, **keywords: Any) -> Any:
        for name, own in (*self.named_parameters(), *self.named_buffers()):
            given = state_dict.get(name, own).shape
            own.data = own.new_empty([size or fitted for size, fitted in zip(own.shape, given, strict=False)])
        return super().load_state_dict(state_dict, *arguments, **keywords)


def matrices_named(module: nn.Module, *parts: str) -> list[nn.Parameter]:
    """The weights, and no biases, whose names hold one of these `parts`."""
    return [p for name, p in module.named_parameters() if p.ndim > 1 and any(part in name for part in parts)]
