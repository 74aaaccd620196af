"""QuaDiM as the trainer and the pool see it."""

import numpy as np
import torch
from torch import Tensor, nn

from qdist.errors import QdistError
from qdist.models.records.augmentation import SpinRotations
from qdist.models.records.base import Batch, RecordModel, draw_categorical
from qdist.models.records.quadim.denoiser import Denoiser, cross_entropy
from qdist.models.records.quadim.paper import PaperDenoiser
from qdist.models.records.quadim.process import diffusion_bound, reverse
from qdist.models.records.quadim.settings import DIFFUSION_STEPS, QuadimSettings
from qdist.models.records.quadim.tuned import TunedDenoiser
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides

MAX_SITES = 256
_TOKENS_AT_ONCE = {"cpu": 2560, "cuda": 1 << 19}  # on a CPU the activations should stay in the cache


class Quadim(RecordModel):
    settings_type = QuadimSettings
    likelihood_name = "nll_bound"
    settings: QuadimSettings

    def __init__(self, space: RecordSpace, settings: QuadimSettings) -> None:
        super().__init__(space, settings)
        paper = settings.preset == "paper"
        self.denoiser: Denoiser = (PaperDenoiser if paper else TunedDenoiser)(space, settings)
        self.augment = SpinRotations(space.model_copy(update={"symmetries": ()}) if paper else space)

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: QuadimSettings, shots: int) -> Overrides:
        if space.sites > MAX_SITES:
            raise QdistError(f"quadim takes up to {MAX_SITES} sites, not {space.sites}; choose another --model.")
        if settings.preset == "paper":
            return {"optimizer": "adamw", "learning_rate": 1e-4, "weight_decay": 0, "steps": 50_000, "group": 1}
        return {"steps": int(np.clip(shots // 16, 300, 6000)), "batch": 256, "group": 16}

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        self.denoiser.prepare(conditions)

    def hidden_matrices(self) -> list[nn.Parameter]:
        hidden = ("layers.", "rounds.", "mix.")
        return [p for name, p in self.named_parameters() if p.ndim == 2 and any(part in name for part in hidden)]

    def loss(self, batch: Batch) -> Tensor:
        return self.denoiser.loss(self.augment(batch), self.denoiser.encode(batch.conditions), batch.noise)

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        denoiser, sampler, device = self.denoiser, self.settings.sampler, conditions.device
        context = denoiser.encode(conditions[None])
        steps = np.linspace(DIFFUSION_STEPS, 1, sampler.steps).round().astype(int)
        levels = denoiser.levels.cpu().numpy()[steps].astype(float)

        def denoise(u: Tensor, level: float) -> Tensor:
            return denoiser.denoise(u, u.new_tensor(level), context)

        records = []
        at_once = max(1, _TOKENS_AT_ONCE[device.type] // self.space.sites)
        for start in range(0, shots, at_once):
            shape = (1, min(at_once, shots - start), self.space.sites, denoiser.latent_width)
            u = torch.randn(shape, generator=generator, device=device) * (1 + levels[0] ** 2) ** 0.5
            u = reverse(denoise, u, levels, sampler, generator)
            probabilities = denoiser.round(u, u.new_tensor(levels[-1]), context)[0].float().softmax(-1)
            records.append(draw_categorical(probabilities, torch.rand(shape[1:3], generator=generator, device=device)))
        return torch.cat(records)

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        """Eq. 6 and the rounding term: a bound for ancestral sampling with all T steps."""
        denoiser, noise = self.denoiser, batch.noise
        context, clean = denoiser.encode(batch.conditions), denoiser.embed(batch.records)
        levels, shots = denoiser.levels[1:], batch.records.shape[1]

        def error(t: Tensor) -> Tensor:
            estimate = denoiser.denoise(denoiser.corrupt(clean, levels[t], noise), levels[t], context)
            return (estimate - clean).square().sum((-1, -2))

        variance = 1 + levels[-1] ** 2  # of u where z_T is standard normal
        prior = 0.5 * ((1 + (levels[-1] * clean) ** 2) / variance - 1 + variance.log()).sum((-1, -2))
        logits = denoiser.round(denoiser.corrupt(clean, levels[0], noise), levels[0], context)
        rounding = cross_entropy(logits, batch.records).sum(-1)
        return prior + diffusion_bound(error, levels, noise.uniform(shots, 8)) + rounding
