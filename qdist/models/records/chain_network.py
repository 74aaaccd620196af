"""From conditions to features of each site, for every member of an ensemble at once.

Features are (E, 2, G, L, width): the chain as it is, and its mirror image. One set of weights reads both.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.chain_steps import beliefs, normalised, partners, with_neighbours
from qdist.models.records.conditioning import ConditionFeatures, directed_edges
from qdist.schema.space import RecordSpace


class Linear(nn.Module):
    """A linear map of its own for each member, on (E, …, inputs)."""

    def __init__(self, members: int, inputs: int, outputs: int, gain: float = 1) -> None:
        super().__init__()
        self.weight = nn.Parameter(gain * inputs**-0.5 * torch.randn(members, inputs, outputs))
        self.bias = nn.Parameter(torch.zeros(members * outputs))  # flat, so that it is not decayed

    def forward(self, features: Tensor) -> Tensor:
        members, inputs, outputs = self.weight.shape
        flat = torch.baddbmm(self.bias.view(members, 1, outputs), features.reshape(members, -1, inputs), self.weight)
        return flat.view(*features.shape[:-1], outputs)


class Neighbours(nn.Module):
    """A residual update from a site's two neighbours and its own mirror image."""

    def __init__(self, members: int, width: int) -> None:
        super().__init__()
        self.up = Linear(members, 4 * width, width)
        self.down = Linear(members, width, width, 0.5)

    def forward(self, features: Tensor) -> Tensor:
        return features + self.down(F.silu(self.up(with_neighbours(normalised(features)))))


class Pairing(nn.Module):
    """Whether each site pairs to its left, to its right or not at all, at many energy scales at once.

    Each channel is belief propagation for a matching of the chain, h_i = u_i − softplus(h_{i−1}), with learned
    bond weights u. It forgets nothing by itself, so a spin can learn of a partner dozens of sites away.
    """

    def __init__(self, members: int, inputs: int, width: int, channels: int, couplings: list[int]) -> None:
        """`couplings` are the inputs that hold the logarithm of a value on the bond."""
        super().__init__()
        self.direct = Linear(members, inputs, channels, 0.1)
        # The weights start as the square of the bond's coupling, over a scale that falls from channel to channel.
        self.direct.weight.data[:, couplings] += 2
        self.learned = Linear(members, width, channels, 0.1)
        self.learned.bias.data = torch.linspace(-2, 12, channels).repeat(members)
        self.output = Linear(members, 2 * channels, width, 2)

    def forward(self, features: Tensor, inputs: Tensor) -> Tensor:
        left = beliefs(self.direct(inputs) + self.learned(normalised(features)))
        return features + self.output(partners(left))


class ChainNetwork(nn.Module):
    bonds: Tensor

    def __init__(self, space: RecordSpace, members: int, width: int, depth: int, channels: int) -> None:
        super().__init__()
        self.members, self.features = members, ConditionFeatures(space)
        edges, sites = directed_edges(space.geometry), np.arange(space.sites)
        # Which directed edges arrive at each site: from its left, from its right, and from elsewhere.
        arrives = edges[:, 1] == sites[:, None]
        step = edges[:, 1] - edges[:, 0]
        gather = np.stack([arrives & (step == 1), arrives & (step == -1), arrives & (np.abs(step) > 1)])
        self.register_buffer("bonds", torch.from_numpy(gather).float(), persistent=False)
        inputs = self.features.width
        self.input = Linear(members, 4 * inputs, width)
        self.local = nn.ModuleList(Neighbours(members, width) for _ in range(depth + 1))
        self.pairings = nn.ModuleList(
            Pairing(members, inputs, width, channels, self.features.edge_logarithms) for _ in range(depth)
        )

    def forward(self, conditions: Tensor, stretch: Tensor | float = 1) -> Tensor:
        """For conditions (G, p). Each member may see them multiplied by its own `stretch` (E·G, 1)."""
        own, edges = self.features(conditions.repeat(self.members, 1), stretch)
        left, right, elsewhere = self.bonds[:, None] @ edges
        sides = [torch.cat([left, right, own, elsewhere], -1), torch.cat([right, left, own, elsewhere], -1).flip(1)]
        inputs = torch.stack([side.unflatten(0, (self.members, -1)) for side in sides], 1)
        features = self.local[0](self.input(inputs))
        for pairing, local in zip(self.pairings, self.local[1:], strict=True):
            features = local(pairing(features, inputs[..., : own.shape[-1]]))
        return normalised(features)
