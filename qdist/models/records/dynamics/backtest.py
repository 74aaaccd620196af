"""How far a fit can be trusted: what it misses, and what a fit to the earlier times says of the later ones."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qdist.models.records.dynamics.fitting import Refinement, Solution
from qdist.models.records.dynamics.posterior import Point, covariance
from qdist.models.records.dynamics.problem import Residuals

_PREDICTS = 0.04
"""The misfit up to which a prediction of a later time counts as shown."""


class Trust(NamedTuple):
    last: float
    """The last time that was fitted."""
    horizon: float
    """How far past its own last time a fit to the earlier ones predicted the shots."""
    misfit: float
    """The r.m.s. by which the fit misses the shots' one- and two-site values, beyond their noise."""
    inflation: float
    """On all errors, where earlier and later times disagree on θ by more than chance (Hausman, 1978)."""


def trust_in(solution: Solution, residuals: Residuals) -> Trust:
    times, fit = solution.problem.times, solution.fit
    last, misfit = round(times[-1] + solution.delay, 9), residuals.misfit(doubt=2)
    if len(times) < 3:
        return Trust(last, 0, misfit, 1)
    cut = min(times[1:][times[1:] >= times[-1] / 2][0], times[-2])
    early = Refinement(solution.problem.until(cut), fit, solution.method)
    information = early.information(fit.theta, fit.variances > 0, share=0.5)
    start = Point.at(fit.theta, early.objective.loss)
    refitted = early.mode(start, information, fit.variances)

    free = np.ix_(fit.variances > 0, fit.variances > 0)
    precision = information[free] + np.diag(1 / fit.variances[fit.variances > 0])
    shares = np.linalg.eigvals(precision @ covariance(solution.information, fit.variances)[free]).real
    expected = (1 - shares).clip(0, 1)
    shift = (refitted.theta - fit.theta)[fit.variances > 0]
    excess = shift @ precision @ shift - 3 * np.sqrt(2 * expected @ expected)
    inflation = np.sqrt(max(1, excess / max(expected.sum(), 1)))

    # The earlier times must also choose their own terms.
    alone = early.mode(refitted, information, early.supported(refitted, information))
    later = solution.problem.residuals(replace(fit, theta=alone.theta), solution.method, solution.bond)
    reached = cut
    for time in times[times > cut]:
        if later.misfit(later.times == time, doubt=2) > _PREDICTS:
            break
        reached = time
    return Trust(last, reached - cut, misfit, inflation)
