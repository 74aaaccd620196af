"""Each site's Bloch vector and each pair's covariance, as functions of the conditions.

Vectors of shots are (G, L, 3, S): the shots come last, so that a sum over sites is one matrix product.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn

from qdist.errors import QdistError
from qdist.models.base import matrices_named
from qdist.models.records.base import Noise
from qdist.models.records.bloch.pairs import ChainPairs, GraphPairs
from qdist.moments.frames import make_frame
from qdist.schema.space import RecordSpace
from qdist.settings import Settings

MAX_SITES = 256


class EncoderSettings(Settings):
    width: int = Field(32, ge=2, le=1024)
    depth: int = Field(3, ge=0, le=16)
    channels: int = Field(24, ge=2, le=512, multiple_of=2)
    """Features of a pair of sites."""
    species: int = Field(0, ge=0, le=64)
    """Of free particles, whose propagators on a graph that is no chain add to the features of a pair."""


@dataclass(frozen=True)
class Moments:
    bloch: Tensor
    """(G, L, 3, 1)"""
    covariance: Tensor
    """(G, 3L, 3L), zero within a site; or (G, L, L) where it is the same along every axis."""
    sites: Tensor
    pairs: Tensor
    """The encoder's features."""

    def response(self, vectors: Tensor) -> Tensor:
        """Σ_j Cov_ij · vectors_j"""
        return (self.covariance @ vectors.reshape(*self.covariance.shape[:2], -1)).view(vectors.shape)

    def pair_paulis(self) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4) of the first condition."""
        bloch, covariance = (part[0].detach().double().cpu().numpy() for part in (self.bloch[..., 0], self.covariance))
        sites, single = len(bloch), np.pad(bloch, ((0, 0), (1, 0)), constant_values=1)
        if len(covariance) == sites:
            covariance = np.kron(covariance, np.eye(3))
        paulis = np.einsum("ia,jb->ijab", single, single)
        paulis[..., 1:, 1:] += covariance.reshape(sites, 3, sites, 3).swapaxes(1, 2)
        return paulis.clip(-1, 1)


class MomentNetwork(nn.Module):
    snapshots: Tensor

    def __init__(self, space: RecordSpace, settings: EncoderSettings) -> None:
        super().__init__()
        if space.sites > MAX_SITES:
            raise QdistError(f"this model takes up to {MAX_SITES} sites, not {space.sites}; choose another --model.")
        geometry, self.isotropic, self.scale_free = (
            space.geometry,
            "su2" in space.symmetries,
            "scale" in space.symmetries,
        )
        local = any(condition.sites for condition in geometry.conditions)
        by_site = not (local and "relabelling" in space.symmetries)
        sizes = space, settings.width, settings.depth, settings.channels, by_site
        self.encoder = ChainPairs(*sizes) if geometry.is_chain else GraphPairs(*sizes, settings.species)
        self.to_bloch = None if self.isotropic else nn.Parameter(torch.zeros(settings.width, 3))
        self.to_covariance = nn.Parameter(0.02 * torch.randn(1 if self.isotropic else 9, settings.channels))
        # A shot's estimate of each site's Bloch vector, and how much it tells of each component: 1 on average.
        frame = make_frame(space.measurement, evened=True)
        snapshots = np.stack([frame.values, frame.weights])[:, :, 1:].mT * (3 if space.povm.name == "pauli6" else 1)
        self.register_buffer("snapshots", torch.tensor(snapshots, dtype=torch.float32), persistent=False)

    def prepare(self, conditions: np.ndarray) -> None:
        self.encoder.features.prepare(conditions)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return matrices_named(self.encoder, "up.", "down.", "hidden.", "output.", "rounds.")

    def forward(self, conditions: Tensor, noise: Noise | None = None) -> Moments:
        """In training, `noise` rescales conditions that have no scale: what is learned at one then serves all."""
        stretch = (2 * noise.uniform(1) - 1).exp() if noise and self.training and self.scale_free else 1
        with torch.autocast(conditions.device.type, enabled=False):
            sites, pairs = self.encoder(conditions, stretch)
            groups, length, _ = sites.shape
            covariance = self.mixed(self.to_covariance, pairs)
            bloch = sites.new_zeros(groups, length, 3)
            if self.to_bloch is not None:
                bloch = 0.3 * sites @ self.to_bloch
                covariance = covariance.unflatten(1, (3, 3)).permute(0, 3, 1, 4, 2).reshape(groups, 1, 3 * length, -1)
            return Moments(bloch[..., None], (covariance + covariance.mT)[:, 0], sites, pairs)

    def mixed(self, weights: Tensor, pairs: Tensor) -> Tensor:
        """From `weights` (n, channels), matrices (G, n, L, L) that want their transposes added."""
        return mix_channels(weights, pairs) * self.encoder.valid

    def loss(self, moments: Moments, records: Tensor) -> Tensor:
        """Least squares (G, S) against each shot's classical shadow, a site; less the shadow's own square."""
        tokens, sites = (
            records.clamp(max=self.snapshots.shape[2] - 1),
            torch.arange(records.shape[2], device=records.device),
        )
        shadow, told = self.snapshots[:, sites, tokens].permute(0, 1, 3, 4, 2).contiguous()
        squares = replace(moments, covariance=moments.covariance**2)
        centred = shadow - moments.bloch.detach() * told
        singles = moments.bloch * (moments.bloch * told - 2 * shadow)
        pairs = told * squares.response(told) - 2 * centred * moments.response(centred)
        return (singles + pairs / 2).mean((1, 2))


def mix_channels(weights: Tensor, values: Tensor) -> Tensor:
    """A linear map of the channels of (G, C, …)."""
    return torch.bmm(weights.expand(len(values), -1, -1), values.flatten(2)).unflatten(2, values.shape[2:])
