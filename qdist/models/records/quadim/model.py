"""QuaDiM as the trainer and the pool see it."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from qdist.errors import QdistError
from qdist.models.records.augmentation import SpinRotations
from qdist.models.records.base import Batch, RecordModel, draw_categorical, shots_at_once
from qdist.models.records.bloch.moments import MAX_SITES
from qdist.models.records.bloch.state import ConditionalState
from qdist.models.records.bloch.training import bloch_training, encoder_defaults
from qdist.models.records.quadim.bloch import BlochDenoiser
from qdist.models.records.quadim.denoiser import Denoiser, cross_entropy
from qdist.models.records.quadim.paper import PaperDenoiser
from qdist.models.records.quadim.process import diffusion_bound, reverse
from qdist.models.records.quadim.settings import DIFFUSION_STEPS, QuadimSettings
from qdist.models.records.quadim.tuned import TunedDenoiser
from qdist.properties.asked import Properties
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides


class Quadim(RecordModel):
    settings_type = QuadimSettings
    settings: QuadimSettings

    def __init__(self, space: RecordSpace, settings: QuadimSettings) -> None:
        super().__init__(space, settings)
        paper = settings.preset == "paper"
        kind: Any = PaperDenoiser if paper else BlochDenoiser if settings.network == "bloch" else TunedDenoiser
        self.denoiser: Denoiser = kind(space, settings)
        self.augment = SpinRotations(space.model_copy(update={"symmetries": ()}) if paper else space)

    @classmethod
    def variant(cls, settings: QuadimSettings) -> "type[Quadim]":
        return BlochQuadim if cls is Quadim and settings.network == "bloch" else cls

    @classmethod
    def defaults(cls, space: RecordSpace, shots: int, given: Overrides) -> Overrides:
        of_transformer = {"width", "layers", "heads", "position", "encoder_width", "encoder_rounds"} & set(given)
        return (
            {}
            if space.alphabet or of_transformer or given.get("preset") == "paper"
            else {"network": "bloch", "bloch": {"encoder": encoder_defaults(space)}}
        )

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: QuadimSettings, shots: int) -> Overrides:
        if space.sites > MAX_SITES:
            raise QdistError(f"quadim takes up to {MAX_SITES} sites, not {space.sites}; choose another --model.")
        if settings.preset == "paper":
            return {"optimizer": "adamw", "learning_rate": 1e-4, "weight_decay": 0, "steps": 50_000, "group": 1}
        if settings.network == "bloch":
            return bloch_training(space, shots)
        return {"steps": int(np.clip(shots // 16, 300, 6000)), "batch": 256, "group": 16}

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        self.denoiser.prepare(conditions)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return self.denoiser.hidden_matrices()

    def loss(self, batch: Batch) -> Tensor:
        return self.denoiser.loss(self.augment(batch), self.denoiser.encode(batch.conditions, batch.noise), batch.noise)

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        denoiser, sampler, device = self.denoiser, self.settings.sampler, conditions.device
        context = denoiser.encode(conditions[None])
        steps = (
            np.linspace(DIFFUSION_STEPS, 1 + (1 - sampler.until) * (DIFFUSION_STEPS - 1), sampler.steps)
            .round()
            .astype(int)
        )
        levels = denoiser.levels.cpu().numpy()[steps].astype(float)

        def denoise(u: Tensor, level: float) -> Tensor:
            return denoiser.denoise(u, u.new_full((), level), context)  # a copy from the host would wait for a GPU

        records = []
        at_once = shots_at_once(self.space.sites, device)
        for start in range(0, shots, at_once):
            shape = (1, min(at_once, shots - start), self.space.sites, denoiser.latent_width)
            u = torch.randn(shape, generator=generator, device=device) * (1 + levels[0] ** 2) ** 0.5
            u = reverse(denoise, u, levels, sampler, generator)
            probabilities = denoiser.round(u, u.new_tensor(levels[-1]), context)[0].float().softmax(-1)
            records.append(draw_categorical(probabilities, torch.rand(shape[1:3], generator=generator, device=device)))
        return torch.cat(records)

    def negative_log_likelihood_bound(self, batch: Batch) -> Tensor:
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


class BlochQuadim(Quadim):
    """Its network gives each site's conditional probabilities, and so properties with no sampling."""

    denoiser: BlochDenoiser

    def read_out(self, conditions: Tensor, properties: Properties) -> dict[str, np.ndarray]:
        return properties.of_states([ConditionalState(self.denoiser.network, conditions, self.space)], self.space)
