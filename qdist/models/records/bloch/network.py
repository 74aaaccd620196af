"""The probability of each site's token, given whatever is known of the others.

Evidence on a qubit, however vague, acts on the state as one operator 1 + v·σ: v is the outcome's direction for a
known token, 0 for a hidden one, and in between for a noisy one. Given it, site i has some Bloch vector m_i. With
evidence on one site j alone, exactly

    m_i = μ_i + Cov_ij u_j,    u_j = v_j / (1 + μ_j · v_j).

The network sums that over j, and learns the rest from dot products of vectors, which vanish for lone evidence. So it
commutes with rotations of all spins where the moments do, and its answers for pairs are the moments themselves.
"""

from dataclasses import dataclass

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.base import Noise
from qdist.models.records.bloch.moments import EncoderSettings, MomentNetwork, Moments, mix_channels
from qdist.schema.space import RecordSpace
from qdist.settings import Settings

_FLOOR = 0.02  # a relative probability below this falls off exponentially, and never turns negative
_PAIR_WEIGHT = 0.3
_ALL = slice(None)


@dataclass(frozen=True)
class Context:
    """All the work on the conditions, done once for every shot and step."""

    moments: Moments
    links: Tensor
    """(rounds, G, channels, L, L)"""
    offsets: Tensor
    """(rounds, G, hidden, L, 1)"""


class BlochSettings(Settings):
    width: int = Field(8, ge=1, le=512)
    """Vectors at each site."""
    layers: int = Field(3, ge=1, le=32)
    encoder: EncoderSettings = EncoderSettings()


class BlochNetwork(nn.Module):
    effects: Tensor

    def __init__(self, space: RecordSpace, settings: BlochSettings) -> None:
        super().__init__()
        encoder, channels, rounds = settings.encoder, settings.width, settings.layers
        self.moments, hidden = MomentNetwork(space, encoder), 3 * channels
        self.to_links = nn.Parameter(0.1 * torch.randn(rounds * channels, encoder.channels))
        self.to_offsets = nn.Linear(encoder.width, rounds * hidden)
        self.ups = nn.ParameterList(torch.randn(hidden, 2 * channels) * channels**-0.5 for _ in range(rounds))
        gates = [3 * channels] * (rounds - 1) + [channels + 1]
        self.downs = nn.ParameterList(0.3 * torch.randn(count, hidden) * hidden**-0.5 for count in gates)
        self.axes = None if self.moments.isotropic else nn.Parameter(1 + 0.5 * torch.randn(2, channels, 1, 3, 1))
        effects = torch.tensor(space.measurement.components(), dtype=torch.float32)
        self.register_buffer("effects", effects, persistent=False)

    def hidden_matrices(self) -> list[nn.Parameter]:
        return [*self.moments.hidden_matrices(), *self.ups, *self.downs]

    def encode(self, conditions: Tensor, noise: Noise | None = None) -> Context:
        moments, rounds = self.moments(conditions, noise), len(self.ups)
        with torch.autocast(conditions.device.type, enabled=False):
            links = self.moments.mixed(self.to_links, moments.pairs).unflatten(1, (rounds, -1))
            offsets = self.to_offsets(moments.sites).mT.unflatten(1, (rounds, -1))[..., None]
        return Context(moments, (links + links.mT).transpose(0, 1).contiguous(), offsets.transpose(0, 1))

    def pair_loss(self, context: Context, records: Tensor) -> Tensor:
        """The loss where one site alone is known, taken over all pairs at once (G, S)."""
        return _PAIR_WEIGHT * self.moments.loss(context.moments, records)

    def forward(self, likelihoods: Tensor, context: Context, sites: Tensor | slice = _ALL) -> Tensor:
        """From each site's likelihood of its evidence (G, L, K, S), the unnormalised priors of the `sites`' tokens."""
        with torch.autocast(likelihoods.device.type, enabled=False):  # no product here is large enough to gain
            operator = self.effects.mT @ likelihoods
            mean = context.moments.bloch
            weight = operator[:, :, :1]
            if self.axes is not None:
                weight = torch.maximum(weight + (mean * operator[:, :, 1:]).sum(2, keepdim=True), 0.1 * weight)
            evidence = operator[:, :, 1:] / weight
            bloch = (mean + context.moments.response(evidence))[:, sites] + self._correction(evidence, context, sites)
            size = self.effects[sites, :, :1]
            relative = 1 + (self.effects[sites, :, 1:] / size.clamp(min=1e-30)) @ bloch
            return size * (F.softplus(relative.clamp(min=-20 * _FLOOR), 1 / _FLOOR) + _FLOOR**2 / 100)

    def _correction(self, evidence: Tensor, context: Context, sites: Tensor | slice = _ALL) -> Tensor:
        """The last round is needed at the `sites` alone."""
        own, channels, last = evidence[:, None], context.links.shape[2], len(self.ups) - 1
        vectors = own.expand(-1, channels, -1, -1, -1) if self.axes is None else own * self.axes[0]
        vectors = _along(context.links[0][:, :, _ALL if last else sites], vectors)
        scalars = torch.zeros_like(vectors[:, :, :, 0])
        for number, (up, down, offset) in enumerate(zip(self.ups, self.downs, context.offsets, strict=True)):
            if number == last:
                own, offset = own[:, :, sites], offset[:, :, sites]
            hidden = mix_channels(up, torch.cat([(vectors * own).sum(3), scalars], 1))
            gates = mix_channels(down, F.silu(hidden + offset) - F.silu(offset))
            if number < last:
                (on_own, on_heard, told), hearing = gates.chunk(3, 1), sites if number + 1 == last else _ALL
                sent = torch.addcmul(on_own[:, :, :, None] * own, on_heard[:, :, :, None], vectors)
                links = context.links[number + 1][:, :, hearing]
                vectors = vectors[:, :, hearing] + _along(links, sent)
                scalars = scalars[:, :, hearing] + _along(links, told)
        vectors = vectors if self.axes is None else vectors * self.axes[1]
        return (gates[:, 1:, :, None] * vectors).sum(1) + gates[:, 0, :, None] * own[:, 0]


def _along(links: Tensor, values: Tensor) -> Tensor:
    """Each channel's matrix (G, C, n, L) on its own values (G, C, L, …)."""
    return (links @ values.flatten(3)).unflatten(3, values.shape[3:])
