"""A causal transformer over the sites in order, with cached keys and values for sampling."""

from typing import Self

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.augmentation import SpinRotations
from qdist.models.records.base import Batch, RecordModel, draw_categorical
from qdist.models.records.conditioning import GraphEncoder
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings

_CACHE_BYTES = 256 << 20


class TransformerSettings(Settings):
    """The defaults are GPT-2's shape at 0.8 million parameters, as in the Born machine paper."""

    width: int = Field(128, ge=4, le=4096)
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

    def forward(self, hidden: Tensor, cache: Tensor | None = None) -> Tensor:
        """`cache` (2, B, heads, sites so far, ·) takes the one new site's key and value in its last place."""
        projected = self.qkv(hidden).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        query, key, value = projected
        if cache is not None:
            cache[..., -1:, :] = projected[1:]
            query, (key, value) = query.to(cache.dtype), cache
        attended = F.scaled_dot_product_attention(query, key, value, is_causal=cache is None)
        hidden = hidden + self.dropout(self.merge(attended.transpose(1, 2).flatten(2)))
        return hidden + self.dropout(self.mlp(hidden))


class Transformer(RecordModel):
    """A missing token is read as a letter of its own and adds nothing to the loss."""

    settings_type = TransformerSettings
    settings: TransformerSettings
    likelihood_name = "nll"
    takes_missing = True

    def __init__(self, space: RecordSpace, settings: TransformerSettings) -> None:
        super().__init__(space, settings)
        width = settings.width
        self.tokens = nn.Embedding(space.tokens + 1, width)
        self.positions = nn.Parameter(torch.randn(space.sites, width))
        self.graph = GraphEncoder(space, 32, 3) if space.geometry.conditions else None
        self.site_input = nn.Linear(32, width) if self.graph else None
        self.blocks = nn.ModuleList(_Block(settings) for _ in range(settings.layers))
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, space.tokens))
        self.augment = SpinRotations(space)

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: TransformerSettings, shots: int) -> Overrides:
        batch = 32 if space.alphabet else 128
        steps = int(np.clip(6 * shots // batch, 200, 3000))
        return {"steps": steps, "batch": batch, "group": 16, "average": 0.99, "validate_every": steps // 10}

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        if self.graph:
            self.graph.features.prepare(conditions)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [parameter for parameter in self.blocks.parameters() if parameter.ndim == 2]

    def loss(self, batch: Batch) -> Tensor:
        return self._nll(self.augment(batch), batch.conditions)

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        return self._nll(batch.records, batch.conditions)

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        settings, sites, device = self.settings, self.space.sites, conditions.device
        context, drawn = self._context(conditions[None])[0], []
        at_once = int(np.clip(_CACHE_BYTES // (8 * settings.layers * sites * settings.width), 1, 512))
        for start in range(0, shots, at_once):
            count = min(at_once, shots - start)
            caches = context.new_empty(
                settings.layers, 2, count, settings.heads, sites, settings.width // settings.heads
            )
            records = torch.full((count, sites + 1), self.space.tokens, device=device)
            for site in range(sites):
                hidden = self.tokens(records[:, site : site + 1]) + context[site]
                for block, cache in zip(self.blocks, caches, strict=True):
                    hidden = block(hidden, cache[..., : site + 1, :])
                probabilities = self.output(hidden[:, 0]).float().softmax(-1)
                records[:, site + 1] = draw_categorical(
                    probabilities, torch.rand(count, generator=generator, device=device)
                )
            drawn.append(records[:, 1:])
        return torch.cat(drawn)

    def _context(self, conditions: Tensor) -> Tensor:
        """(G, L, width)"""
        if self.graph is None or self.site_input is None:
            return self.positions.expand(len(conditions), -1, -1)
        with torch.autocast(conditions.device.type, enabled=False):
            return self.positions + self.site_input(self.graph(conditions)[0])

    def _nll(self, records: Tensor, conditions: Tensor) -> Tensor:
        previous = F.pad(records[..., :-1], (1, 0), value=MISSING).clamp(max=self.space.tokens)
        hidden = (self.tokens(previous) + self._context(conditions)[:, None]).flatten(0, 1)
        for block in self.blocks:
            hidden = block(hidden)
        logits = self.output(hidden).float().flatten(0, 1)
        return (
            F.cross_entropy(logits, records.flatten(), ignore_index=MISSING, reduction="none")
            .view(records.shape)
            .sum(-1)
        )
