"""The shots of one time, in the forms that the likelihoods read."""

from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from qdist.models.records.dynamics.system import kronecker
from qdist.models.records.tomography.likelihood import BySetting
from qdist.schema.axes import axes_of_tokens, distinct_settings
from qdist.schema.estimate import Estimate
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace

_MANY_SETTINGS = 30
_RAREST = 1e-4
"""Of a uniform chance: what any outcome has at least, whatever rounding and truncation do."""


class Table:
    """The chances of shots on k sites from their 4^k Pauli values, each over its chance in the maximally mixed state.

    Shots that agree on either half of the sites share the work on that half.
    """

    def __init__(self, tokens: np.ndarray, effects: Tensor) -> None:
        self.middle = tokens.shape[1] // 2
        lefts, of_left = _distinct(tokens[:, : self.middle])
        rights, of_right = _distinct(tokens[:, self.middle :])
        self._halves = effects[lefts, : self.middle, None], effects[rights, self.middle :, None]
        cells, places, counts = np.unique(of_left * len(rights) + of_right, return_inverse=True, return_counts=True)
        self._left, self._right = map(torch.from_numpy, np.divmod(cells, len(rights)))
        self.places, self._counts = torch.from_numpy(places), torch.from_numpy(counts)

    def chances(self, values: Tensor) -> Tensor:
        """Of each distinct shot. `places` (M,) says which of those each shot is."""
        left, right = (kronecker(half)[:, 0] for half in self._halves)
        opened = (left @ values.view(4**self.middle, -1)).index_select(0, self._left)
        return (torch.linalg.vecdot(opened, right.index_select(0, self._right)) + _RAREST).clamp_min(_RAREST / 10)

    def loss(self, values: Tensor) -> Tensor:
        return -self.chances(values).log().double() @ self._counts.double()

    def scores(self, values: Tensor, slopes: Tensor) -> Tensor:
        """∂ ln p (M, n) of each shot, from the `slopes` (n, 4^k) of its values."""
        left, right = (kronecker(half) for half in self._halves)
        rows = (left[self._left].mT * right[self._right]).flatten(1)
        return (rows @ slopes.T / self.chances(values)[:, None])[self.places]


def _distinct(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first of each distinct row, and which each row is."""
    return distinct_settings(2 * np.column_stack([np.zeros(len(tokens), np.int64), tokens]))


@dataclass(frozen=True, eq=False)
class Snapshot:
    space: RecordSpace
    time: float
    records: np.ndarray
    """(M, L), in random order."""
    moments: Estimate
    """What they say by themselves of some short Pauli strings; NaN where their bases cannot tell."""
    weight: float = 1
    """On their log-likelihood: 1 over their `overdispersion`."""
    _tables: dict[range, Table] = field(default_factory=dict, init=False)
    _samples: dict[tuple[str, int], "Snapshot"] = field(default_factory=dict, init=False)

    @cached_property
    def effects(self) -> Tensor:
        """(M, L, 4), each over its own trace."""
        components = torch.from_numpy(self.space.measurement.components_of(self.records)).float()
        return components / components[..., :1]

    @cached_property
    def by_setting(self) -> BySetting:
        return BySetting(self.space, self.records)

    @cached_property
    def settings(self) -> np.ndarray:
        """(M,): the number of each shot's setting, in the order in which they come."""
        firsts, numbers = BySetting.settings_of(self.space, self.records)
        return firsts.argsort().argsort()[numbers]

    def at(self, time: float) -> "Snapshot":
        """The same shots, with all that has been made of them, as of another time."""
        moved = copy(self)
        vars(moved).update(time=time, _samples={})
        return moved

    def table(self, sites: range) -> Table:
        if sites not in self._tables:
            self._tables[sites] = Table(self.records[:, sites], self.effects[:, sites.start : sites.stop])
        return self._tables[sites]

    def some_shots(self, count: int) -> "Snapshot":
        return self._some(("shots", count), np.arange(len(self.records)) < count)

    def some_settings(self, count: int) -> "Snapshot":
        return self._some(("settings", count), self.settings < count)

    def _some(self, key: tuple[str, int], is_kept: np.ndarray) -> "Snapshot":
        if is_kept.all():
            return self
        if key not in self._samples:
            self._samples[key] = replace(self, records=self.records[is_kept])
        return self._samples[key]


def overdispersion(space: RecordSpace, records: np.ndarray) -> float:
    """How many times more a qubit's mean varies from setting to setting than its Bloch vector and chance explain.

    The shots of a setting share the errors of its rotations, and so count as that many times fewer (Wedderburn, 1974).
    """
    if not space.has_bits or MISSING in records:
        return 1
    firsts, settings = distinct_settings(records)
    counts, between, within = np.bincount(settings), 0.0, 0.0
    if len(firsts) < _MANY_SETTINGS or len(records) < 4 * len(firsts):
        return 1
    for bits, axes in zip((records % 2).T, axes_of_tokens(records[firsts]).swapaxes(0, 1), strict=True):
        means, design = np.bincount(settings, bits) / counts, np.column_stack([np.ones(len(axes)), axes])
        fitted = design @ np.linalg.lstsq(design * counts[:, None] ** 0.5, means * counts**0.5)[0]
        between += float(counts @ np.square(means - fitted)) / (len(firsts) - 4)
        within += float(counts @ (means * (1 - means))) / (len(records) - len(firsts))
    return max(1, between / max(within, 1e-9) - 3 * np.sqrt(3 / len(firsts) / space.sites))
