"""All pairs of hundreds of sites along a sweep: too many values for each to choose its own Gaussian process.

The values of one kind share one process of what the shots add to the model, and so one linear correction. A sum over
the pairs is then corrected as they are, and gains no bias from their being shrunk one by one. Those that stand out from
that process, and some of each kind, are checked in full. The rest take their bars from the latter.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qdist.uncertainty.evidence import Comparison
from qdist.uncertainty.neighbours import Sweep
from qdist.uncertainty.priors import SIZES
from qdist.uncertainty.process import Kernel

STANDS_OUT = 4
"""Standard errors."""
_AMPLITUDES = np.geomspace(SIZES[0], SIZES[-1], 2 * len(SIZES) - 1) ** 2
_INFLATIONS = np.geomspace(1, 4096, 121)


class _Process(NamedTuple):
    """In units of the noise, the residuals' covariance is `amplitude` · kernel + `inflation` · 1."""

    kernel: Kernel
    amplitude: float
    inflation: float
    modes: np.ndarray
    """(N, N): its eigenvectors."""
    variances: np.ndarray
    """(N,): its eigenvalues."""


@dataclass(frozen=True, eq=False)
class Crowd:
    """J values of one kind, at the N measured conditions of a sweep."""

    known: Comparison
    sweep: Sweep
    half_range: np.ndarray

    def correction(self, conditions: np.ndarray) -> np.ndarray:
        """(Q, J): the process's mean (Rasmussen and Williams, 2006, Eq. 2.25)."""
        kernel, amplitude, _, modes, variances = self._process
        weights = amplitude * kernel(conditions, self.known.conditions) / self._pattern.T @ (modes / variances)
        return weights @ modes.T @ self._scaled * np.sqrt(self.noise)

    @property
    def inflation(self) -> float:
        """On the shots' noise, by what each state has of its own."""
        return self._process.inflation

    @cached_property
    def noise(self) -> np.ndarray:
        """(J,): each value's mean over the conditions."""
        return self._noises.mean(0)

    @cached_property
    def stands_out(self) -> np.ndarray:
        """(J,): in one state, in one mode along the sweep, or by a step between two states."""
        known, process, spline = self.known, self._process, self.sweep.left_out
        of_modes = process.modes.T @ self._scaled / np.sqrt(process.variances)[:, None]
        of_states = (self._residual - self.correction(known.conditions)) / np.sqrt(known.noise * process.inflation)
        filled = known.model.value + self._residual
        steps = spline @ filled / np.sqrt(spline**2 @ self._noises)
        steps /= np.maximum(np.median(np.abs(steps), 1, keepdims=True) / 0.6745, 1)
        return np.any([np.abs(scores).max(0) > STANDS_OUT for scores in (of_modes, of_states, steps)], 0)

    @cached_property
    def _noises(self) -> np.ndarray:
        return np.minimum(self.known.noise, 4 * self.half_range**2)

    @cached_property
    def _pattern(self) -> np.ndarray:
        """(N, 1): the size of each state's noise, beside the others'."""
        return np.sqrt((self._noises / self.noise).mean(1, keepdims=True))

    @cached_property
    def _residual(self) -> np.ndarray:
        return np.where(np.isfinite(self.known.noise), self.known.residual, 0)

    @cached_property
    def _scaled(self) -> np.ndarray:
        return self._residual / np.sqrt(self.noise) / self._pattern

    @cached_property
    def _process(self) -> _Process:
        """That of the highest evidence. A few values far out do not set the size of the others' errors."""
        sizes = np.square(self._scaled).mean(0)
        usual = self._scaled[:, sizes <= 4 * np.median(sizes)]
        scatter, conditions, fits = usual @ usual.T / usual.shape[1], self.known.conditions, []
        for kernel in self.sweep.kernels:
            values, modes = np.linalg.eigh(kernel(conditions, conditions) / self._pattern / self._pattern.T)
            variances = _AMPLITUDES[:, None, None] * values.clip(0) + _INFLATIONS[:, None]
            losses = (((scatter @ modes) * modes).sum(0) / variances + np.log(variances)).sum(2)
            best = np.unravel_index(losses.argmin(), losses.shape)
            process = _Process(kernel, float(_AMPLITUDES[best[0]]), float(_INFLATIONS[best[1]]), modes, variances[best])
            fits.append((losses[best], process))
        return min(fits, key=lambda fit: fit[0])[1]
