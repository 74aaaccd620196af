"""Masked diffusion: hide a random share of a shot's tokens, and learn to restore them. It draws in any order."""

from collections.abc import Sequence

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.augmentation import SpinRotations
from qdist.models.records.base import Batch, RecordModel, draw_categorical, shots_at_once
from qdist.models.records.bloch.network import BlochNetwork, BlochSettings, Context
from qdist.models.records.bloch.state import ConditionalState
from qdist.models.records.bloch.training import bloch_training, encoder_defaults
from qdist.properties.asked import Properties
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings

_MOST_RESTORED = 64  # shots of a group; the rest train the pairs alone, which costs far less


class Unmasking(Settings):
    steps: int = Field(12, ge=1)
    """Passes through the network for each sample. With as many as sites, one site is drawn at a time."""


class MaskedSettings(BlochSettings):
    sampler: Unmasking = Unmasking()


class MaskedDiffusion(RecordModel):
    settings_type = MaskedSettings
    settings: MaskedSettings
    takes_missing = True

    def __init__(self, space: RecordSpace, settings: MaskedSettings) -> None:
        super().__init__(space, settings)
        self.network = BlochNetwork(space, settings)
        self.augment = SpinRotations(space)

    @classmethod
    def defaults(cls, space: RecordSpace, shots: int, given: Overrides) -> Overrides:
        return {"encoder": encoder_defaults(space)}

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: MaskedSettings, shots: int) -> Overrides:
        training = dict(bloch_training(space, shots))
        if settings.encoder.species:  # the encoder is most of a step, so each pass through it should serve many shots
            steps = int(np.clip(2.8 * shots**0.5, 400, 2400))
            training |= {"steps": steps, "validate_every": steps // 8, "group": 256, "batch": 4 * training["batch"]}
        return training

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        self.network.moments.prepare(conditions)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return self.network.hidden_matrices()

    def loss(self, batch: Batch) -> Tensor:
        context, records = self.network.encode(batch.conditions, batch.noise), self.augment(batch)
        shots, some = records.shape[1], min(records.shape[1], _MOST_RESTORED)
        losses, hidden = self._restore(records[:, :some], batch.noise.spread(some), batch, context)
        restoring = F.pad((losses * hidden).mean(-1), (0, shots - some)) * shots / some
        return 2 * restoring + self.network.pair_loss(context, records)

    def negative_log_likelihood_bound(self, batch: Batch) -> Tensor:
        """The mean over random orders of the sites, which bounds that of their mixture."""
        context, shots, strata = self.network.encode(batch.conditions), batch.records.shape[1], 8
        known = (batch.records != MISSING).sum(-1)
        total = torch.zeros_like(known, dtype=torch.float32)
        for stratum in range(strata):
            losses, hidden = self._restore(
                batch.records, (stratum + batch.noise.uniform(shots)) / strata, batch, context
            )
            total += (losses * hidden).sum(-1) / hidden.sum(-1).clamp(min=1) * known
        return total / strata

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        space, device = self.space, conditions.device
        context = self.network.encode(conditions[None])
        squares = context.moments.covariance.detach().square()
        strength = F.adaptive_avg_pool2d(squares, space.sites)[0].cpu().numpy()
        turns = [torch.tensor(turn, device=device) for turn in independent_sets(strength, self.settings.sampler.steps)]
        records = torch.empty(shots, space.sites, dtype=torch.long, device=device)
        for some in records.split(shots_at_once(space.sites, device)):
            likelihoods = conditions.new_ones(1, space.sites, space.tokens, len(some))
            for turn in torch.randperm(len(turns), generator=generator, device=device).tolist():
                sites = turns[turn]
                priors = self.network(likelihoods, context, sites)[0].mT
                drawn = draw_categorical(priors, torch.rand(priors.shape[:2], generator=generator, device=device))
                likelihoods[0, sites], some[:, sites] = F.one_hot(drawn, space.tokens).mT.float(), drawn.T
        return records

    def read_out(self, conditions: Tensor, properties: Properties) -> dict[str, np.ndarray]:
        return properties.of_states([ConditionalState(self.network, conditions, self.space)], self.space)

    def _restore(self, records: Tensor, share: Tensor, batch: Batch, context: Context) -> tuple[Tensor, Tensor]:
        """Show a `share` (G, S) of each shot's tokens. Each site's loss, and whether it was hidden (G, S, L)."""
        present, tokens = records != MISSING, records.clamp(max=self.space.tokens - 1)
        place = (batch.noise.uniform(*records.shape[1:]) + ~present).argsort(-1).argsort(-1)
        shown = place < (share * present.sum(-1)).floor()[..., None]
        likelihoods = (F.one_hot(tokens, self.space.tokens).bool() | ~shown[..., None]).float()
        priors = self.network(likelihoods.permute(0, 2, 3, 1).contiguous(), context)
        own = priors.gather(2, tokens.mT[:, :, None])[:, :, 0] / priors.sum(2)
        return -own.clamp(min=1e-12).log().mT, present & ~shown


def independent_sets(strength: np.ndarray, count: int) -> Sequence[list[int]]:
    """Up to `count` sets of sites with little `strength` (L, L) inside each.

    Sites drawn in one step lose their correlation, so those that have none are drawn together.
    """
    count = min(count, len(strength))
    strength = (strength + 1e-7) * (1 - np.eye(len(strength)))
    turn = np.arange(len(strength)) % count
    for _ in range(4):
        for site in range(len(strength)):
            turn[site] = np.bincount(turn, strength[site], count).argmin()
    return [np.flatnonzero(turn == number).tolist() for number in np.unique(turn)]
