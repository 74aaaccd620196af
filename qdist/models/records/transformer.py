"""A causal transformer over the sites in order, with cached keys and values for sampling."""

from typing import Any, Literal, Self

from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.attention import attend, attend_on_cpu
from qdist.models.records.autoregressive import Autoregressive, AutoregressiveSettings
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides


class TransformerSettings(AutoregressiveSettings):
    """The defaults are GPT-2's shape at 0.8 million parameters, as in the Born machine and QuaDiM papers."""

    preset: Literal["tuned", "llm4qpe", "rydberggpt"] = "tuned"
    """The QuaDiM paper's two baselines: AdamW, no symmetries, and conditions through one FFN or a graph network."""
    layers: int = Field(4, ge=1, le=64)
    heads: int = Field(4, ge=1)
    dropout: float = Field(0, ge=0, lt=1)

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"model.width={self.width} must be a multiple of model.heads={self.heads}")
        return self


class _Block(nn.Module):
    def __init__(self, settings: TransformerSettings) -> None:
        super().__init__()
        width, self.heads = settings.width, settings.heads
        self.qkv = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )
        self.dropout = nn.Dropout(settings.dropout)

    def forward(self, hidden: Tensor, cache: Tensor | None = None, site: int = 0) -> Tensor:
        """On all sites; or on one, with a `cache` of those before it."""
        projected = self.qkv(hidden).unflatten(-1, (3, self.heads, -1))
        if cache is None:
            query, key, value = projected.permute(2, 0, 3, 1, 4)
            attended = F.scaled_dot_product_attention(query, key, value, is_causal=True).transpose(1, 2)
        else:
            attended = (attend_on_cpu if cache.is_cpu else attend)(projected[:, 0], cache, site)[:, None]
        hidden = hidden + self.dropout(self.merge(attended.flatten(2)))
        return hidden + self.dropout(self.mlp(hidden))


class Transformer(Autoregressive):
    settings_type = TransformerSettings
    settings: TransformerSettings

    def __init__(self, space: RecordSpace, settings: TransformerSettings) -> None:
        super().__init__(space, settings)
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.layers))

    @classmethod
    def defaults(cls, space: RecordSpace, shots: int, given: Overrides) -> Overrides:
        if given.get("preset", "tuned") != "tuned":
            return {"conditioning": "global" if given["preset"] == "llm4qpe" else "graph", "augment": False}
        return super().defaults(space, shots, given)

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: Any, shots: int) -> Overrides:
        plain = {} if settings.preset == "tuned" else {"optimizer": "adamw", "learning_rate": 1e-3}
        return {**super().training_defaults(space, settings, shots), **plain}

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.blocks.parameters() if parameter.ndim == 2]

    def all_sites(self, hidden: Tensor) -> Tensor:
        for block in self.blocks:
            hidden = block(hidden)
        return hidden

    def start(self, shots: int) -> Tensor:
        settings = self.settings
        shape = (settings.layers, 2, shots, settings.heads, self.space.sites, settings.width // settings.heads)
        return self.positions.new_empty(shape)

    def next_site(self, hidden: Tensor, memory: Tensor, site: int) -> Tensor:
        for block, cache in zip(self.blocks, memory, strict=True):
            hidden = block(hidden, cache, site)
        return hidden
