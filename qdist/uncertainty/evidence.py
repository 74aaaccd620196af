"""A model's values beside the shots', at the measured conditions that show how far it can be trusted."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays, write_arrays
from qdist.schema.estimate import Estimate

_UNKNOWN = 1e30  # a variance; infinity would make NaN of what it is weighted with


class Opinion(NamedTuple):
    """What a model says by itself. Each field is (N, J)."""

    value: np.ndarray
    spread: np.ndarray
    """The variance between the members of an ensemble; 0 for a single model."""
    sampling: np.ndarray
    """The variance from drawing only so many samples; 0 for a read-out."""

    @classmethod
    def of(cls, estimate: Estimate) -> "Opinion":
        """A value that its samples say nothing of is 0, with no precision."""
        zeros = np.zeros(estimate.value.shape)
        if estimate.sampling_error is None:
            return cls(estimate.value, estimate.variance, zeros)
        return cls(np.nan_to_num(estimate.value), zeros, np.nan_to_num(estimate.variance, nan=_UNKNOWN))


class Measured(NamedTuple):
    """What shots say. Each field is (N, J)."""

    value: np.ndarray
    noise: np.ndarray
    """The variance from their finite number; infinite where none tells."""
    calibration: np.ndarray
    """That from the readout's calibration, which all states and their model share."""
    drift: np.ndarray
    """That from drift between jobs, which a model of these shots follows and does not show."""
    design: np.ndarray
    """The noise if the outcomes were random, which depends on the settings alone."""
    least: np.ndarray
    """The least noise that so few shots can vouch for."""

    @property
    def variance(self) -> np.ndarray:
        return self.noise + self.calibration + self.drift

    def with_drift_as_noise(self) -> "Measured":
        return self._replace(noise=self.noise + self.drift, drift=0 * self.drift)

    def steady_noise(self, expected: np.ndarray) -> np.ndarray:
        """For weights. A few shots that happen to agree look precise, and to weigh by that would bias a mean.

        So the noise of each column, over its `design`, is averaged over conditions with like `expected` values.
        """
        from scipy.ndimage import uniform_filter1d

        window, is_known = 1 + 2 * min(len(expected) // 10, 5), np.isfinite(self.noise)
        order = expected.argsort(0)
        ratios = np.divide(self.noise, self.design, out=np.zeros(order.shape), where=is_known)
        sums, counts = (uniform_filter1d(np.take_along_axis(a, order, 0), window, 0) for a in (ratios, 1.0 * is_known))
        np.put_along_axis(ratios, order, sums / counts.clip(1e-9), 0)
        return np.maximum(ratios * np.where(is_known, self.design, 0), np.maximum(self.noise / 2, self.least))


@dataclass(frozen=True)
class Comparison:
    conditions: np.ndarray
    """(N, p)"""
    model: Opinion
    shots: Measured

    def __getitem__(self, columns: np.ndarray) -> "Comparison":
        model, shots = ([array[:, columns] for array in part] for part in (self.model, self.shots))
        return Comparison(self.conditions, Opinion(*model), Measured(*shots))

    @property
    def residual(self) -> np.ndarray:
        return self.shots.value - self.model.value

    @cached_property
    def noise(self) -> np.ndarray:
        """Of the residual."""
        sampling = np.where(self.model.sampling < _UNKNOWN, self.model.sampling, np.inf)
        return self.shots.steady_noise(self.model.value) + self.shots.drift + sampling


@dataclass(frozen=True)
class Evidence:
    held_out: Comparison
    """Shots against a model that they gave no gradient: the run's own, or one of its folds."""
    trained: Comparison | None
    """The run's model against shots that it was fitted to. They show a bias, but not how it does elsewhere."""

    def __getitem__(self, columns: np.ndarray) -> "Evidence":
        return Evidence(self.held_out[columns], self.trained and self.trained[columns])

    def save(self, path: Path, stamp: str) -> None:
        arrays = {"stamp": np.array(stamp)}
        for name, part in vars(self).items():
            if part:
                arrays |= {
                    f"{name}_{field}": np.array(getattr(part, field)) for field in ("conditions", "model", "shots")
                }
        write_arrays(path, arrays, compress=True)

    @classmethod
    def load(cls, path: Path, stamp: str) -> "Evidence | None":
        """If it is there, and was saved with this `stamp`."""
        arrays = {}
        with suppress(QdistError, OSError):  # it is only kept to save time
            arrays = read_arrays(path)
        if arrays.get("stamp") != stamp:
            return None

        def part(name: str) -> Comparison:
            model, shots = Opinion(*arrays[f"{name}_model"]), Measured(*arrays[f"{name}_shots"])
            return Comparison(arrays[f"{name}_conditions"], model, shots)

        return cls(part("held_out"), part("trained") if "trained_model" in arrays else None)
