"""Checking a model along a sweep, where the shots of neighbouring conditions speak too.

There are two answers: the model, with a Gaussian process of what the shots add to it; and a process of the shots
alone. The second has the last word on the first, as a state's own shots have at a measured condition.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qdist.uncertainty.checking import Checked, Checker
from qdist.uncertainty.evidence import Measured, Opinion
from qdist.uncertainty.familiarity import matches
from qdist.uncertainty.last_word import Disagreement, settled
from qdist.uncertainty.neighbours import Sweep
from qdist.uncertainty.priors import mostly_none
from qdist.uncertainty.process import Fit, Processes, Smoothed

_BLIND = 0.04
"""The chance beforehand that the model misses something that only the neighbouring shots show."""
_IGNORANCE = 0.8
"""Of what the shots alone lose with the distance from them, a model loses this much: it has no other source."""
_OF_THE_MEAN = 0.75
"""Of the variance between members. Their mean errs less than each does, and what it still hides is added apart."""
_LOCAL = 10
"""The shots alone overrule a model no more surely than so many conditions could, or a quarter of a long sweep."""
_CHI_SQUARE_MEDIAN = 0.455


@dataclass(frozen=True, eq=False)
class SweptStates(Checker):
    sweep: Sweep
    is_cross_validated: bool

    def unseen(self, conditions: np.ndarray, opinion: Opinion) -> Checked:
        found = super().unseen(conditions, opinion)
        steps, reach = self.sweep.near(conditions, self._steps)
        # A step may lie anywhere between two conditions, so its variance is there as soon as one is left.
        return found._replace(variance=found.variance + steps * np.sqrt(np.minimum(reach, 1)))

    def measured(self, conditions: np.ndarray, opinion: Opinion, shots: Measured) -> Checked:
        # Drift differs from one condition to the next, so along a sweep it averages out as noise does.
        shots = shots.with_drift_as_noise()
        found, steps = super().measured(conditions, opinion, shots), self.sweep.near(conditions, self._steps)[0]
        # Beside a step the neighbours may be of another state, so an unsure value gives way to its own shots.
        doubt = np.minimum(steps, 3 * found.variance**2 / shots.noise)
        pull = doubt / (doubt + shots.noise)
        variance = found.variance + pull * (np.where(pull > 0, shots.variance, 0) - found.variance)
        return found._replace(value=found.value + pull * (shots.value - found.value), variance=variance)

    def _prior(self, conditions: np.ndarray, opinion: Opinion) -> Smoothed:
        alone, corrected = self._answers(conditions, opinion)
        common = np.minimum(corrected.scatter, alone.scatter)
        # A model follows a machine's scatter from one condition to the next as it follows noise, and so hides it.
        hidden = alone.scatter - common
        variance = corrected.variance + hidden * np.minimum(corrected.variance / self._along.typical_noise, 1)
        # The shots may seem very sure of a flat line, but a bump that only the nearest few could show escapes them.
        local = np.maximum(alone.variance, self._along.typical_noise / max(_LOCAL, len(self.sweep.conditions) / 4))
        # Both answers come from the same shots, so most of what the less sure one has more is an error of its own.
        own = corrected.scatter - common + opinion.sampling + 3 * (variance - local / 2).clip(0)
        misfit = local - alone.variance + 2 * self.sweep.near(conditions, self._smoothed_away)[0]
        found = Disagreement(Smoothed(corrected.value, variance, own), alone.value, alone.variance, 0 * own, misfit)
        value, variance = settled(found, mostly_none(_BLIND), self.traits.half_range)
        return Smoothed(value, variance + self._drifting * alone.variance, common + hidden / 2)

    def _steady(self, opinion: Opinion) -> np.ndarray:
        return _OF_THE_MEAN * super()._steady(opinion)

    def _comparable_precision(self, conditions: np.ndarray) -> np.ndarray:
        nearest = self.sweep.nearest(conditions, max(4, len(self.sweep.conditions) // 8))[1]
        is_near = np.zeros((len(conditions), len(self.sweep.conditions)))
        np.put_along_axis(is_near, nearest, 1, 1)
        return is_near @ (1 / self.known.noise)

    def _answers(self, conditions: np.ndarray, opinion: Opinion) -> tuple[Smoothed, Smoothed]:
        """Of the shots alone, and of the corrected model."""
        alone, correction = self._shots_alone(conditions), self._correction.at(conditions)
        lost = alone.variance - self._variance_at_measured[self.sweep.nearest(conditions, 1)[1][:, 0]]
        own = np.maximum(self._model_variance(conditions, opinion, alone.variance), _IGNORANCE * lost)
        return alone, Smoothed(opinion.value + correction.value, own + correction.variance, correction.scatter)

    def _model_variance(self, conditions: np.ndarray, opinion: Opinion, of_shots: np.ndarray) -> np.ndarray:
        """The folds show how much the model changes near here when a condition is left out."""
        if not self.is_cross_validated:
            own, reach = self._own_variance(opinion), self.sweep.near(conditions, self.known.noise[:, :1])[1]
            # The held-out conditions show how much worse an ensemble does a whole spacing from its shots.
            return own + self._is_ensemble * reach * (
                max(self._held_out_scale - 1, 0) * own + self._held_out_fit.scatter
            )
        near, reach = self.sweep.near(conditions, self._changes)
        change = 0.75 * near + 0.25 * self._changes.mean(0)
        jackknifed = np.minimum(1.4 * change + 0.05 * of_shots, of_shots)
        return np.maximum(self._steady(opinion) if self._is_ensemble else jackknifed, change * reach**2)

    def _shots_alone(self, conditions: np.ndarray) -> Smoothed:
        found, (mean, variance) = self._shots_fit.at(conditions), self._mean
        return Smoothed(found.value + mean, np.maximum(found.variance, variance), found.scatter)

    @cached_property
    def _along(self) -> Processes:
        return self._processes(self.known, self.sweep.kernels)

    @cached_property
    def _correction(self) -> Fit:
        return self._along.fit(self.known.residual, smooth_tilt=-0.5, scatter_tilt=-2)

    @cached_property
    def _shots_fit(self) -> Fit:
        return self._along.fit(self.known.shots.value - self._mean[0], smooth_tilt=0, scatter_tilt=-2)

    @cached_property
    def _mean(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each column's shots, with its variance. One that is not clear of the noise is left to the process."""
        weights, traits = self._along.weights, self.traits
        total = weights.sum(0) + 1 / traits.half_range**2
        shift = (weights * (self.known.shots.value - traits.null)).sum(0) / total
        is_clear = shift**2 * total > 9
        return traits.null + shift * is_clear, is_clear / total

    @cached_property
    def _variance_at_measured(self) -> np.ndarray:
        return self._shots_alone(self.known.conditions).variance

    @cached_property
    def _changes(self) -> np.ndarray:
        """(N, J): the squared difference between the model and the fold that never saw each condition."""
        known, held = self.known.model, self.evidence.held_out
        fold = matches(self.known.conditions, held.conditions)
        return ((held.model.value[fold] - known.value) ** 2 - held.model.sampling[fold] - known.sampling).clip(0)

    @cached_property
    def _smoothed_away(self) -> np.ndarray:
        """(N, J): a sharp feature that the model has, and that the shots allow, may be lost on the shots alone."""
        alone, corrected = self._answers(self.known.conditions, self.known.model)
        doubt = corrected.variance + corrected.scatter + self.known.model.sampling
        return ((alone.value - corrected.value) ** 2 - 4 * doubt).clip(0)

    @cached_property
    def _drifting(self) -> np.ndarray:
        """(J,): the share of drift in each column's noise, which no ensemble's spread shows."""
        return 0.8 * self.known.shots.drift.mean(0) * self._along.weights.mean(0)

    @cached_property
    def _steps(self) -> np.ndarray:
        """(N, J): the variance from a step, such as a level crossing, beside each measured condition.

        It shows as a value that a spline through the others misses by far more than is usual for that column.
        """
        known, spline = self.known, self.sweep.left_out
        found = super().measured(known.conditions, known.model, known.shots.with_drift_as_noise())
        squares = (spline @ found.value) ** 2
        usual = np.maximum(6 * np.median(squares, 0) / _CHI_SQUARE_MEDIAN, 1.2 * spline**2 @ found.variance)
        # Where one value clearly steps the state has changed, and any other may step by what it changes there.
        is_step = ((squares / usual.clip(1e-12))[:, self.teaching].max(1, keepdims=True) - 1.5).clip(0, 1)
        neighbours = self.sweep.nearest(known.conditions, 3)[1][:, 1:]
        changes = np.square(found.value[neighbours] - found.value[:, None]).mean(1) / 2
        # An intensity is so precise that most of its change is a slope, which the spline has followed.
        changes = np.where(self.traits.is_intensity, np.minimum(changes, squares + usual / 2), changes)
        return np.maximum(squares - usual, is_step * changes)
