"""Checking a model that obeys an equation of motion. Its law joins all times, so the shots of each speak for all."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qdist.schema.conditions import FEW_CONDITIONS
from qdist.schema.space import RecordSpace
from qdist.uncertainty.checking import Checker, FewStates
from qdist.uncertainty.evidence import Opinion
from qdist.uncertainty.familiarity import matches, scattered_novelty
from qdist.uncertainty.neighbours import MOST_DIRECTIONS, Sweep, directions
from qdist.uncertainty.process import Fit, Smoothed, constant


@dataclass(frozen=True, eq=False)
class EvolvedStates(FewStates):
    """The model, with a Gaussian process of what the shots add to it."""

    borrowed, of_its_kind = 0.1, Checker.of_its_kind

    def _prior(self, conditions: np.ndarray, opinion: Opinion) -> Smoothed:
        correction = self._correction.at(conditions)
        variance = self._own_variance(opinion) + correction.variance
        return Smoothed(opinion.value + correction.value, variance, correction.scatter + opinion.sampling)

    @property
    def _doubt(self) -> float:
        """It fades as more states can show a bias."""
        return super()._doubt * min(1, (FEW_CONDITIONS - 1) / len(self.known.conditions)) ** 3

    def _comparable_precision(self, conditions: np.ndarray) -> np.ndarray:
        return np.tile((1 / self.known.noise).sum(0), (len(conditions), 1))

    @cached_property
    def _correction(self) -> Fit:
        rows = self.known.conditions
        is_sweep = len(rows) >= FEW_CONDITIONS and directions(rows) <= MOST_DIRECTIONS
        processes = self._processes(self.known, Sweep(rows).kernels if is_sweep else [constant])
        return processes.fit(self.known.residual, smooth_tilt=-2, scatter_tilt=-2)


def evolved_novelty(space: RecordSpace, seen: np.ndarray, rows: np.ndarray, column: int, latest: float) -> np.ndarray:
    """(Q,): 1 past the `latest` checked time, and otherwise that of each row's Hamiltonian among those `seen`."""
    is_late = rows[:, column] > latest + 1e-6 * np.ptp(seen[:, column])
    seen, rows = (np.where(np.arange(seen.shape[1]) == column, 1, part) for part in (seen, rows))
    seen = np.unique(seen, axis=0)
    found = scattered_novelty(space, seen, space, rows) if len(seen) >= FEW_CONDITIONS else 1.0
    return np.maximum(is_late, np.where(matches(rows, seen) < 0, found, 0))
