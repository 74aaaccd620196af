"""Whether shots show a model to be wrong: each value, each along each condition, and all of them together.

A model is never exact, so only an error beyond a tolerance counts. Every look is counted, and the smallest chance is
multiplied by their number (Bonferroni), which holds however the looks depend on each other.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import log_ndtr

from qdist.uncertainty.columns import Columns
from qdist.uncertainty.evidence import Comparison

TOLERANCE = 0.05
"""Of half a value's range."""
FALSE_ALARMS = 0.01
_SHARED = 6  # values that count as one, because they share their shots
_MOST_AXES = 256


@dataclass(frozen=True)
class Misfit:
    """The clearest difference between a model and some shots."""

    score: float
    """In standard errors, past the tolerance."""
    looks: int
    column: int | None
    """None for all together."""
    rows: np.ndarray
    """The states that it is averaged over."""
    model: float
    shots: float
    noise: float
    is_scatter: bool = False
    """Whether it is a root mean square over the states, and `model` is its difference from the shots."""

    def chance(self, looks: int) -> float:
        """That so many looks at a right model find as much."""
        return float(np.exp(min(0, log_ndtr(-self.score) + np.log(2 * max(looks, 1)))))


def clearest_misfit(compared: Comparison, columns: Columns, chosen_from: int = 0) -> Misfit | None:
    """Columns that the shots have `chosen_from` so many count as that many. None if no shot measures any."""
    traits, model, count = columns.traits, compared.model, len(compared.conditions)
    # Shots that happen to agree look precise, so they get at least the noise that the model's value would give them.
    place = (2 * model.value - traits.low - traits.high) / (2 * traits.half_range)
    is_linear = traits.is_unbiased & ~traits.is_purity
    expected = np.where(is_linear, compared.shots.design * (1 - place**2).clip(0.2), 0)
    noise = np.maximum(np.maximum(compared.noise, compared.shots.variance), expected)
    noise = noise + np.minimum(model.spread, noise / 2)
    if not (weights := 1 / noise).any():
        return None
    tolerance = TOLERANCE * traits.half_range * np.where(is_linear, 1, 2)
    residual, found, looks = np.where(weights > 0, compared.residual, 0), [], 0
    for windows in _windows(compared.conditions):
        totals = (windows @ weights).clip(1e-300)
        # A biased estimate, and a calibration, gain nothing from many states.
        floor = np.where(traits.is_unbiased, compared.shots.calibration.mean(0), windows.sum(1)[:, None] / totals)
        means, errors = windows @ (weights * residual) / totals, np.sqrt(np.maximum(1 / totals, floor))
        scores = (np.abs(means) - tolerance) / errors
        window, column = np.unravel_index(scores.argmax(), scores.shape)
        own = float(windows[window] @ (weights * model.value)[:, column] / totals[window, column])
        values = own, own + means[window, column], errors[window, column]
        found.append(Misfit(scores.max(), 0, int(column), np.flatnonzero(windows[window]), *values))
        looks += len(windows)
    if count > 1:
        found.append(_scatter(residual, weights, tolerance))
    if columns.properties.all_pairs:
        whole = [array[:, ~traits.is_purity].reshape(-1, 1) for array in (residual, weights, tolerance + 0 * weights)]
        found.append(replace(_scatter(whole[0], whole[1], whole[2], _SHARED), column=None, rows=np.arange(count)))
    return replace(max(found, key=lambda misfit: misfit.score), looks=(looks + 2) * max(chosen_from, len(tolerance)))


def _windows(conditions: np.ndarray) -> Iterator[np.ndarray]:
    """Masks (W, N) of each state, of all, and of runs of them along each condition."""
    count = len(conditions)
    yield np.eye(count)
    if count > 1:
        yield np.ones((1, count))
    varying = conditions[:, np.ptp(conditions, axis=0) > 0]
    ranks = np.unique(varying.argsort(0, kind="stable").argsort(0)[:, :_MOST_AXES], axis=1).T
    parts: Sequence[int] = [2**n for n in range(1, int(np.log2(count)))]
    for rank in ranks:
        if sizes := parts if len(ranks) <= 8 else parts[:1]:
            yield 1.0 * np.concatenate([rank * size // count == np.arange(size)[:, None] for size in sizes])


def _scatter(residual: np.ndarray, weights: np.ndarray, tolerance: np.ndarray, shared: int = 1) -> Misfit:
    """The column whose χ² over the states is furthest above what errors of the `tolerance` would give."""
    counts, allowed = (weights > 0).sum(0).clip(1), (weights * tolerance**2).sum(0)
    # Patnaik's (1949) central χ² for the non-central one, and Wilson and Hilferty's (1931) cube root for that.
    ratios = (weights * residual**2).sum(0) / (counts + allowed)
    freedom = np.maximum((counts + allowed) ** 2 / (counts + 2 * allowed) / shared, 1)
    scores = (np.cbrt(ratios) - 1 + 2 / (9 * freedom)) * np.sqrt(4.5 * freedom)
    column = int(scores.argmax())
    total = weights[:, column].sum().clip(1e-300)
    difference, noise = np.sqrt(np.array([weights[:, column] @ residual[:, column] ** 2, counts[column]]) / total)
    return Misfit(scores.max(), 0, column, np.arange(len(residual)), difference, 0, noise, is_scatter=True)
