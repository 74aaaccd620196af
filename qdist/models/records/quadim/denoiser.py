"""What QuaDiM's networks have in common."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qdist.models.base import matrices_named
from qdist.models.records.base import Noise


class Denoiser(nn.Module, ABC):
    """An embedding of tokens, a network that undoes the noise on it, and the rounding back to tokens.

    Latents are (G, S, L, d). Levels are the signal s of `process`, one a shot (G, S) or one for all.
    """

    levels: Tensor
    """The schedule: s at t = 0 … T."""

    def __init__(self, levels: np.ndarray, latent_width: int) -> None:
        super().__init__()
        self.latent_width = latent_width
        self.register_buffer("levels", torch.tensor(levels, dtype=torch.float32), persistent=False)

    def prepare(self, conditions: np.ndarray) -> None:
        """See the training conditions."""

    def hidden_matrices(self) -> list[nn.Parameter]:
        return matrices_named(self, "layers.", "rounds.", "mix.")

    @abstractmethod
    def encode(self, conditions: Tensor, noise: Noise | None = None) -> Any:
        """All the work on the conditions (G, p), done once for every shot and step."""

    @abstractmethod
    def embed(self, records: Tensor) -> Tensor:
        """EMB(σ)."""

    @abstractmethod
    def denoise(self, u: Tensor, level: Tensor, context: Any) -> Tensor:
        """f_θ: the estimate of z_0."""

    @abstractmethod
    def round(self, u: Tensor, level: Tensor, context: Any) -> Tensor:
        """Logits (G, S, L, K) of the tokens behind an almost clean latent."""

    @abstractmethod
    def loss(self, records: Tensor, context: Any, noise: Noise) -> Tensor:
        """The training loss of each shot (G, S)."""

    @staticmethod
    def corrupt(clean: Tensor, level: Tensor, noise: Noise) -> Tensor:
        """The forward process."""
        return level[..., None, None] * clean + noise.normal(*clean.shape[1:])


def cross_entropy(logits: Tensor, records: Tensor) -> Tensor:
    """−log p of each site's token (G, S, L)."""
    return -logits.float().log_softmax(-1).gather(-1, records[..., None])[..., 0]
