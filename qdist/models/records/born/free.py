"""Complex tensors with no symmetry built in, from the network's features."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.chain_network import Linear
from qdist.models.records.chain_steps import unit_vectors
from qdist.mps.likelihood import log_norms, states_of
from qdist.mps.state import Mps


class FreeTensors(nn.Module):
    """Each physical leg is a qubit and a purifying leg of size `purification`."""

    def __init__(
        self, sites: int, members: int, width: int, bond: int, purification: int, mixture: int, by_site: bool
    ) -> None:
        super().__init__()
        self.mixture = min(mixture, bond)
        self.bonds = np.array([self.mixture, *[bond] * (sites - 1), 1])
        self.shape = (bond, 2 * purification, bond)
        size = 2 * int(np.prod(self.shape))
        # Each further bond vector starts weaker, as in a Schmidt decomposition.
        weight = (1 + torch.arange(bond)) ** -0.75
        start = 0.5 * torch.randn(members, *self.shape, 2) * (weight[:, None, None, None] * weight[:, None])
        self.hidden = Linear(members, width, 2 * width)
        self.output = Linear(members, 2 * width, size, 0.03)
        self.output.bias.data = start.flatten()
        self.by_site = nn.Parameter(torch.zeros(members, 1, sites, size)) if by_site else None

    def forward(self, features: Tensor) -> Tensor:
        """(E·G, L, D, 2P, D)"""
        parts = self.output(F.silu(self.hidden(features[:, 0])))
        if self.by_site is not None:
            parts = parts + self.by_site
        return torch.view_as_complex(unit_vectors(parts).view(-1, parts.shape[2], *self.shape, 2))

    def full(self, tensors: Tensor) -> Tensor:
        return tensors

    def log_norms(self, tensors: Tensor) -> Tensor:
        return log_norms(tensors, self.mixture)

    def states(self, tensors: Tensor) -> list[Mps]:
        return states_of(tensors, self.bonds)
