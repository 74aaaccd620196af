"""Denoisers that give the posterior of each token.

A site's own latent gives the Gaussian likelihood of its token in closed form. A network learns only the prior: what
the other sites add to it.
"""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.base import Noise
from qdist.models.records.quadim.denoiser import Denoiser, cross_entropy
from qdist.models.records.quadim.settings import DIFFUSION_STEPS

CLEAN_LEVEL = 3.5  # here a token is misread once in a hundred, so higher levels teach nothing


class PosteriorDenoiser(Denoiser):
    def __init__(self, tokens: int) -> None:
        super().__init__(np.linspace(CLEAN_LEVEL, 0, DIFFUSION_STEPS + 1), tokens)
        self.tokens = nn.Parameter(torch.eye(tokens) - 1 / tokens)

    @abstractmethod
    def log_prior(self, own: Tensor, level: Tensor, context: Any) -> Tensor:
        """From each site's own log-likelihoods (G, S, L, K), what the others add to them."""

    def embed(self, records: Tensor) -> Tensor:
        return F.embedding(records, self._embeddings())

    def round(self, u: Tensor, level: Tensor, context: Any) -> Tensor:
        with torch.autocast(u.device.type, enabled=False):
            own = level[..., None, None] * (u @ self._embeddings().T)  # log-likelihoods, as all have length 1
        return own + self.log_prior(own, level, context)

    def denoise(self, u: Tensor, level: Tensor, context: Any) -> Tensor:
        posterior = self.round(u, level, context).movedim(-1, 0).softmax(0)  # along a short last axis it is slow
        with torch.autocast(u.device.type, enabled=False):
            return (posterior.flatten(1).T @ self._embeddings()).view(u.shape)

    def loss(self, records: Tensor, context: Any, noise: Noise) -> Tensor:
        """Cross-entropy a site."""
        level = CLEAN_LEVEL * noise.spread(records.shape[1])
        u = self.corrupt(self.embed(records), level, noise)
        return cross_entropy(self.round(u, level, context), records).mean(-1)

    def _embeddings(self) -> Tensor:
        return F.normalize(self.tokens, dim=-1)
