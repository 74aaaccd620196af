"""Checking by relative errors, for an order parameter that grows a hundredfold along a sweep and its noise with it.

One process cannot suit both ends of such a sweep. It suits y = asinh(x / c), which is a logarithm past the knee c.
"""

from dataclasses import dataclass, replace

import numpy as np

from qdist.uncertainty.blocks import checked_in_blocks
from qdist.uncertainty.checking import Checked, Checker
from qdist.uncertainty.evidence import Comparison, Evidence, Measured, Opinion
from qdist.uncertainty.swept import SweptStates

_CLEAR = 5
"""Standard errors from 0. A value that is less clear lies below the knee, since its logarithm would be biased."""


def checked_to_scale(
    checker: Checker, conditions: np.ndarray, opinion: Opinion, is_measured: np.ndarray, shots: Measured | None
) -> Checked:
    """As `checked_in_blocks`, with such values on that scale."""
    if not isinstance(checker, SweptStates) or not checker.traits.is_intensity.any():
        return checked_in_blocks(checker, conditions, opinion, is_measured, shots)
    scale = Relative.of(checker, opinion.value.shape[1])
    opinion, shots = scale.opinion(opinion), shots and scale.shots(shots)
    return scale.undone(checked_in_blocks(scale.checker(checker), conditions, opinion, is_measured, shots))


@dataclass(frozen=True, eq=False)
class Relative:
    """The scale of a checker's last J columns."""

    knees: np.ndarray
    """(J,): infinite for those that stay as they are."""

    @classmethod
    def of(cls, checker: Checker, size: int) -> "Relative":
        known = checker.known[np.arange(-size, 0)]
        values, errors = np.abs(known.shots.value), np.sqrt(known.noise)
        unclear = np.where(values < _CLEAR * errors, _CLEAR * errors, 0).max(0)
        return cls(np.where(checker.traits.is_intensity[-size:], np.maximum(unclear, values.min(0)), np.inf))

    def checker(self, checker: Checker) -> Checker:
        whole = Relative(np.append(np.full(len(checker.teaching) - len(self.knees), np.inf), self.knees))
        held, trained, traits = checker.evidence.held_out, checker.evidence.trained, checker.traits
        evidence = Evidence(whole._comparison(held), trained and whole._comparison(trained))
        traits = replace(traits, low=whole._scaled(traits.low), high=whole._scaled(traits.high))
        return replace(checker, evidence=evidence, traits=traits)

    def opinion(self, opinion: Opinion) -> Opinion:
        value, *variances = opinion
        return Opinion(self._scaled(value), *(variance / self._stretch(value) for variance in variances))

    def shots(self, shots: Measured) -> Measured:
        value, *variances = shots
        found = Measured(self._scaled(value), *(variance / self._stretch(value) for variance in variances))
        return found._replace(design=shots.design)  # only its proportions count, and they are the settings' alone

    def undone(self, found: Checked) -> Checked:
        """A bar is a third of the way to the value three bars up, which is the longer way."""
        value = self._plain(found.value)

        def plain(variance: np.ndarray) -> np.ndarray:
            reach = self._plain(np.abs(found.value) + 3 * np.sqrt(variance)) - np.abs(value)
            return np.where(np.isinf(self.knees), variance, (reach / 3) ** 2)

        return Checked(value, plain(found.variance), plain(found.spread), found.is_checked)

    def _comparison(self, known: Comparison) -> Comparison:
        return Comparison(known.conditions, self.opinion(known.model), self.shots(known.shots))

    def _scaled(self, values: np.ndarray) -> np.ndarray:
        return np.where(np.isinf(self.knees), values, np.arcsinh(values / self.knees))

    def _plain(self, scaled: np.ndarray) -> np.ndarray:
        is_scaled = np.isfinite(self.knees)
        return np.where(is_scaled, np.where(is_scaled, self.knees, 0) * np.sinh(scaled.clip(-50, 50)), scaled)

    def _stretch(self, values: np.ndarray) -> np.ndarray:
        """(dx/dy)²"""
        return np.where(np.isinf(self.knees), 1, self.knees**2 + values**2)
