"""QuaDiM's settings, and the paper's values for them."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator

from qdist.models.records.bloch.network import BlochSettings
from qdist.settings import Settings, merge

DIFFUSION_STEPS = 2000
"""The paper's T."""

_PAPER = {
    "width": 128,
    "layers": 4,
    "heads": 4,
    "position": "absolute",
    "sampler": {"method": "ancestral", "steps": DIFFUSION_STEPS, "order": 1},
}


class Sampler(Settings):
    method: Literal["ddim", "ancestral"] = "ddim"
    steps: int = Field(12, ge=1, le=DIFFUSION_STEPS)
    """Passes through the network for each sample."""
    order: int = Field(3, ge=1, le=3)
    """Of DDIM's multistep rule; 1 is plain DDIM."""
    until: float = Field(1, gt=0, le=1)
    """The share of the denoising path to walk before rounding to tokens."""


class QuadimSettings(Settings):
    preset: Literal["tuned", "paper"] = "tuned"
    network: Literal["transformer", "bloch"] = "transformer"
    """For qubits `bloch` is chosen, unless one of the transformer's settings below is given."""
    bloch: BlochSettings = BlochSettings()
    width: int = Field(48, ge=4, le=4096)
    layers: int = Field(3, ge=1, le=64)
    heads: int = Field(4, ge=1)
    position: Literal["auto", "relative", "absolute", "none"] = "auto"
    """`auto` is `relative` where the dataset declares `relabelling`, and else adds `absolute` to it."""
    encoder_width: int = Field(32, ge=4, le=1024)
    encoder_rounds: int = Field(3, ge=0, le=64)
    sampler: Sampler = Sampler()

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        return merge(_PAPER, given) if isinstance(given, dict) and given.get("preset") == "paper" else given

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.width % (2 * self.heads):
            raise ValueError(f"model.width={self.width} must be a multiple of twice model.heads={self.heads}")
        if self.preset == "paper" and self.position not in ("absolute", "none"):
            raise ValueError("with model.preset=paper, model.position must be absolute or none")
        if self.preset == "paper" and self.network == "bloch":
            raise ValueError("with model.preset=paper, model.network must be transformer")
        return self
