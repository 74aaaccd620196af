"""The error of each coefficient and rate, and which of them the shots leave open."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from qdist.models.records.dynamics.backtest import Trust
from qdist.models.records.dynamics.fitting import Solution
from qdist.models.records.dynamics.posterior import covariance
from qdist.models.records.dynamics.problem import Residuals
from qdist.schema.pauli import PauliString

MISSES = 0.05
"""The misfit from which the model is not a description of the machine."""
_UNBOUNDED = 100
"""On the broad variances. A coefficient is open if its error, with all terms that free, passes the largest of them."""
_CHOICE_OF_TERMS = 1.25
"""On all errors. The terms and the priors were chosen by the same shots, which a Gaussian around one fit leaves out."""
_UNSEEN_DIFFERENCE, _UNSEEN_TERM = 0.4, 0.2
_LOOSE = (0.4, 0.7)
"""Of a typical coefficient, or of `_SLOW`: the unshrunk errors from which a value is loose, and not identified."""
_SLOW = 0.3
_TOLD_APART = 16  # in χ²
MIRRORS = [signs for signs in product((1, -1), repeat=3) if -1 in signs]
"""Signs on X, Y and Z of every site. An even number of minuses is a rotation, and an odd one reverses time too."""


class Errors(NamedTuple):
    """Of each of `Unknowns.reported`."""

    error: np.ndarray
    of_magnitude: np.ndarray
    is_identified: np.ndarray
    open_mirrors: np.ndarray
    """Whether each of `MIRRORS`, and then a rotation of some single site, gives another fit that is as good."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """Gaussian, around the best fit."""

    solution: Solution
    trust: Trust

    @cached_property
    def _covariance(self) -> np.ndarray:
        return covariance(self.solution.information, self.solution.fit.variances)

    @cached_property
    def _if_freed(self) -> tuple[np.ndarray, np.ndarray]:
        """The reported values whose own term was shrunk to 0; and for each, one standard error (n, size) of θ if that
        term alone were free."""
        unknowns, fit, information = self.solution.problem.unknowns, self.solution.fit, self.solution.information
        reported, broad = unknowns.reported.tocsc(), unknowns.broad_variances(fit.theta)
        freed = np.flatnonzero((fit.variances == 0) & (np.diff(reported.indptr) == 1))
        moves = np.eye(unknowns.size)[freed] - information[freed] @ self._covariance
        precisions = (moves * information[freed]).sum(1).clip(0) + 1 / broad[freed]
        return reported.indices[reported.indptr[freed]], moves / np.sqrt(precisions)[:, None]

    @cached_property
    def _unshrunk(self) -> np.ndarray:
        """The covariance if no near term were shrunk."""
        unknowns, fit = self.solution.problem.unknowns, self.solution.fit
        variances = np.where(
            unknowns.is_noise, fit.variances, unknowns.broad_variances(fit.theta) * unknowns.nearness**2
        )
        return covariance(self.solution.unitary_information, variances)

    @cached_property
    def looseness(self) -> np.ndarray:
        """Of each reported value: from 0, where the shots alone fix it, to 1, where only the choice of terms does.

        The likelihood then has other valleys, with other terms, and so much of the unshrunk error is added.
        """
        unknowns = self.solution.problem.unknowns
        sizes = np.abs(unknowns.reported @ self.solution.fit.theta)[: len(unknowns.rows)]
        typical = max(np.sqrt((sizes**3).sum() / max(sizes.sum(), 1e-300)), _SLOW)
        found = np.interp(self.of_reported(self._unshrunk) ** 0.5 / typical, _LOOSE, [0, 1])
        return found * (np.arange(len(found)) < len(sizes)) * (not unknowns.settings.terms)

    def of_reported(self, covariance: np.ndarray) -> np.ndarray:
        reported = self.solution.problem.unknowns.reported
        return (reported @ covariance @ reported.T).diagonal().copy()

    @cached_property
    def widening(self) -> float:
        return _CHOICE_OF_TERMS * self.trust.inflation

    @cached_property
    def standard_errors(self) -> np.ndarray:
        """Of the reported values. That shots cannot tell one from 0, or from its neighbours, makes it no surer."""
        reported, (rows, moves) = self.solution.problem.unknowns.reported, self._if_freed
        variances = self.of_reported(self._covariance) + self.looseness**2 * self.of_reported(self._unshrunk)
        np.add.at(variances, rows, np.square((reported[rows] * moves).sum(1)))
        return self.widening * np.sqrt(variances)

    def draws(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """(count, size). A near term that was shrunk away may still have a part of the size that would have shown."""
        unknowns, fit, (rows, moves) = self.solution.problem.unknowns, self.solution.fit, self._if_freed
        is_near = np.array(
            [unknowns.span(string) <= 1 for string, _ in unknowns.rows] + [False] * unknowns.places.rates.size
        )
        parts = np.where(unknowns.reported @ fit.theta != 0, _UNSEEN_DIFFERENCE, _UNSEEN_TERM * is_near)[rows]
        deviations = parts * rng.normal(size=(count, len(moves))) @ moves
        is_found = unknowns.reported @ fit.theta != 0
        loose = np.square(self.looseness[is_found]).sum() / max(is_found.sum(), 1)
        sizes, directions = np.linalg.eigh(self._covariance + loose * self._unshrunk)
        deviations += rng.normal(size=(count, len(sizes))) * np.sqrt(sizes * (sizes > 1e-14)) @ directions.T
        found = fit.theta + self.widening * deviations
        return np.where(unknowns.is_noise, found.clip(0), found)


def errors_of(posterior: Posterior, residuals: Residuals) -> Errors:
    problem, local = posterior.solution.problem, posterior.standard_errors
    values, (is_open, of_magnitude) = problem.unknowns.reported @ posterior.solution.fit.theta, _unbounded(posterior)
    open_mirrors, is_flipped = np.zeros(len(MIRRORS) + 1, bool), np.zeros(len(values), bool)
    probes, strings = [string for _, string in problem.probes.terms], [string for string, _ in problem.unknowns.rows]
    agreement = (residuals.weights * residuals.model * residuals.shots).sum(0) / posterior.trust.inflation**2
    for number, signs, reversal in _mirrors(problem.unknowns.space.sites):
        if 4 * agreement[_signs_of(probes, signs) < 0].sum() < _TOLD_APART:
            flips = np.pad(reversal * _signs_of(strings, signs) < 0, (0, len(values) - len(strings)))
            open_mirrors[number] |= (flips & (np.abs(values) > 3 * local)).any()
            is_flipped |= flips & (np.abs(values) > of_magnitude)
    error = np.where(is_flipped, np.hypot(of_magnitude, 2**0.5 * values), of_magnitude)
    return Errors(error, of_magnitude, ~is_open & ~is_flipped, open_mirrors)


def _unbounded(posterior: Posterior) -> tuple[np.ndarray, np.ndarray]:
    """Which values can move far at no cost in likelihood, and the errors of all."""
    solution, local = posterior.solution, posterior.standard_errors
    unknowns, fit = solution.problem.unknowns, solution.fit
    broad, values = unknowns.broad_variances(fit.theta), unknowns.reported @ fit.theta
    all_free = np.where(unknowns.is_noise, fit.variances, _UNBOUNDED * broad)
    widest = np.sqrt(posterior.of_reported(covariance(solution.unitary_information, all_free)))
    scale = np.sqrt((unknowns.reported.power(2) * broad).max(1).toarray())
    is_rate = np.arange(len(values)) >= len(unknowns.rows)
    is_open = np.where(is_rate, 4 * local > scale, (widest > scale) | (posterior.looseness >= 1))
    is_open |= posterior.trust.misfit > MISSES
    errors = np.where(is_open, np.maximum(local, scale), local)
    if solution.method == "vector" and (strength := values[is_rate].sum() / unknowns.space.sites):
        # Lumped noise has about the right strength, in the wrong kinds and on the wrong sites.
        return is_open | is_rate, np.hypot(errors, is_rate * np.maximum(values, strength))
    return is_open, errors


def _mirrors(sites: int) -> Iterator[tuple[int, np.ndarray, int]]:
    """Each with its place among `open_mirrors`, its signs (L, 3), and −1 if it reverses time."""
    for number, signs in enumerate(MIRRORS):
        yield number, np.tile(signs, (sites, 1)), int(np.prod(signs))
        for site in range(sites if np.prod(signs) > 0 else 0):
            yield len(MIRRORS), np.where(np.arange(sites)[:, None] == site, signs, 1), 1


def _signs_of(strings: list[PauliString], signs: np.ndarray) -> np.ndarray:
    table = signs.tolist()
    return np.array([(-1) ** sum(table[site][axis - 1] < 0 for site, axis in string) for string in strings])


def described_mirrors(open_mirrors: np.ndarray) -> list[str]:
    found = []
    for signs in (signs for signs, is_open in zip(MIRRORS, open_mirrors, strict=False) if is_open):
        changes = [f"{letter} → −{letter}" for letter, sign in zip("XYZ", signs, strict=True) if sign < 0]
        found.append(", ".join(changes) + (" with the overall sign H → −H" if np.prod(signs) < 0 else ""))
    return found + ["half a turn of a single site"] * bool(open_mirrors[-1])
