"""A transformer for QuaDiM that learns in minutes, for any tokens."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.base import Noise
from qdist.models.records.conditioning import GraphEncoder, PairEncoder
from qdist.models.records.quadim.posterior import CLEAN_LEVEL, PosteriorDenoiser
from qdist.models.records.quadim.settings import QuadimSettings
from qdist.schema.space import RecordSpace

_PAIR_WIDTH = 16


@dataclass(frozen=True)
class Context:
    sites: Tensor
    """(G, 1, L, width)"""
    pairs: Tensor
    """(layers, 2, G, heads, 1, L, L): each layer's attention bias, and its signed weights."""


class Layer(nn.Module):
    """A transformer layer whose attention also gets signed weights from the conditions.

    To first order a site's token follows Σ_j C_ij m_j over the other sites' mean spins m_j, with C_ij of either
    sign. A softmax alone is slow to learn that sum.
    """

    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(width, 3 * width, bias=False)
        self.merge = nn.Linear(width, width, bias=False)
        self.up = nn.Linear(width, 4 * width)
        self.down = nn.Linear(2 * width, width, bias=False)

    def forward(self, hidden: Tensor, bias: Tensor, signed: Tensor) -> Tensor:
        width = hidden.shape[-1:]
        projected = self.qkv(F.layer_norm(hidden, width)).unflatten(-1, (3, self.heads, -1))
        query, key, value = projected.permute(3, 0, 4, 1, 2, 5).contiguous()
        weights = (torch.add(bias, query @ key.mT, alpha=query.shape[-1] ** -0.5)).sigmoid() * signed
        hidden = hidden + self.merge((weights @ value).permute(0, 2, 3, 1, 4).flatten(-2))
        gate, linear = self.up(F.layer_norm(hidden, width)).chunk(2, -1)
        return hidden + self.down(F.silu(gate) * linear)


class TunedDenoiser(PosteriorDenoiser):
    def __init__(self, space: RecordSpace, settings: QuadimSettings) -> None:
        tokens, width = space.tokens, settings.width
        super().__init__(tokens)
        automatic = settings.position == "auto"
        absolute = settings.position == "absolute" or (automatic and "relabelling" not in space.symmetries)
        self.positions = nn.Parameter(0.3 * torch.randn(space.sites, width)) if absolute else 0
        self.graph = GraphEncoder(space, settings.encoder_width, settings.encoder_rounds)
        relative = automatic or settings.position == "relative"
        self.pairs = PairEncoder(space, settings.encoder_width, _PAIR_WIDTH) if relative else None
        self.site_input = nn.Linear(settings.encoder_width, width)
        self.pair_input = nn.Linear(_PAIR_WIDTH, 2 * settings.layers * settings.heads)
        self.token_input = nn.Linear(tokens, width, bias=False)
        self.level_input = nn.Linear(2, width, bias=False)
        self.layers = nn.ModuleList(Layer(width, settings.heads) for _ in range(settings.layers))
        self.output = nn.Linear(width, tokens)
        nn.init.zeros_(self.output.weight)
        nn.init.zeros_(self.output.bias)

    def prepare(self, conditions: np.ndarray) -> None:
        self.graph.features.prepare(conditions)

    def encode(self, conditions: Tensor, noise: Noise | None = None) -> Context:
        with torch.autocast(conditions.device.type, enabled=False):  # it is cheap, and sparse products need it
            sites, edges = self.graph(conditions)
            groups, length, _ = sites.shape
            pairs = self.pairs(sites, edges) if self.pairs else sites.new_zeros(groups, length, length, _PAIR_WIDTH)
            pairs = self.pair_input(pairs).view(groups, 1, length, length, len(self.layers), 2, -1)
            return Context(
                (0.3 * self.site_input(sites) + self.positions)[:, None],
                pairs.permute(4, 5, 0, 6, 1, 2, 3).contiguous(),
            )

    def log_prior(self, own: Tensor, level: Tensor, context: Context) -> Tensor:
        time = self.level_input(torch.stack([level, level**2 / CLEAN_LEVEL], -1) / CLEAN_LEVEL)
        hidden = self.token_input(4 * (own.softmax(-1) - 1 / own.shape[-1])) + (context.sites + time[..., None, :])
        for layer, (bias, signed) in zip(self.layers, context.pairs, strict=True):
            hidden = layer(hidden, bias, signed)
        return self.output(F.layer_norm(hidden, hidden.shape[-1:]))
