"""From a fit that is nearly right to the most likely one, with all shots and the noise as it really acts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np

from qdist.models.records.dynamics.posterior import Point, covariance, mode, supported
from qdist.models.records.dynamics.problem import Fit, Objective, Problem
from qdist.models.records.dynamics.registers import DensityLikelihood, Likelihood, VectorLikelihood
from qdist.models.records.dynamics.search import Search
from qdist.models.records.dynamics.snapshots import Snapshot
from qdist.models.records.dynamics.system import System
from qdist.models.records.dynamics.trajectories import Method
from qdist.models.records.dynamics.windows import WIDE, ChainLikelihood

_AMPLITUDES_FITTED = 200_000_000
_SHOTS_FITTED = 24_000
"""For the information."""
_TRUNCATION = 0.01
_NUDGE = 0.01
_CLEAR = 5  # nats


@dataclass(frozen=True, eq=False)
class Solution:
    problem: Problem
    """With the times that could be followed."""
    method: Method
    fit: Fit
    information: np.ndarray
    delay: float = 0
    """That of a `Clock`. It is in the times of the problem already."""

    @property
    def bond(self) -> int:
        return self.problem.unknowns.settings.bond

    @cached_property
    def unitary_information(self) -> np.ndarray:
        """In which every symmetry is exact. The noisy methods give the scores of only some of a register's terms."""
        if self.method == "vector" or not self.problem.unknowns.is_dense:
            return self.information
        return Refinement(self.problem, self.fit, "vector").information(self.fit.theta, self.fit.variances > 0)


def solved(problem: Problem, rng: np.random.Generator, advance: Callable[[], object]) -> Solution:
    unknowns, found = problem.unknowns, Search(problem, rng, advance).finished()
    problem = problem.until(found.time)
    if not unknowns.is_dense:
        return _with_delay(Refinement(problem, found.fit, "chain"))
    refinement = Refinement(problem.thinned(_AMPLITUDES_FITTED >> unknowns.space.sites), found.fit, "vector")
    lumped = refinement.solution
    advance()
    if unknowns.fits_a_density and lumped.fit.variances[unknowns.is_noise].any():
        refinement = Refinement(problem, lumped.fit, "density")
    elif _is_noisy_chain(lumped):
        refinement = Refinement(problem, lumped.fit, "chain")
    return _with_delay(refinement)


def _with_delay(refinement: "Refinement") -> Solution:
    """Its solution, with a delay if the shots clearly ask for one: by a parabola through the profile likelihood."""
    solution, problem = refinement.solution, refinement.problem
    fit, longest = solution.fit, problem.times[problem.times > 0][0] / 2

    def profile(delay: float) -> tuple[float, np.ndarray]:
        objective = refinement.objective.of(problem.delayed(delay))
        found = refinement.mode(Point.at(fit.theta, objective.loss), solution.information, fit.variances, objective)
        return found.with_prior(fit.variances), found.theta

    step = min(_NUDGE, longest / 2)
    before, here, after = (profile(delay)[0] for delay in (-step, 0, step))
    slope, curvature = (after - before) / 2 / step, max((after + before - 2 * here) / step**2, 1)
    delay = float(np.clip(-slope / curvature, -longest, longest))
    if -delay * (slope + curvature * delay / 2) < _CLEAR:
        return solution
    loss, theta = profile(delay)
    if here - loss < _CLEAR:
        return solution
    return Solution(problem.delayed(delay), solution.method, replace(fit, theta=theta), solution.information, delay)


def _is_noisy_chain(lumped: Solution) -> bool:
    """Whether a register has noise, and couples only neighbours, and a matrix product can follow it."""
    unknowns, fit = lumped.problem.unknowns, lumped.fit
    if not unknowns.space.geometry.is_chain or not fit.theta[unknowns.places.rates].any():
        return False
    is_far = unknowns.spans > 1
    if (np.square(fit.theta) > 16 * covariance(lumped.information, fit.variances).diagonal())[is_far].any():
        return False
    near = replace(fit, theta=fit.theta * ~is_far)
    fine, rough = (lumped.problem.residuals(near, "chain", bond).model for bond in (lumped.bond, 2 * lumped.bond // 3))
    return np.sqrt(np.square(fine - rough).mean(1)).max() < _TRUNCATION


@dataclass(frozen=True, eq=False)
class Refinement:
    """Of a fit that is nearly right, with all shots and only the values that they support."""

    problem: Problem
    start: Fit
    method: Method

    @cached_property
    def objective(self) -> Objective:
        return self.problem.objective(self.start, _likelihood(self.problem, self.start, self.method))

    @cached_property
    def broad(self) -> np.ndarray:
        unknowns = self.problem.unknowns
        is_far = (unknowns.spans > 1) & unknowns.is_dense & (self.method == "chain")
        return unknowns.broad_variances(self.start.theta, self.method == "vector") * ~is_far

    def information(self, theta: np.ndarray, wanted: np.ndarray, share: float = 1) -> np.ndarray:
        return self.objective.information(theta, int(share * _SHOTS_FITTED), wanted)

    def mode(
        self, point: Point, information: np.ndarray, variances: np.ndarray, other: Objective | None = None
    ) -> Point:
        objective, limits = other or self.objective, self.problem.limits
        return mode(objective.loss, point, information, variances, limits, tolerance=0.1, slack=objective.slack)

    def supported(self, point: Point, information: np.ndarray) -> np.ndarray:
        unknowns = self.problem.unknowns
        return supported(point, information, self.broad, unknowns.classes, unknowns.is_noise)

    @cached_property
    def solution(self) -> Solution:
        objective, is_noise = self.objective, self.problem.unknowns.is_noise
        variances = np.where(is_noise, self.broad, self.start.variances * (self.broad > 0))
        theta = self.start.theta * (variances > 0)
        information, point = self.information(theta, variances > 0), Point.at(theta, objective.loss)
        if self.method != "vector":  # the noise has to settle first
            point = self.mode(point, information, variances)
        for _ in range(3):
            before, variances = point, self.supported(point, information)
            point = self.mode(point, information, variances)
            if (change := point.theta - before.theta) @ information @ change < 20:
                break
            if self.method == "vector":  # the others start nearer, and their information is dear
                information = self.information(point.theta, variances > 0)
        return Solution(self.problem, self.method, Fit(point.theta, self.start.poles, variances), information)


def _likelihood(problem: Problem, fit: Fit, method: Method) -> Callable[[System, Sequence[Snapshot]], Likelihood]:
    if method == "chain":
        return partial(ChainLikelihood, width=WIDE, bond=problem.unknowns.settings.bond)
    if method == "density":
        system = problem.unknowns.system(fit.poles)
        pace = max(system.pace(system.parts(mapping @ fit.theta)) for mapping, _ in problem.experiments)
        return partial(DensityLikelihood, pace=pace)
    return VectorLikelihood
