"""Swin's settings, and the paper's values for them."""

from typing import Any, Literal, Self

from pydantic import Field, PositiveInt, model_validator

from qdist.settings import Settings, merge

_PAPER = {"width": 48, "depths": (2, 2, 6, 2), "heads": 3, "mlp_ratio": 4}


class SwinSettings(Settings):
    preset: Literal["tuned", "paper"] = "tuned"
    protocol: Literal["direct", "stepwise"] = "direct"
    """All rates to the clean map in one pass; or the lowest rate alone, back through time in steps of `step`."""
    step: float = Field(0.1, gt=0)
    width: int = Field(16, ge=2, le=512, multiple_of=2)
    depths: tuple[PositiveInt, ...] = Field((2, 2, 2), min_length=1, max_length=6)
    heads: int = Field(1, ge=1)
    """In the first stage. They double with the width."""
    window: int = Field(6, ge=2)
    mlp_ratio: int = Field(2, ge=1, le=8)

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("preset") != "paper":
            return given
        return merge(_PAPER, {"window": 6 if given.get("protocol") == "stepwise" else 8}, given)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"model.width={self.width} must be a multiple of model.heads={self.heads}")
        return self
