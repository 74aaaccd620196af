"""The likelihood of a state's shots: shot by shot along the chain or, for a small register, setting by setting."""

from dataclasses import dataclass
from functools import cached_property, reduce

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from qdist.models.records.tomography.ansatz import Shape
from qdist.mps.dense_likelihood import Outcomes, dense_log_likelihood
from qdist.mps.noisy_likelihood import noisy_log_weights, summed_log_weights
from qdist.schema.axes import distinct_settings, unitaries_along
from qdist.schema.pauli import PAULI
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace

_MOST_AMPLITUDES = 1 << 23


@dataclass(frozen=True, eq=False)
class Likelihood:
    space: RecordSpace
    records: np.ndarray

    def work(self, shape: Shape) -> float:
        """Of one gradient, in about the seconds of one core."""
        return min(self._by_shot.work(shape), self._work_by_setting(shape)) + 2e-3

    def total(self, shape: Shape, tensors: list[Tensor], channels: Tensor) -> Tensor:
        """The logarithm of that of all shots, up to a constant."""
        is_by_setting = self._work_by_setting(shape) < self._by_shot.work(shape)
        return (self._by_setting if is_by_setting else self._by_shot).total(tensors, channels)

    def each(self, tensors: list[Tensor], channels: Tensor) -> np.ndarray:
        """That of each shot (M,)."""
        return self._by_shot.each(tensors, channels)

    def _work_by_setting(self, shape: Shape) -> float:
        sites = self.space.sites
        if shape.purification > 1 or sites > 16 or not self._settings:
            return np.inf
        outcomes = self._settings * 2**sites
        return 1e-9 * outcomes * (10 + 18 * shape.rank) if outcomes * shape.rank <= _MOST_AMPLITUDES else np.inf

    @cached_property
    def _settings(self) -> int:
        return len(distinct_settings(self.records)[0]) if _has_all_bits(self.space, self.records) else 0

    @cached_property
    def _by_shot(self) -> "ByShot":
        return ByShot(self.space, self.records)

    @cached_property
    def _by_setting(self) -> "BySetting":
        return BySetting(self.space, self.records)


class ByShot:
    def __init__(self, space: RecordSpace, records: np.ndarray) -> None:
        rows = np.ascontiguousarray(records).view(f"V{records[0].nbytes}")[:, 0]
        _, firsts, self.places, counts = np.unique(rows, True, True, True)
        self.space, self.distinct, self.counts = space, records[firsts], torch.from_numpy(counts).float()

    @cached_property
    def effects(self) -> Tensor:
        """(L, M, 4)"""
        return (
            torch.from_numpy(self.space.measurement.components_of(self.distinct)).float().transpose(0, 1).contiguous()
        )

    def work(self, shape: Shape) -> float:
        bonds = shape.bonds(self.space.sites)
        left, right = bonds[:-1], bonds[1:]
        return 1e-9 * len(self.distinct) * (50 + shape.purification * left * right * (5 + 0.4 * (left + right))).sum()

    def total(self, tensors: list[Tensor], channels: Tensor) -> Tensor:
        counts = F.pad(self.counts, (0, 1), value=-float(self.counts.sum()))
        return summed_log_weights(*self._arguments(tensors, channels), counts[None])

    def each(self, tensors: list[Tensor], channels: Tensor) -> np.ndarray:
        weights = noisy_log_weights(*self._arguments(tensors, channels))[0].numpy()
        return (weights[:-1] - weights[-1])[self.places]

    def _arguments(self, tensors: list[Tensor], channels: Tensor) -> tuple[Tensor, Tensor, np.ndarray]:
        """With one more shot, which measures nothing and so gives the norm."""
        bonds = np.array([*map(len, tensors), 1])
        padded = [F.pad(t, (0, bonds.max() - t.shape[2], 0, 0, 0, bonds.max() - len(t))) for t in tensors]
        return torch.stack(padded)[None], (self._with_norm @ channels.float()).transpose(0, 1)[None], bonds

    @cached_property
    def _with_norm(self) -> Tensor:
        return torch.cat([self.effects, torch.eye(1, 4).expand(self.space.sites, 1, 4)], 1)


class BySetting:
    """The state is a dense matrix (2^L, rank), and each setting gives the chances of all its outcomes at once.

    A channel before a measurement along n is a measurement along another axis, whose bit is then misread.
    """

    def __init__(self, space: RecordSpace, records: np.ndarray) -> None:
        (firsts, setting), bits = self.settings_of(space, records), _bits(space, records)
        outcomes = bits @ (1 << np.arange(space.sites))[::-1]
        cells, counts = np.unique((setting << space.sites) + outcomes, return_counts=True)
        self.seen = Outcomes(*np.divmod(cells, 1 << space.sites), counts)
        zeros = records[firsts] - bits[firsts]
        effects = space.measurement.components_of(zeros)
        if _has_all_bits(space, records):  # the chance of the basis is left out
            effects = effects / (effects + space.measurement.components_of(zeros + 1))[..., :1]
        lengths = np.linalg.norm(effects[..., 1:], axis=-1, keepdims=True)
        axes = np.where(lengths > 0, effects[..., 1:] / lengths.clip(1e-300), [0, 0, 1])
        self.effects = torch.from_numpy(effects).float()
        """(S, L, 4), of each bit being 0."""
        self.unitaries = torch.from_numpy(unitaries_along(axes)).to(torch.complex64)

    @staticmethod
    def settings_of(space: RecordSpace, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `distinct_settings`. A record that is not all bits is a setting of its own, whose outcome is 0…0."""
        return distinct_settings(records if _has_all_bits(space, records) else 2 * records.astype(np.int64))

    def total(self, tensors: list[Tensor], channels: Tensor) -> Tensor:
        vectors = reduce(lambda left, right: torch.tensordot(left, right, 1), tensors).flatten(1)
        return dense_log_likelihood(vectors / vectors.norm(), *self._measured(channels.float()), self.seen)

    def _measured(self, channels: Tensor) -> tuple[Tensor, Tensor]:
        """The unitaries (S, L, 2, 2) of those axes, and P(bit read | bit) (S, L, 2, 2)."""
        seen = torch.einsum("sla,lab->slb", self.effects, channels)
        mean, length = seen[..., :1], seen[..., 1:].norm(dim=-1, keepdim=True)
        axes = (seen[..., 1:] / length.clamp_min(1e-12)).to(torch.complex64)
        along, signs = torch.tensordot(axes, self.unitaries.new_tensor(PAULI[1:]), 1), torch.tensor([1.0, -1.0])
        rows = self.unitaries + signs[:, None] * (self.unitaries[..., None] * along[:, :, None]).sum(-2)
        read_as_zero = mean + signs * length
        misreading = torch.stack([read_as_zero, 1 - read_as_zero], -2)
        return rows / rows.abs().square().sum(-1, keepdim=True).sqrt(), misreading


def _has_all_bits(space: RecordSpace, records: np.ndarray) -> bool:
    return space.has_bits and MISSING not in records


def _bits(space: RecordSpace, records: np.ndarray) -> np.ndarray:
    return records % 2 if _has_all_bits(space, records) else np.zeros_like(records)
