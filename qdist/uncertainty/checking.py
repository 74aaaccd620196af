"""From a model's opinion and the evidence of its shots to values, bars, and whether shots have checked them."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, NamedTuple

import numpy as np

from qdist.uncertainty.columns import ALONE, Traits
from qdist.uncertainty.ensembles import fit_spread_scale, usual_spread
from qdist.uncertainty.evidence import Comparison, Evidence, Measured, Opinion
from qdist.uncertainty.last_word import Disagreement, bias_prior, near_bounds, settled
from qdist.uncertainty.priors import Pool
from qdist.uncertainty.process import Fit, Kernel, Processes, Smoothed, constant

_RESOLVED = 1 / 3
"""Of half the range: the noise under which comparable shots could have shown a value wrong."""
_RESOLVED_ALONE = 0.85
"""The same for a state's own shots. Any bar that they give is better than none."""
_FOLLOWED = 0.3
"""The part of an ensemble's variance that surely comes from following the noise of the very shots that check it."""
_PURITY_BIAS = 1.5
"""On the variance of members' purities. Each member's noise adds to its purity, so they share a bias as well."""
_DOUBT = 1.5
_MISJUDGED = 0.15
"""The share of a value's variation between states that a single model is taken to get wrong, at the least."""
_UNEVEN = np.array([1.1, 2])
"""On a single model's variance, and on its purities'. It is far worse on some states, and nothing tells which."""


class Checked(NamedTuple):
    """Each field is (Q, J)."""

    value: np.ndarray
    variance: np.ndarray
    spread: np.ndarray
    """The variance that the model by itself would claim."""
    is_checked: np.ndarray


@dataclass(frozen=True, eq=False)
class Checker(ABC):
    evidence: Evidence
    traits: Traits
    teaching: np.ndarray
    """(J,): the columns from which the others of their kind learn how far to trust the model."""
    borrowed: ClassVar[float] = 0.25
    """A variance between few members may be tiny by chance, so this share of it is that of like values."""
    of_its_kind: ClassVar[float] = 0.25
    """The share of those that are other columns, and not its own at other conditions."""

    def unseen(self, conditions: np.ndarray, opinion: Opinion) -> Checked:
        """At conditions like those that were measured."""
        prior = self._prior(conditions, opinion)
        variance = prior.variance + prior.scatter + self.known.shots.calibration.mean(0)
        return Checked(prior.value, variance, self._claimed(opinion), self.is_resolved(conditions))

    def measured(self, conditions: np.ndarray, opinion: Opinion, shots: Measured) -> Checked:
        """At conditions that have these shots of their own."""
        half_range = self.traits.half_range
        value, variance = settled(self._disagreement(conditions, opinion, shots), self._bias_prior, half_range)
        variance = near_bounds(value, variance, shots, self.traits) + shots.calibration + shots.drift
        is_checked = (shots.variance < (_RESOLVED_ALONE * half_range) ** 2) | self.is_resolved(conditions)
        return Checked(value, variance, self._claimed(opinion), is_checked)

    @property
    def scale(self) -> float:
        """On the variance between an ensemble's members."""
        return 1

    @abstractmethod
    def _prior(self, conditions: np.ndarray, opinion: Opinion) -> Smoothed:
        """Before the shots of a state itself have had the last word."""

    @abstractmethod
    def _comparable_precision(self, conditions: np.ndarray) -> np.ndarray:
        """(Q, J): of all the shots that bear on each value from other conditions."""

    def is_resolved(self, conditions: np.ndarray) -> np.ndarray:
        return self._comparable_precision(conditions) * (_RESOLVED * self.traits.half_range) ** 2 > 1

    @property
    def known(self) -> Comparison:
        return self.evidence.trained or self.evidence.held_out

    @cached_property
    def _is_ensemble(self) -> bool:
        return bool(self.evidence.held_out.model.spread.any())

    @cached_property
    def _stands_out(self) -> np.ndarray:
        """(J,). A model may be far better where it says that there is nothing than where it says there is something."""
        known = self.known
        return (np.square(known.model.value - self.traits.null) / known.noise).mean(0) > 1

    @cached_property
    def _pool(self) -> Pool:
        kinds = self.traits.kinds
        return Pool(np.where(kinds == ALONE, ALONE, 2 * kinds + self._stands_out), self.teaching)

    def _claimed(self, opinion: Opinion) -> np.ndarray:
        return opinion.sampling + (self.scale * opinion.spread if self._is_ensemble else self._held_out_fit.scatter)

    def _own_variance(self, opinion: Opinion) -> np.ndarray:
        """A single model has no spread, so only held-out shots can bound the error that it has from noise."""
        return self._steady(opinion) if self._is_ensemble else self._held_out_fit.scatter + 0 * opinion.spread

    def _steady(self, opinion: Opinion) -> np.ndarray:
        spread = (1 - self.borrowed) * opinion.spread + self.borrowed * self._usual_spread
        # A negativity may be exactly 0 in every member, however near each is to being entangled.
        is_pinned = (opinion.spread == 0) & ~self.traits.is_unbiased & self._is_ensemble
        spread = np.where(is_pinned, np.minimum(self._usual_noise / 2, self.traits.half_range**2), spread)
        return spread * np.where(self.traits.is_purity, _PURITY_BIAS, 1)

    @cached_property
    def _usual_noise(self) -> np.ndarray:
        return np.median(self.known.shots.noise, 0)

    @cached_property
    def _usual_spread(self) -> np.ndarray:
        own = self.known.model.spread.mean(0)
        of_kind = usual_spread(own, self._usual_noise, self._pool, self._stands_out * self.of_its_kind**2)
        return own + self.of_its_kind * (of_kind - own)

    @cached_property
    def _held_out_scale(self) -> float:
        held, own = self.evidence.held_out, self.teaching & self.traits.is_unbiased
        return fit_spread_scale(held.residual[:, own], held.noise[:, own], self._steady(held.model)[:, own])

    def _processes(self, known: Comparison, kernels: list[Kernel], added: np.ndarray | float = 0) -> Processes:
        # A biased estimate gains little from many states.
        noise = known.noise * np.where(self.traits.is_unbiased, 1, max(1, len(known.conditions) / 4))
        return Processes(known.conditions, noise + added, kernels, self.traits.half_range, self._pool)

    @cached_property
    def _held_out_fit(self) -> Fit:
        """The error that the model's own spread does not show, at conditions or on shots that it never saw."""
        held = self.evidence.held_out
        processes = self._processes(held, [constant], self.scale * self._steady(held.model))
        # With no spread all of the error is here, and it is likely to be nearly as large as the shots allow.
        return processes.fit(held.residual, smooth_tilt=-1, scatter_tilt=-2 if self._is_ensemble else 1)

    def _disagreement(self, conditions: np.ndarray, opinion: Opinion, shots: Measured) -> Disagreement:
        prior = self._prior(conditions, opinion)
        return Disagreement(prior, shots.value, shots.noise, _FOLLOWED * np.minimum(opinion.spread, prior.variance))

    @cached_property
    def _bias_prior(self) -> np.ndarray:
        known = self.known
        found = self._disagreement(known.conditions, known.model, known.shots.with_drift_as_noise())
        return bias_prior(found, self._pool, self.traits.half_range)


class FewStates(Checker):
    """Too few to show how the model does between them, so each has only its own shots."""

    borrowed, of_its_kind = 0.65, 1.0

    def _prior(self, conditions: np.ndarray, opinion: Opinion) -> Smoothed:
        return Smoothed(opinion.value, self._own_variance(opinion), opinion.sampling)

    def _disagreement(self, conditions: np.ndarray, opinion: Opinion, shots: Measured) -> Disagreement:
        """With no other states to show its bias, a model counts for no more than the shots on what is doubtful."""
        found = super()._disagreement(conditions, opinion, shots)
        doubt = np.where(self.traits.is_doubtful & np.isfinite(shots.noise), self._doubt * shots.noise, 0)
        return found._replace(prior=found.prior._replace(scatter=found.prior.scatter + doubt))

    @property
    def _doubt(self) -> float:
        return _DOUBT

    def _comparable_precision(self, conditions: np.ndarray) -> np.ndarray:
        return np.zeros((len(conditions), len(self.teaching)))


class ScatteredStates(Checker):
    """Conditions of many values each, where no state has a near neighbour, and a new one is like those held out."""

    @property
    def scale(self) -> float:
        return self._held_out_scale if self._is_ensemble else max(self._held_out_scale, 1)

    def _steady(self, opinion: Opinion) -> np.ndarray:
        """In place of a spread: a single model errs most on what varies most, and where it says something unusual."""
        if self._is_ensemble:
            return super()._steady(opinion)
        values = self.known.model.value
        return _MISJUDGED**2 * ((opinion.value - values.mean(0)) ** 2 + values.var(0) / 2)

    def _prior(self, conditions: np.ndarray, opinion: Opinion) -> Smoothed:
        offset = self._offset.at(conditions)
        variance = self.scale * self._steady(opinion) + offset.variance
        scatter = np.maximum(offset.scatter, self._held_out_fit.scatter)
        if not self._is_ensemble:
            scatter = np.maximum(scatter * _UNEVEN[1 * self.traits.is_purity], self._unresolved)
        return Smoothed(opinion.value + offset.value, variance, scatter + opinion.sampling)

    @cached_property
    def _unresolved(self) -> np.ndarray:
        """(J,): half the standard error of a variance from each kind's held-out values, which luck could hide."""
        kind = np.unique(self.traits.kinds, return_inverse=True)[1]
        counts = np.bincount(kind, self.teaching)[kind] * len(self.evidence.held_out.conditions)
        return np.where(counts > 0, np.nan_to_num(self._usual_noise, posinf=0) / np.sqrt(2 * counts.clip(1)), 0)

    @cached_property
    def _offset(self) -> Fit:
        """An error that all states share shows as well in those that were trained on, and they are the most."""
        if not (known := self.evidence.trained):
            return self._held_out_fit
        processes = self._processes(known, [constant], self._steady(known.model))
        return processes.fit(known.residual, smooth_tilt=-1.5, scatter_tilt=-2)

    def _comparable_precision(self, conditions: np.ndarray) -> np.ndarray:
        return np.tile((1 / self.known.noise).sum(0), (len(conditions), 1))
