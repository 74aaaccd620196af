"""From conditions to features of each site (G, L, width) and of each ordered pair of sites (G, channels, L, L).

Only the pairs that an encoder marks as `valid` (L, L) mean anything.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.bloch.propagators import Propagators
from qdist.models.records.chain_network import ChainNetwork
from qdist.models.records.chain_steps import mirror
from qdist.models.records.conditioning import GraphEncoder, mlp
from qdist.schema.space import RecordSpace

_FAR = 8  # edges; pairs further apart start alike


class ChainPairs(nn.Module):
    """Each channel is a_i · Π_k t_k · b_j over the sites k between i and j, as a matrix product state's correlations.

    A gate t_k near 1 lets a correlation pass a pair of bound spins, so nothing limits its reach.
    """

    sign: Tensor
    valid: Tensor

    def __init__(self, space: RecordSpace, width: int, depth: int, channels: int, by_site: bool) -> None:
        super().__init__()
        self.network = ChainNetwork(space, 1, width, depth, 16)
        self.features = self.network.features
        self.positions = nn.Parameter(torch.zeros(2, 1, space.sites, width)) if by_site else 0
        self.hidden = nn.Linear(2 * width, 2 * width)
        self.ends = nn.Linear(2 * width, 2 * channels)
        self.ends.bias.data[channels:] = torch.linspace(-2, 1, channels)
        # Half of the channels alternate in sign, as an antiferromagnet does.
        sign = (-1.0) ** (torch.arange(channels)[:, None] * torch.arange(space.sites))
        self.register_buffer("sign", sign, persistent=False)
        self.register_buffer("valid", torch.ones(space.sites, space.sites).triu(1), persistent=False)

    def forward(self, conditions: Tensor, stretch: Tensor | float) -> tuple[Tensor, Tensor]:
        views = self.network(conditions, stretch) + self.positions
        rightward, leftward = F.silu(self.hidden(torch.cat([views, mirror(views)], -1)))[0]
        leftward = leftward.flip(1)
        (start, cost), (end, back_cost) = (self.ends(side).mT.chunk(2, 1) for side in (rightward, leftward))
        cost = F.softplus(cost + back_cost)
        middle = cost.cumsum(-1) - cost / 2
        passed = F.hardtanh(middle[..., :, None] - middle[..., None, :], -30, 0).exp()
        pairs = passed * ((self.sign * start)[..., :, None] @ (self.sign * end)[..., None, :])
        return (rightward + leftward)[..., : views.shape[-1]], pairs


class GraphPairs(nn.Module):
    """Message passing between pairs of sites: (i, j) hears from (k, j) through the edge from i to k."""

    distance: Tensor
    valid: Tensor

    def __init__(self, space: RecordSpace, width: int, depth: int, channels: int, by_site: bool, species: int) -> None:
        super().__init__()
        self.graph = GraphEncoder(space, width, depth)
        self.features = self.graph.features
        self.register_buffer("distance", torch.from_numpy(space.geometry.distances()), persistent=False)
        self.positions = nn.Parameter(0.3 * torch.randn(space.sites, width)) if by_site else 0
        self.register_buffer("valid", 1 - torch.eye(space.sites), persistent=False)
        self.by_distance = nn.Embedding(_FAR + 2, channels)
        self.by_site = nn.Linear(width, channels)
        self.by_edge = nn.Linear(width, (depth + 1) * channels)
        self.rounds = nn.ModuleList(mlp(3 * channels, channels, channels) for _ in range(depth))
        self.propagators = Propagators(self.features, width, species, channels) if species else None

    def forward(self, conditions: Tensor, stretch: Tensor | float) -> tuple[Tensor, Tensor]:
        sites, edges = self.graph(conditions)
        sites = F.rms_norm(sites, sites.shape[-1:]) + self.positions
        groups, length, _ = sites.shape
        on_edges = self.by_edge(edges := F.rms_norm(edges, edges.shape[-1:]))
        dense = on_edges.new_zeros(groups, length, length, on_edges.shape[-1])
        dense[:, self.graph.ends[0], self.graph.ends[1]] = on_edges
        direct, *links = dense.chunk(len(self.rounds) + 1, -1)
        own = self.by_site(sites)
        far = torch.where(self.distance > _FAR, _FAR + self.distance % 2, self.distance)
        pairs = 0.5 * self.by_distance(far) + direct + own[:, :, None] * own[:, None]
        if self.propagators:
            pairs = pairs + self.propagators(self.features(conditions)[1], edges)
        for link, update in zip(links, self.rounds, strict=True):
            heard = torch.einsum("gikc,gkjc->gijc", link, pairs)
            pairs = pairs + update(torch.cat([pairs, heard, heard.transpose(1, 2)], -1))
        return sites, pairs.permute(0, 3, 1, 2) * 0.3
