"""One state's shots on some sites, gathered by their setting."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from qdist.schema.axes import are_random, axes_of_tokens, distinct_settings
from qdist.schema.measurement import Measurement
from qdist.schema.povm import MISSING
from qdist.seeds import Stream, stream


@dataclass(frozen=True, eq=False)
class SettingShots:
    """S settings of k sites, with M shots in all."""

    bases: np.ndarray
    """(S, k): equal where the axes are."""
    axes: np.ndarray
    """(S, k, 3)"""
    counts: np.ndarray
    """(S,)"""
    bits: np.ndarray
    """(M, k), in the order of the settings."""
    eigenvalues: np.ndarray
    """(k, 2), as `Measurement.eigenvalues`."""
    calibration: np.ndarray
    """(k, 2): the variance of the calibration's mean of the eigenvalues that it read for a 0, and for a 1."""

    @classmethod
    def of(
        cls, records: np.ndarray, measurement: Measurement, sites: ArrayLike, *, exact_readout: bool
    ) -> "SettingShots":
        """A shot that lost one of these sites is left out, once such loss no longer depends on the outcome."""
        readout, places = measurement.readout, np.asarray(sites)
        if readout and readout.is_lossy:
            records = readout.evened(records, stream(0, Stream.NOISE))
        records = records[:, places]
        records = records[(records != MISSING).all(1)]
        firsts, setting = distinct_settings(records) if len(records) else np.zeros((2, 0), int)
        covariance = readout.covariance() if readout and not exact_readout else None
        calibration = np.zeros((len(places), 2)) if covariance is None else covariance[places, :, 0, 0]
        bits = (records[setting.argsort(kind="stable")] % 2).astype(np.uint8)
        eigenvalues = measurement.eigenvalues()[places]
        return cls(
            records[firsts] // 2, axes_of_tokens(records[firsts]), np.bincount(setting), bits, eigenvalues, calibration
        )

    @property
    def sites(self) -> int:
        return self.bits.shape[1]

    @cached_property
    def setting(self) -> np.ndarray:
        """(M,)"""
        return np.repeat(np.arange(len(self.counts)), self.counts)

    @cached_property
    def starts(self) -> np.ndarray:
        """(S + 1,): where each setting's shots begin."""
        return np.append(0, self.counts.cumsum())

    @cached_property
    def outcomes(self) -> np.ndarray:
        """(k, M): ±1, corrected for the readout."""
        return np.take_along_axis(self.eigenvalues, self.bits.T, 1)

    @cached_property
    def are_random(self) -> bool:
        return are_random(self.axes)

    def by_setting(self, values: np.ndarray) -> np.ndarray:
        """Values (…, M) summed over the shots of each setting (…, S)."""
        return values if len(self.bits) == len(self.counts) else np.add.reduceat(values, self.starts[:-1], -1)

    def calibration_variance(self, places: np.ndarray, whole: np.ndarray, rest: np.ndarray) -> np.ndarray:
        """What the calibration of these sites adds to a value's variance, to first order.

        `whole` is the value's derivative by a factor on the site's outcomes, and `rest` that by a term added to them.
        """
        variances = self.calibration[places]
        return ((rest + whole) ** 2 * variances[..., 0] + (rest - whole) ** 2 * variances[..., 1]) / 4
