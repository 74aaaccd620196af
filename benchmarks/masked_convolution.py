"""The plain network to beat on a square lattice in Z: masked convolutions, scaled and shifted by the conditions."""

import torch
from torch import nn
from torch.nn import functional as F

from qdist.models.records.base import RecordModel
from qdist.models.records.conditioning import ConditionFeatures, mlp

WIDTH, KERNELS = 24, (7, 3, 3, 3)


class MaskedConvolution(RecordModel):
    def __init__(self, space, settings):
        super().__init__(space, settings)
        self.features = ConditionFeatures(space)
        self.film = mlp(self.features.width, 64, 2 * len(KERNELS) * WIDTH)
        self.layers = nn.ModuleList(nn.Conv2d(WIDTH if n else 1, WIDTH, size) for n, size in enumerate(KERNELS))
        self.output = nn.Conv2d(WIDTH, 1, 1)

    @classmethod
    def training_defaults(cls, space, settings, shots):
        return {"steps": 1500, "batch": 64, "group": 8, "average": 0.99, "validate_every": 500}

    def prepare(self, conditions, records):
        self.features.prepare(conditions)

    def logits(self, records, conditions):
        hidden = (2.0 * (records % 2) - 1).view(-1, 1, *self.space.geometry.lattice_shape)
        film = self.film(self.features(conditions)[0][:, 0]).repeat_interleave(records.shape[1], 0)
        film = film.view(len(film), -1, 2, WIDTH, 1, 1)
        for n, (layer, size) in enumerate(zip(self.layers, KERNELS, strict=True)):
            earlier = (torch.arange(size**2, device=records.device) < size**2 // 2 + (n > 0)).view(size, size)
            heard = F.conv2d(hidden, layer.weight * earlier, layer.bias, padding="same")
            hidden = F.silu(heard * (1 + film[:, n, 0]) + film[:, n, 1]) + (hidden if n else 0)
        return self.output(hidden).view(records.shape)

    def loss(self, batch):
        logits = self.logits(batch.records, batch.conditions)
        return F.binary_cross_entropy_with_logits(logits, (batch.records % 2).float(), reduction="none").sum(-1)

    negative_log_likelihood = loss

    def sample(self, conditions, shots, generator):
        records = torch.full((1, shots, self.space.sites), 4, device=conditions.device)
        for site in range(self.space.sites):
            chances = self.logits(records, conditions[None])[..., site].float().sigmoid()
            records[..., site] += torch.bernoulli(chances, generator=generator).long()
        return records[0]
