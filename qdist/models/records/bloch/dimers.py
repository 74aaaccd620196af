"""From couplings on a graph to features of its sites and edges, by asking which neighbours pair up.

In an antiferromagnet a spin can bind with one neighbour only. Bonds therefore compete along alternating paths, much as
the dimers of a random matching do, and belief propagation solves that problem on any graph.
"""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.conditioning import ConditionFeatures, directed_edges, mlp
from qdist.schema.space import RecordSpace

_ROUNDS, _ITERATIONS = 3, 16
_HEAVIEST = 12  # the logarithm of a dimer's weight; more would be lost to rounding


class DimerEncoder(nn.Module):
    ends: Tensor

    def __init__(self, space: RecordSpace, width: int, channels: int) -> None:
        super().__init__()
        self.features = ConditionFeatures(space)
        self.register_buffer("ends", torch.from_numpy(directed_edges(space.geometry).T.copy()), persistent=False)
        self.site_input, self.edge_input = (nn.Linear(self.features.width, width) for _ in range(2))
        self.matchings = nn.ModuleList(_Matching(self.features, width, channels) for _ in range(_ROUNDS))

    def forward(self, conditions: Tensor) -> tuple[Tensor, Tensor]:
        """Features of the sites (G, L, width) and the directed edges (G, 2E, width)."""
        own, inputs = (features.transpose(0, 1) for features in self.features(conditions))
        edges = self.edge_input(inputs)
        for matching in self.matchings:
            edges = edges + matching(edges, inputs, self.ends, len(own))
        return self.site_input(own).index_add(0, self.ends[1], edges).transpose(0, 1), edges.transpose(0, 1)


class _Matching(nn.Module):
    """Each channel is a gas of dimers and single sites, with learned weights for the dimers. Edges come first."""

    def __init__(self, features: ConditionFeatures, width: int, channels: int) -> None:
        super().__init__()
        self.direct, self.learned = nn.Linear(features.width, channels, bias=False), nn.Linear(width, channels)
        for layer in (self.direct, self.learned):
            layer.weight.data *= 0.1
        # The channels start with several powers of the coupling, and from dilute to dense.
        powers = torch.linspace(0.3, 1.5, channels)[:, None]
        self.direct.weight.data[:, features.edge_logarithms] += 1.2 * powers
        self.direct.weight.data[:, [column - 1 for column in features.edge_logarithms]] += 0.3 * powers
        self.learned.bias.data = torch.linspace(-1, 3, channels)[torch.randperm(channels)]
        self.output = mlp(width + 3 * channels, 2 * width, width)

    def forward(self, edges: Tensor, inputs: Tensor, ends: Tensor, sites: int) -> Tensor:
        edges = F.rms_norm(edges, edges.shape[-1:])
        logarithms = self.direct(inputs) + self.learned(edges)
        weights = ((logarithms + _reversed(logarithms)) / 2).clamp(-_HEAVIEST, _HEAVIEST).exp()
        paired, single = dimer_chances(weights, ends, sites)
        return self.output(torch.cat([edges, 4 * paired - 1, *(2 * single.index_select(0, end) for end in ends)], -1))


def dimer_chances(weights: Tensor, ends: Tensor, sites: int) -> tuple[Tensor, Tensor]:
    """That each directed edge (2E, …) holds a dimer, and that each site (L, …) is single. Exact on a tree."""
    # A message is the odds that its head pairs along this edge, against that site staying single.
    (tail, head), messages, ones = ends, weights.sqrt(), weights.new_ones(sites, *weights.shape[1:])
    totals = ones.index_add(0, head, messages)
    for _ in range(_ITERATIONS):
        others = (totals.index_select(0, tail) - _reversed(messages)).clamp(min=1)
        messages = (messages * weights / others).sqrt()  # half a step, as whole ones oscillate
        totals = ones.index_add(0, head, messages)
    return messages / totals.index_select(0, head), 1 / totals


def _reversed(on_edges: Tensor) -> Tensor:
    return on_edges.roll(len(on_edges) // 2, 0)
