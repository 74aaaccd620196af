"""From the conditions to features of each site and, where they differ from place to place, gates on its window."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.conditioning import ConditionFeatures, GraphEncoder, directed_edges, mlp
from qdist.models.records.lattice.windows import Windows
from qdist.schema.space import RecordSpace

WIDTH = 32
_OWN = 0.3  # a site's own features learn more slowly than those that all sites share
_ROUNDS = 2
_GATE_RANK = 4


class Surroundings(nn.Module):
    """Of conditions that touch the whole system. Sites are numbered by their turn."""

    def __init__(self, space: RecordSpace, windows: Windows) -> None:
        super().__init__()
        self.features = ConditionFeatures(space)
        self.shared = mlp(self.features.width, 2 * WIDTH, WIDTH)
        self.own = nn.Parameter(torch.zeros(space.sites, 1, WIDTH))
        self.mixer = mlp(WIDTH, 2 * WIDTH, WIDTH)

    def forward(self, conditions: Tensor) -> tuple[Tensor, Tensor | None]:
        """Features (L, G, WIDTH), and gates (L, K, G) if there are any."""
        return self._of_sites(self.shared(self.features(conditions)[0][:, :1])), None

    def _of_sites(self, features: Tensor) -> Tensor:
        sites = features.transpose(0, 1) + _OWN * self.own
        return sites + self.mixer(sites)


class LocalSurroundings(Surroundings):
    """Of conditions on sites and edges, which reach a few edges far."""

    order: Tensor
    members: Tensor
    edge_of: Tensor

    def __init__(self, space: RecordSpace, windows: Windows) -> None:
        super().__init__(space, windows)
        self.graph = GraphEncoder(space, WIDTH, _ROUNDS)
        self.features, self.shared = self.graph.features, mlp(WIDTH, WIDTH, WIDTH)
        self.to_ends, self.to_gate = nn.Linear(WIDTH, 2 * _GATE_RANK), nn.Linear(WIDTH, 1)
        self.to_ends.weight.data *= 0.3
        edges, turn = directed_edges(space.geometry), windows.order.argsort()
        edge_of = np.full((space.sites, space.sites + 1), len(edges))
        edge_of[*turn[edges.T]] = range(len(edges))
        buffers = {"order": windows.order, "members": windows.members}
        for name, array in (buffers | {"edge_of": np.take_along_axis(edge_of, windows.members, 1)}).items():
            self.register_buffer(name, torch.tensor(array), persistent=False)

    def forward(self, conditions: Tensor) -> tuple[Tensor, Tensor | None]:
        sites, edges = (F.rms_norm(features, [WIDTH]) for features in self.graph(conditions))
        sites = self._of_sites(self.shared(sites[:, self.order]))
        heard, said = with_empty_place(self.to_ends(sites)).chunk(2, -1)
        on_edges = with_empty_place(self.to_gate(edges)[..., 0].T)[self.edge_of]
        return sites, 1 + on_edges + (heard[:-1, None] * said[self.members]).sum(-1)


def with_empty_place(values: Tensor) -> Tensor:
    """One more row, of zeros."""
    return torch.cat([values, values.new_zeros(1, *values.shape[1:])])
