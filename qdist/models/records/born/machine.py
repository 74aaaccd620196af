"""What all Born machines can do because their distribution is that of measuring a known state."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qdist.devices import sent
from qdist.models.records.base import ModelOfRecords
from qdist.mps.conditioning import Mixture
from qdist.mps.distribution import Distribution
from qdist.mps.members import Member
from qdist.schema.conditions import ConditionTable


class BornMachine(ModelOfRecords, ABC):
    """A mixture of matrix product states, its members."""

    takes_missing = takes_local_bases = True
    _distribution: "tuple[list[float], Distribution] | None" = None

    @abstractmethod
    def mixture(self, conditions: Tensor) -> Mixture:
        """The states and their effects, for one row of conditions."""

    @abstractmethod
    def members(self, conditions: Tensor) -> list[Member]: ...

    def effects_of(self, records: Tensor, on_host: np.ndarray) -> Tensor:
        """The Pauli components (…, L, 4) of each qubit's effect. Only in local bases must `on_host` be the same."""
        measurement, device = self.space.measurement, records.device
        if self.space.has_local_bases:
            return sent(measurement.components_of(on_host).astype(np.float32), device)
        every = np.arange(measurement.povm.outcomes + 1).repeat(self.space.sites).reshape(-1, self.space.sites)
        table = sent(measurement.components_of(every).astype(np.float32), device)
        return table[records.clamp(max=len(table) - 1), torch.arange(self.space.sites, device=device)]

    def distribution(self, conditions: Tensor | Sequence[float] | np.ndarray = ()) -> "Distribution":
        """The last one is kept, since a condition's blocks come one after another."""
        row = torch.as_tensor(conditions, dtype=torch.float32, device=next(self.parameters()).device)
        ConditionTable.of(row.cpu().numpy()[None], "conditions").values_for(self.space.geometry.conditions)
        if self.training or not self._distribution or self._distribution[0] != row.tolist():
            with torch.no_grad(), torch.autocast(row.device.type, enabled=False):
                self._distribution = row.tolist(), Distribution(self.space.as_drawn, self.mixture(row), row.device)
        return self._distribution[1]

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        seed = torch.randint(1 << 62, (), generator=generator, device=generator.device).item()
        with torch.autocast(conditions.device.type, enabled=False):
            return torch.from_numpy(self.distribution(conditions).sample(shots, np.random.default_rng(int(seed))))
