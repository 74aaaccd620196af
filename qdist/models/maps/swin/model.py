"""Swin as the trainer and `mitigate` see it."""

from dataclasses import replace

import torch
from torch import Tensor, nn

from qdist.devices import without_tf32
from qdist.errors import QdistError
from qdist.models.base import matrices_named
from qdist.models.maps.base import Cleaned, Examples, Fiducials, MapModel, Pairs, direct_pairs
from qdist.models.maps.extrapolate import extrapolate
from qdist.models.maps.swin.network import SwinUnet
from qdist.models.maps.swin.settings import SwinSettings
from qdist.schema.maps import Maps, MapSpace
from qdist.settings import Overrides

MAX_STEPS = 1000
_REACH = 4


class Swin(MapModel):
    """With `preset=paper` the network's output is the clean map.

    By default it is a correction instead: to the zero-noise extrapolation, in units of that one's own error; or, in
    steps, to the map itself. Such a correction has the same size at any time, so it carries past the horizon.
    """

    settings_type = SwinSettings
    settings: SwinSettings
    extrapolates = True
    horizon: Tensor
    hardest: Tensor

    def __init__(self, space: MapSpace, settings: SwinSettings) -> None:
        super().__init__(space, settings)
        self.steps_at_one_rate, self.paper = settings.protocol == "stepwise", settings.preset == "paper"
        channels = 2 if self.steps_at_one_rate else len(space.rates) + (not self.paper)
        self.network = SwinUnet(channels, space.grid.shape, settings)
        self.register_buffer("horizon", torch.zeros(()))
        self.register_buffer("hardest", torch.zeros(()))
        if not self.paper:
            nn.init.dirac_(self.network.mixup.weight)
            for parameter in self.network.recovery.parameters():
                nn.init.zeros_(parameter)

    @classmethod
    def defaults(cls, space: MapSpace, shots: int, given: Overrides) -> Overrides:
        return {} if len(space.rates) > 1 else {"protocol": "stepwise"}

    @classmethod
    def training_defaults(cls, space: MapSpace, settings: SwinSettings, shots: int) -> Overrides:
        if settings.preset == "paper":  # it names neither a learning rate nor a number of steps
            plain = {"optimizer": "adamw", "schedule": "cosine", "learning_rate": 5e-4, "average": 0, "steps": 20_000}
            return plain | {"batch": 1024, "group": 1, "accumulate": 16}
        return {"steps": 1500, "batch": 16, "group": 1, "average": 0.99, "validate_every": 250}

    def needs_fresh_bath(self, held: Fiducials) -> bool:
        """A bath with memory is entangled with a later reference, which shows as a term in √κ.

        A state to be mitigated starts without that, so a correction learned for it would do harm.
        """
        if self.paper or len(self.space.rates) < 2 or (fresh := held.time == held.time.min()).all():
            return False
        pairs = direct_pairs(held.maps, torch.device("cpu"))
        found = extrapolate(pairs.noisy, self.space.rates, pairs.noise)
        missed = _rms(found.terms.sum(1) - torch.from_numpy(held.reference)).flatten().clamp(min=1e-7).log()
        return bool((missed[~fresh].mean() - missed[fresh].mean()).exp() > 4)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return matrices_named(self, "qkv.", "merge.", "mlp.", "reduce.", "expand.", "mix.")

    def forward(self, pairs: Pairs) -> tuple[Tensor, Tensor]:
        """The clean maps (B, P, Q), and the size of the error to expect in them."""
        noisy, tau, step = pairs.noisy, pairs.tau, pairs.step
        if self.steps_at_one_rate and not self.paper:  # a higher rate within the horizon stands in for a later time
            tau, step = tau * pairs.rate, step * pairs.rate
        if self.training:
            self.horizon = torch.maximum(self.horizon, tau.max())
        tau, one = tau if self.paper else torch.minimum(tau, self.horizon), torch.ones_like(noisy[:, 0])
        if self.steps_at_one_rate:
            span = step[:, None, None] * one
            if self.paper:
                return self.network(torch.stack([noisy[:, 0], span], 1), tau, step), one
            size = 0.05 * span.abs()
            change = self.network(torch.stack([10 * noisy[:, 0], span], 1), tau, step / 10)
            return noisy[:, 0] + 0.05 * span * change, size + pairs.noise[:, None, None]
        if self.paper:
            return self.network(noisy, tau, tau), one
        found = extrapolate(noisy, self.space.rates, pairs.noise)
        inputs = torch.cat([found.terms, noisy[:, :1]], 1)
        change = self.network(inputs / (_rms(inputs) + 1e-12), tau, tau / 10)
        # Far past the worst extrapolation that it has seen, the network's correction is a guess, and fades out.
        difficulty = _rms(found.error) / (_rms(noisy[:, 0]) + 1e-12)
        if self.training:
            self.hardest = torch.maximum(self.hardest, difficulty.max())
        trust = 1 / (1 + (difficulty / (_REACH * self.hardest + 1e-12) - 1).clamp(min=0) ** 2 * 4)
        return found.terms.sum(1) + trust * _rms(found.error) * change, found.error

    def loss(self, examples: Examples) -> Tensor:
        """The supplement's Eq. 4 and, in steps, Eq. 5 and 6; in units of the expected error."""
        (clean, error), target = self(examples.pairs), examples.target
        loss = (clean - target).abs().mean((1, 2))
        if self.steps_at_one_rate:
            means, spreads = ((f(clean, (1, 2)) - f(target, (1, 2))).abs() for f in (torch.mean, torch.std))
            loss = loss + 0.1 * (means + 0.75 * spreads)
        return loss[:, None] / _rms(error)[:, 0]

    @without_tf32()
    def mitigate(self, maps: Maps) -> Cleaned:
        pairs, longest = direct_pairs(maps, self.horizon.device), self.settings.step
        if not self.steps_at_one_rate:
            clean, error = self(pairs)
            return Cleaned(clean.cpu().numpy(), None if self.paper else error.cpu().numpy())
        if maps.time.max() > MAX_STEPS * longest:
            raise QdistError(
                f"time {maps.time.max():g} is more than {MAX_STEPS:,} steps of {longest:g}; check its units."
            )
        pairs = replace(pairs, noisy=pairs.noisy[:, :1])
        while (left := pairs.tau > 1e-6).any():
            pairs = replace(pairs, step=-pairs.tau.clamp(max=longest))
            noisy = torch.where(left[:, None, None], self(pairs)[0], pairs.noisy[:, 0])
            pairs = replace(pairs, noisy=noisy[:, None], tau=pairs.tau + pairs.step)
        return Cleaned(pairs.noisy[:, 0].cpu().numpy())


def _rms(maps: Tensor) -> Tensor:
    return maps.square().mean((-1, -2), keepdim=True).sqrt()
