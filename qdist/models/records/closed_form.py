"""Regressors that are fitted in one go, with scikit-learn, to the shadows of the training states."""

from abc import abstractmethod
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qdist.errors import QdistError
from qdist.models.records.base import Regressor
from qdist.schema.pairs import isotropic_paulis
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides

MAX_TARGETS = 10**8
"""Over all training conditions."""


class ClosedFormRegressor(Regressor):
    """Its targets are the correlations of all pairs or, without SU(2) symmetry, every one- and two-site average."""

    takes_missing = True

    def __init__(self, space: RecordSpace, settings: Any) -> None:
        super().__init__(space, settings)
        self.isotropic = "su2" in space.symmetries and space.povm.basis is None
        self.upper = np.triu_indices(space.sites, 1)

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: Any, shots: int) -> Overrides:
        if not space.geometry.conditions:
            raise QdistError("a regressor needs conditions, and this dataset is one state; use --model born.")
        return {"steps": 1}

    @classmethod
    def default_folds(cls, space: RecordSpace, shots: int, states: int) -> int:
        if states < 6:
            raise QdistError(f"this regressor needs 6 or more training conditions, not {states}; use --model born.")
        return super().default_folds(space, shots, states)

    @abstractmethod
    def solve(self, inputs: np.ndarray, targets: np.ndarray) -> dict[str, np.ndarray]:
        """All that `regress` needs, from standardised conditions (N, p) and centred targets (N, T)."""

    @abstractmethod
    def regress(self, inputs: np.ndarray, fitted: dict[str, np.ndarray]) -> np.ndarray:
        """The centred targets (T,) of one row (p,)."""

    def check_size(self, conditions: int) -> None:
        if (count := conditions * len(self.upper[0]) * (1 if self.isotropic else 9)) > MAX_TARGETS:
            raise QdistError(f"{count:,} targets is past a regressor's limit of {MAX_TARGETS:,}; use --model graph.")

    def fit(self, conditions: np.ndarray, targets: np.ndarray) -> None:
        if len(conditions) < 5:
            raise QdistError(f"only {len(conditions)} conditions are left to fit; hold fewer out, or use born.")
        values = self.space.comparable(conditions)
        shift, scale = values.mean(0), np.where(values.std(0) > 0, values.std(0), 1)
        fitted = self.solve((values - shift) / scale, targets - targets.mean(0))
        self._keep(fitted | {"shift": shift, "scale": scale, "mean": targets.mean(0)})

    def targets(self, paulis: np.ndarray) -> np.ndarray:
        """(T,) from ⟨σ_a^i σ_b^j⟩ (L, L, 4, 4)."""
        between = paulis[self.upper][:, 1:, 1:]
        if self.isotropic:
            return np.einsum("paa->p", between) / 3
        return np.concatenate([between.ravel(), np.einsum("iia->ia", paulis[..., 1:, 0]).ravel()])

    def predict(self, conditions: Tensor) -> np.ndarray:
        fitted = {name: buffer.cpu().numpy() for name, buffer in self.named_buffers()}
        values = self.space.comparable(conditions.double().cpu().numpy()[None])[0]
        found = (self.regress((values - fitted["shift"]) / fitted["scale"], fitted) + fitted["mean"]).clip(-1, 1)
        sites, (i, j) = self.space.sites, self.upper
        if self.isotropic:
            correlation = np.eye(sites)
            correlation[i, j] = correlation[j, i] = found
            return isotropic_paulis(correlation)
        singles = np.pad(found[-3 * sites :].reshape(sites, 3), ((0, 0), (1, 0)), constant_values=1)
        paulis = np.einsum("ia,jb->ijab", singles, singles)
        paulis[i, j, 1:, 1:] = found[: -3 * sites].reshape(-1, 3, 3)
        paulis[j, i] = paulis[i, j].swapaxes(1, 2)
        return paulis

    def load_state_dict(self, state_dict: Any, strict: bool = True, assign: bool = False) -> Any:
        """The arrays' sizes follow the training set, so the stored ones define them."""
        if len(state_dict["shift"]) != len(self.space.geometry.conditions):
            raise RuntimeError("fitted at another size")
        self._keep(state_dict)

    def _keep(self, arrays: Any) -> None:
        for name, array in arrays.items():
            self.register_buffer(name, torch.as_tensor(array))
