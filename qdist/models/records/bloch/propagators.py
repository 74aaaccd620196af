"""Features of all pairs of sites from free particles that hop along the edges, with amplitudes that are learned.

Messages between neighbours learn only slowly that bonds compete for a spin and resonate round a loop. Free fermions
do both by themselves, and free bosons carry order to any distance.
"""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import reverse_cuthill_mckee
from torch import Tensor, nn

from qdist.models.records.conditioning import ConditionFeatures, directed_edges
from qdist.schema.geometry import Geometry

_ITERATIONS = 4  # of Newton and Schulz, towards the sign of a matrix; so few leave levels near 0 half filled
_MASS = 0.05


class Propagators(nn.Module):
    ends: Tensor
    signs: Tensor

    def __init__(self, features: ConditionFeatures, width: int, species: int, channels: int) -> None:
        """There are so many `species` of fermions, and as many of bosons."""
        super().__init__()
        geometry = features.space.geometry
        self.register_buffer("ends", torch.from_numpy(directed_edges(geometry).T.copy()), persistent=False)
        self.register_buffer("signs", torch.from_numpy(flux_signs(geometry)).float(), persistent=False)
        self.learned, self.direct = nn.Linear(width, 2 * species), nn.Linear(features.width, 2 * species, bias=False)
        self.learned.weight.data *= 0.1
        # The amplitudes start as several powers of the couplings.
        powers, logarithms = torch.linspace(0.6, 1.6, species).repeat(2)[:, None], features.edge_logarithms
        self.direct.weight.data.zero_()
        self.direct.weight.data[:, logarithms] = 0.6 * powers
        self.direct.weight.data[:, [column - 1 for column in logarithms]] = 0.15 * powers
        self.output = nn.Linear(4 * species, channels, bias=False)

    def forward(self, conditions: Tensor, edges: Tensor) -> Tensor:
        """From the conditions' features and the encoder's on the directed edges (G, 2E, …), (G, L, L, channels)."""
        logarithms, one = (self.direct(conditions) + self.learned(edges)).mT, torch.eye(len(self.signs)).to(edges)
        hopping = edges.new_zeros(*logarithms.shape[:2], *one.shape)
        hopping[:, :, *self.ends] = logarithms.clamp(-8, 5).exp()
        hopping = (hopping + hopping.mT) / 2
        fermions, bosons = _normalised(hopping, hopping.sum(-1) + 1e-12).chunk(2, 1)
        fermions = fermions * self.signs
        for _ in range(_ITERATIONS):
            fermions = 1.5 * fermions - 0.5 * fermions @ fermions @ fermions
        bonds, bosons = fermions.square(), torch.linalg.inv_ex((1 + _MASS) * one - bosons).inverse
        waves = _normalised(bosons, bosons.diagonal(0, -2, -1))
        found = torch.cat([4 * bonds, 2 * bonds @ bonds, 2 * waves, 3 * waves.square()], 1) * (1 - one)
        return self.output(found.permute(0, 2, 3, 1))


def _normalised(matrices: Tensor, sizes: Tensor) -> Tensor:
    scales = sizes.rsqrt()
    return matrices * scales[..., :, None] * scales[..., None, :]


def flux_signs(geometry: Geometry) -> np.ndarray:
    """(L, L): ±1 on the edges, with the product −1 round each face of 4, 8, … edges, as in a ground state (Lieb, 1994).

    The edges join in a front that crosses the graph, so the shortest loop that each closes is a face.
    """
    turn = reverse_cuthill_mckee(csr_array(geometry.adjacency()), symmetric_mode=True)[::-1].argsort()
    signs = np.zeros((geometry.sites, geometry.sites))
    for i, j in sorted(geometry.edges, key=lambda edge: sorted(turn[list(edge)], reverse=True)):
        reached, length = np.eye(geometry.sites)[i], 1  # the product of the signs on a shortest path from i
        while not reached[j] and (new := (signs * reached != 0).any(1) & (reached == 0)).any():
            steps = (signs * reached)[new]
            reached[new], length = steps[range(len(steps)), np.abs(steps).argmax(1)], length + 1
        signs[i, j] = signs[j, i] = reached[j] * (1 if length % 4 else -1) or 1
    return signs
