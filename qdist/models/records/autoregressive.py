"""What the models that draw one site after another have in common."""

from abc import abstractmethod
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.devices import shots_in_a_pass
from qdist.models.records.augmentation import SpinRotations
from qdist.models.records.base import Batch, RecordModel, draw_categorical
from qdist.models.records.chain_network import ChainNetwork
from qdist.models.records.conditioning import GraphEncoder, mlp
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings

_MEMORY_BYTES = 256 << 20
_ENCODER_WIDTH = 32


class AutoregressiveSettings(Settings):
    width: int = Field(128, ge=4, le=4096)
    conditioning: Literal["graph", "chain", "global"] = "graph"
    """How the conditions reach a site: from its surroundings, from the whole chain, or as one vector for all."""
    augment: bool = True
    """Whether to train on shots turned by the declared symmetries."""
    reverse: bool = False
    """From the last site to the first."""


class Autoregressive(RecordModel):
    """A missing token is read as a letter of its own and adds nothing to the loss."""

    settings: AutoregressiveSettings
    takes_missing = True

    def __init__(self, space: RecordSpace, settings: AutoregressiveSettings) -> None:
        super().__init__(space, settings)
        width, columns = settings.width, len(space.geometry.conditions)
        self.tokens = nn.Embedding(space.tokens + 1, width)
        self.positions = nn.Parameter(torch.randn(space.sites, width))
        self.graph: Any = None
        if columns:
            self.graph = {
                "graph": lambda: GraphEncoder(space, _ENCODER_WIDTH, 3),
                "chain": lambda: ChainNetwork(space, 1, _ENCODER_WIDTH, 3, 16),
                "global": lambda: mlp(columns, width, _ENCODER_WIDTH),
            }[settings.conditioning]()
            self.site_input = nn.Linear(_ENCODER_WIDTH, width)
        self.output = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, space.tokens))
        self.augment = SpinRotations(space)

    @abstractmethod
    def all_sites(self, hidden: Tensor) -> Tensor:
        """The causal network, on (B, L, width)."""

    @abstractmethod
    def start(self, shots: int) -> Tensor:
        """An empty memory for so many shots."""

    @abstractmethod
    def next_site(self, hidden: Tensor, memory: Tensor, site: int) -> Tensor:
        """The same network on one site (B, 1, width). It writes to `memory`."""

    @classmethod
    def defaults(cls, space: RecordSpace, shots: int, given: Overrides) -> Overrides:
        return {"conditioning": "chain"} if space.geometry.is_chain and space.geometry.conditions else {}

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: Any, shots: int) -> Overrides:
        batch = 32 if space.alphabet else 128
        steps = int(np.clip(6 * shots // batch, 200, 3000))
        return {"steps": steps, "batch": batch, "group": 16, "average": 0.99, "validate_every": steps // 10}

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        if hasattr(self.graph, "features"):
            self.graph.features.prepare(conditions)

    def loss(self, batch: Batch) -> Tensor:
        return self._nll(self.augment(batch) if self.settings.augment else batch.records, batch.conditions)

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        return self._nll(batch.records, batch.conditions)

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        sites, device, context = self.space.sites, conditions.device, self._context(conditions[None])[0]
        records = torch.full((shots, sites + 1), self.space.tokens, device=device)
        each = self.start(1).nbytes
        on_a_cpu = int(np.clip(_MEMORY_BYTES // each, 1, 512))
        for some in records.split(shots_in_a_pass(device, each + 64 * self.settings.width, on_a_cpu)):
            memory = self.start(len(some))
            for site in range(sites):
                hidden = self.next_site(self.tokens(some[:, site : site + 1]) + context[site], memory, site)
                uniform = torch.rand(len(some), generator=generator, device=device)
                some[:, site + 1] = draw_categorical(self.output(hidden[:, 0]).float().softmax(-1), uniform)
        return self._in_order(records[:, 1:], -1)

    def _in_order(self, values: Tensor, axis: int) -> Tensor:
        return values.flip(axis) if self.settings.reverse else values

    def _context(self, conditions: Tensor) -> Tensor:
        """(G, L, width), in the order of drawing."""
        if self.graph is None:
            return self.positions.expand(len(conditions), -1, -1)
        with torch.autocast(conditions.device.type, enabled=False):
            encoded = self.graph(conditions)
            match self.settings.conditioning:
                case "graph":
                    sites = self._in_order(encoded[0], 1)
                case "chain":  # it reads the chain from both ends
                    sites = encoded[0, int(self.settings.reverse)]
                case "global":
                    sites = encoded[:, None]
            return self.positions + self.site_input(sites)

    def _nll(self, records: Tensor, conditions: Tensor) -> Tensor:
        records = self._in_order(records, -1)
        previous = F.pad(records[..., :-1], (1, 0), value=MISSING).clamp(max=self.space.tokens)
        hidden = self.all_sites((self.tokens(previous) + self._context(conditions)[:, None]).flatten(0, 1))
        logits = self.output(hidden).float().flatten(0, 1)
        losses = F.cross_entropy(logits, records.flatten(), ignore_index=MISSING, reduction="none")
        return losses.view(records.shape).sum(-1)
