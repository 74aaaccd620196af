"""Each qubit's Bloch vector, given the outcomes before it: those of a window nearby, and running order parameters.

An outcome is evidence v, as in the operator 1 + v·σ. Sites come first in every array, in the order of drawing, so that
all the work of a site's own weights is one matrix product.
"""

from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.devices import sent, shots_in_a_pass
from qdist.models.base import matrices_named
from qdist.models.records.augmentation import SpinRotations
from qdist.models.records.base import Batch, RecordModel, draw_categorical
from qdist.models.records.lattice.surroundings import WIDTH, LocalSurroundings, Surroundings, with_empty_place
from qdist.models.records.lattice.windows import Windows
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings

_UNSEEN = 4.0  # outcomes of 0 that an order parameter starts with, so that the first few cannot make it large


class LatticeSettings(Settings):
    width: int = Field(48, ge=4, le=1024)
    layers: int = Field(2, ge=1, le=16)
    window: int = Field(30, ge=1, le=256)
    """The nearest earlier sites, whose outcomes a site sees one by one."""
    modes: int = Field(8, ge=1, le=128)
    """Weighted means of all earlier outcomes, which carry order at any range."""


class Context(NamedTuple):
    """All the work on the conditions, done once for every shot."""

    weights: Tensor
    """(L, places · axes, width). The places are the window's, and then the modes."""
    gates: Tensor | None
    """(L, places, 1, G, 1)"""
    shifts: Tensor
    scales: Tensor
    """(L, G, 1, layers, width)"""
    field: Tensor
    """(L, G, 1, axes)"""

    def at(self, turn: int) -> "Context":
        parts: list[Any] = [None if part is None else part[turn : turn + 1] for part in self]
        return Context(*parts)


class Lattice(RecordModel):
    settings_type = LatticeSettings
    settings: LatticeSettings
    takes_missing = takes_local_bases = True
    effects: Tensor
    order: Tensor
    members: Tensor
    knots: Tensor
    shares: Tensor

    def __init__(self, space: RecordSpace, settings: LatticeSettings) -> None:
        super().__init__(space, settings)
        windows, width, sites = Windows.of(space.geometry, settings.window), settings.width, space.sites
        # (L, tokens + 1, 1 + axes): the last token is the missing one, and in a fixed basis one axis is enough.
        every_token = np.arange(space.as_drawn.tokens + 1).repeat(sites).reshape(-1, sites)
        effects = space.as_drawn.measurement.components_of(every_token)
        if space.povm.basis:
            effects = np.stack([effects[..., 0], effects[:, range(sites), space.povm.axes(sites)]], -1)
        self.axes = effects.shape[-1] - 1
        for name, array in (vars(windows) | {"effects": effects.swapaxes(0, 1)[windows.order]}).items():
            self.register_buffer(name, torch.tensor(array.astype("f4" if array.dtype == float else int)), False)
        is_local = any(condition.sites for condition in space.geometry.conditions)
        self.surroundings = (LocalSurroundings if is_local else Surroundings)(space, windows)
        self.from_surroundings = nn.Linear(WIDTH, self.axes + 2 * settings.layers * width)
        self.table = nn.Parameter(0.1 * torch.randn(windows.knots.max() + 1, self.axes * width))
        self.gains = nn.Parameter(torch.zeros(*windows.members.shape, 1))
        self.modes = nn.Parameter(torch.randn(sites, settings.modes))
        self.from_modes = nn.Parameter(0.2 * torch.randn(settings.modes, self.axes * width))
        self.hidden = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(settings.layers - 1))
        self.output = nn.Linear(width, self.axes, bias=False)
        for layer in (self.from_surroundings, self.output):
            layer.weight.data *= 0.2
        self.augment = None if space.has_local_bases else SpinRotations(space)

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: LatticeSettings, shots: int) -> Overrides:
        steps = int(np.clip(6 * shots // 128, 300, 2400))
        return {"steps": steps, "batch": 128, "average": 0.99, "validate_every": steps // 8, "learning_rate": 0.008}

    def hidden_matrices(self) -> list[nn.Parameter]:
        return matrices_named(self, "hidden.", "mixer.", "rounds.")

    def prepare(self, conditions: np.ndarray, records: np.ndarray) -> None:
        """The modes start as the shots' principal components, which are the orders that they show."""
        self.surroundings.features.prepare(conditions)
        evidence = _evidence(self._effects(torch.from_numpy(records[None]).long(), records[None])).flatten(1)
        modes = torch.linalg.eigh(evidence @ evidence.T)[1].flip(1)[:, : self.settings.modes]
        self.modes.data[:, : modes.shape[1]] = modes * len(modes) ** 0.5

    def loss(self, batch: Batch) -> Tensor:
        return self._surprise(self.augment(batch) if self.augment else batch.records, batch)

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        return self._surprise(batch.records, batch)

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        context, sites = self._context(conditions[None]), self.space.sites
        directions = _evidence(self.effects[:, None])
        records = torch.empty(sites, shots, dtype=torch.long, device=conditions.device)
        each = 4 * (sites + 1) * (self.axes + 1) + 64 * self.settings.width
        for some in records.split(shots_in_a_pass(records.device, each, 2048), 1):
            evidence = conditions.new_zeros(sites + 1, self.axes, 1, some.shape[1])
            sums = evidence.new_zeros(self.settings.modes, *evidence.shape[1:])
            for turn, uniform in enumerate(torch.rand(some.shape, generator=generator, device=some.device)):
                inputs = torch.cat([evidence[self.members[turn]], sums / (turn + _UNSEEN)])
                bloch, effects = self._bloch(inputs[None], context.at(turn))[0, 0], self.effects[turn, :-1]
                some[turn] = draw_categorical(_chances(effects, bloch[:, None]), uniform)
                evidence[turn] = directions[turn][..., some[turn]]
                sums.addcmul_(self.modes[turn, :, None, None, None], evidence[turn])
        return records[self.order.argsort()].T

    def _surprise(self, records: Tensor, batch: Batch) -> Tensor:
        """Of the batch's records, perhaps relabelled."""
        effects = self._effects(records, batch.tokens)
        evidence, known = _evidence(effects), (records != MISSING).permute(2, 0, 1)[self.order].float()
        terms = self.modes[..., None, None, None] * evidence[:, None]
        running = (terms.cumsum(0) - terms) / (known.cumsum(0) - known + _UNSEEN)[:, None, None]
        context = self._context(batch.conditions)

        def bloch_given(evidence: Tensor) -> Tensor:
            return self._bloch(torch.cat([with_empty_place(evidence)[self.members], running], 1), context)

        if MISSING in batch.tokens:
            # Were a missing outcome left at 0, its neighbours would learn to count for more than they do in a sample.
            with torch.no_grad():
                evidence = evidence + (1 - known[:, None]) * self._expected_evidence(bloch_given(evidence))
        return -_chances(effects, bloch_given(evidence)).clamp(min=1e-7).log().sum(0)

    def _expected_evidence(self, bloch: Tensor) -> Tensor:
        """From (L, G, S, axes), vectors (L, axes, G, S)."""
        effects = self.effects[:, None, :-1]
        chances = _chances(effects[:, None], bloch[..., None, :])
        return torch.einsum("lak,lgsk->lags", _evidence(effects)[:, :, 0], chances).float()

    def _effects(self, records: Tensor, on_host: np.ndarray) -> Tensor:
        """The Pauli components (L, G, S, 1 + axes) of each token's effect."""
        if self.space.has_local_bases:
            effects = self.space.measurement.components_of(on_host).astype(np.float32)
            return sent(effects, records.device).permute(2, 0, 1, 3)[self.order]
        tokens = records.permute(2, 0, 1)[self.order].clamp(max=self.space.tokens)
        return self.effects[torch.arange(len(tokens), device=tokens.device)[:, None, None], tokens]

    def _context(self, conditions: Tensor) -> Context:
        layers, width = self.settings.layers, self.settings.width
        sites, gates = self.surroundings(conditions)
        field, rest = self.from_surroundings(sites)[:, :, None].tensor_split([self.axes], -1)
        shifts, scales = rest.unflatten(-1, (2, layers, width)).unbind(-3)
        knots, shares = self.knots.flatten(0, 1), self.shares.flatten(0, 1)
        weights = F.embedding_bag(knots, self.table, per_sample_weights=shares, mode="sum")
        weights = weights.unflatten(0, self.members.shape) * (1 + self.gains)
        weights = torch.cat([weights, self.modes[..., None] * self.from_modes], 1).view(len(weights), -1, width)
        if gates is not None:
            gates = F.pad(gates, (0, 0, 0, self.settings.modes), value=1.0)[:, :, None, :, None]
        return Context(weights, gates, shifts, 1 + scales, field)

    def _bloch(self, inputs: Tensor, context: Context) -> Tensor:
        """From (L, places, axes, G, S), vectors (L, G, S, axes) no longer than 1."""

        def activated(values: Tensor, layer: int) -> Tensor:
            return F.silu(torch.addcmul(context.shifts[..., layer, :], values, context.scales[..., layer, :]))

        inputs = inputs if context.gates is None else inputs * context.gates
        hidden = activated((inputs.flatten(3).flatten(1, 2).mT @ context.weights).unflatten(1, inputs.shape[3:]), 0)
        for number, layer in enumerate(self.hidden, 1):
            hidden = hidden + activated(layer(hidden), number)
        field = self.output(hidden).float() + context.field
        strength = (field.square().sum(-1, keepdim=True) + 1e-8).sqrt()
        return field * (strength.tanh() / strength)


def _evidence(effects: Tensor) -> Tensor:
    """From (L, G, S, 1 + axes), vectors (L, axes, G, S)."""
    return (effects[..., 1:] / effects[..., :1].clamp(min=1e-30)).permute(0, 3, 1, 2).contiguous()


def _chances(effects: Tensor, bloch: Tensor) -> Tensor:
    """Born's rule. It is no matrix product, which a lower precision would round."""
    return effects[..., 0] + (effects[..., 1:] * bloch).sum(-1)
