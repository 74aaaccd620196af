"""The network and loss of the QuaDiM paper's section 3.2."""

import math

import torch
from torch import Tensor, nn

from qdist.models.records.base import Noise
from qdist.models.records.conditioning import mlp
from qdist.models.records.quadim.denoiser import Denoiser, cross_entropy
from qdist.models.records.quadim.process import square_root_levels
from qdist.models.records.quadim.settings import DIFFUSION_STEPS, QuadimSettings
from qdist.schema.space import RecordSpace


class PaperDenoiser(Denoiser):
    """The paper names no schedule and no form of rounding; both are those of Diffusion-LM, which it follows."""

    def __init__(self, space: RecordSpace, settings: QuadimSettings) -> None:
        width = settings.width
        super().__init__(square_root_levels(DIFFUSION_STEPS), width)
        self.tokens = nn.Embedding(space.tokens, width)
        absolute = settings.position == "absolute"
        self.positions = nn.Parameter(torch.randn(space.sites, width) * absolute, requires_grad=absolute)
        self.condition = mlp(len(space.geometry.conditions) or 1, width, width)
        self.layers = nn.Sequential(
            *(
                nn.TransformerEncoderLayer(width, settings.heads, 4 * width, 0.0, "gelu", batch_first=True)
                for _ in range(settings.layers)
            )
        )
        self.output = nn.Linear(width, width)
        self.token_bias = nn.Parameter(torch.zeros(space.tokens))

    def encode(self, conditions: Tensor, noise: Noise | None = None) -> Tensor:
        """FFN(x)."""
        return self.condition(conditions if conditions.shape[1] else conditions.new_zeros(len(conditions), 1))

    def embed(self, records: Tensor) -> Tensor:
        return self.tokens(records) + self.positions

    def denoise(self, u: Tensor, level: Tensor, context: Tensor) -> Tensor:
        """Eq. 4, from H⁰ = z_t + PE(t) + FFN(x)."""
        step = torch.bucketize(-level, -self.levels)
        half = self.latent_width // 2
        angles = step[..., None] * torch.exp(-math.log(1e4) / half * torch.arange(half, device=u.device))
        time = torch.cat([angles.sin(), angles.cos()], -1)
        hidden = u * torch.rsqrt(1 + level**2)[..., None, None] + time[..., None, :] + context[:, None, None]
        return self.output(self.layers(hidden.flatten(0, 1))).view(u.shape).float()

    def round(self, u: Tensor, level: Tensor, context: Tensor) -> Tensor:
        return self._token_logits(self.denoise(u, level, context))

    def loss(self, records: Tensor, context: Tensor, noise: Noise) -> Tensor:
        """Eq. 7 at one random step a shot, with squared errors taken per dimension."""
        embedded = self.embed(records)
        start = embedded + noise.normal(*embedded.shape[1:]) * torch.rsqrt(1 + self.levels[0] ** 2)  # Eq. 2
        step = 1 + (noise.uniform(records.shape[1]) * DIFFUSION_STEPS).long()
        level = self.levels[step]
        target = torch.where((step == 1)[..., None, None], embedded, start)
        error = (self.denoise(self.corrupt(start, level, noise), level, context) - target).square().mean(-1)
        return (error + cross_entropy(self._token_logits(start), records)).mean(-1)

    def _token_logits(self, start: Tensor) -> Tensor:
        return (start - self.positions) @ self.tokens.weight.T + self.token_bias
