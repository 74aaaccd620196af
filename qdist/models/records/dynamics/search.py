"""Finding the right valley of the likelihood, which has more of them the later the time.

So the earliest times are fitted first, with the noise lumped, and the later ones join in stages.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import numpy as np
import torch

from qdist.models.records.dynamics.posterior import Point, mode, supported
from qdist.models.records.dynamics.problem import Fit, Problem, Residuals, from_nearest_poles
from qdist.models.records.dynamics.registers import VectorLikelihood
from qdist.models.records.dynamics.system import POLES, READOUT
from qdist.models.records.dynamics.windows import NARROW, WIDE, WindowLikelihood
from qdist.schema.pauli import Y

_LATER = 1.8
"""The factor on the last time, from one stage to the next."""
_FITS_WELL, _FITS_NEARLY, _HOPELESS = 0.02, 0.07, 0.15
_AMPLITUDES, _FEWEST_SETTINGS = 3_000_000, 4000
_SHOTS = 6000
"""For the information."""
_WINDOWS_AGREE = 0.06
_BOND = 16
_SAME, _BEHIND = 10, 50  # nats


@dataclass(frozen=True)
class Track:
    """One start, as far as it has been followed."""

    fit: Fit
    losses: tuple[float, ...] = ()
    """After each stage."""
    time: float = 0


@dataclass(eq=False)
class Search:
    problem: Problem
    rng: np.random.Generator
    advance: Callable[[], object]
    _widths: list[int] = field(default_factory=list)
    """Of a long chain's windows, in each stage so far."""

    def finished(self) -> Track:
        """At the last time; or at the last that a chain's windows can follow, or the first that no start can fit."""
        unknowns, best, tolerated = self.problem.unknowns, self._start(0.02), _FITS_WELL
        restarts = unknowns.settings.restarts_for(unknowns.space.sites)
        for stage, time in enumerate(self._times):
            if not unknowns.is_dense and not self._widen_windows(best.fit, time):
                break
            best = self._further(best)
            while (residuals := self._residuals(best)).misfit() > tolerated and restarts:
                restarts -= 1
                is_fresh = unknowns.is_dense and restarts % 2
                rival = self._start(self.rng.uniform(0.2, 1)) if is_fresh else self._shaken(best, residuals)
                while len(rival.losses) <= stage and not _is_behind(rival, best):
                    rival = self._further(rival)
                gain = best.losses[-1] - rival.losses[-1] if len(rival.losses) > stage else -np.inf
                if abs(gain) < _SAME and residuals.misfit() < _FITS_NEARLY:
                    tolerated = _FITS_NEARLY  # found twice, so the fault is the lumped noise, or the model
                best = rival if gain > _SAME else best  # evenly spaced times give a fast alias the same likelihood
            if residuals.misfit() > _HOPELESS:
                break
        return best

    @cached_property
    def _times(self) -> list[float]:
        """The last of each stage."""
        times = self.problem.times
        stages = [times[1]]
        while stages[-1] < times[-1]:
            stages.append(max(times[times <= _LATER * stages[-1]][-1], times[times > stages[-1]][0]))
        return stages

    @cached_property
    def _sizes(self) -> np.ndarray:
        """How large each value may be beforehand."""
        unknowns, sizes = self.problem.unknowns, self.problem.unknowns.nearness.copy()
        if np.isnan(self.problem.earliest_bloch_vectors()[:, Y - 1]).all():
            # Without Y the shots cannot tell a term from its rotations about Z, so the search leans to a real H.
            is_imaginary = [sum(axis == Y for _, axis in term.operator.terms[0][1]) % 2 for term in unknowns.terms]
            sizes[np.flatnonzero(is_imaginary)] /= 20
        return sizes

    def _start(self, radians: float) -> Track:
        """With a random Hamiltonian that turns a qubit about so far in the first stage."""
        unknowns, bloch = self.problem.unknowns, self.problem.earliest_bloch_vectors()
        unseen = np.sqrt((1 - np.nansum(bloch**2, 1, keepdims=True)).clip(0))
        poles = (np.where(np.isnan(bloch), unseen, bloch) @ POLES.T).argmax(1)
        theta, places = np.zeros(unknowns.size), unknowns.places
        theta[places.coefficients] = self._random_terms(radians)
        theta[places.tilts] = 0.02 * self.rng.normal(size=places.tilts.shape)
        theta[places.errors[:, READOUT]] = 0.2
        return Track(Fit(theta, tuple(poles.tolist()), np.zeros(0)))

    def _random_terms(self, radians: float) -> np.ndarray:
        sizes = self._sizes[self.problem.unknowns.places.coefficients]
        return radians / 2 / self._times[0] * sizes * self.rng.normal(size=len(sizes))

    def _shaken(self, track: Track, residuals: Residuals) -> Track:
        """With a random change to the terms on the sites that it fits worst. A long chain goes wrong only in places."""
        unknowns, theta = self.problem.unknowns, track.fit.theta.copy()
        squares, by_site = residuals.squares().sum(0), np.zeros((2, unknowns.space.sites))
        for square, (_, string) in zip(squares, self.problem.probes.terms, strict=True):
            by_site[:, [site for site, _ in string]] += [[square], [1]]
        misfits = by_site[0] / by_site[1]
        is_bad = misfits >= (misfits.min() + misfits.max()) / 2
        is_shaken = [is_bad[term.operator.sites].mean() >= 0.5 for term in unknowns.terms]
        theta[unknowns.places.coefficients] += is_shaken * self._random_terms(self.rng.uniform(0.5, 1.5))
        theta[unknowns.places.rates], theta[unknowns.places.errors[:, READOUT]] = 0, 0.2
        return Track(replace(track.fit, theta=theta))

    def _further(self, track: Track) -> Track:
        """By one stage. Nothing is fixed at 0, since the way to a better fit may lead through terms that it lacks."""
        stage, fit, unknowns = len(track.losses), track.fit, self.problem.unknowns
        problem = self.problem.until(self._times[stage])
        likelihood: Callable[..., VectorLikelihood | WindowLikelihood] = VectorLikelihood
        if unknowns.is_dense:
            problem = problem.thinned(max(_FEWEST_SETTINGS, _AMPLITUDES >> unknowns.space.sites))
        else:
            likelihood = partial(WindowLikelihood, width=self._widths[stage])
        for round in range(4):
            objective = problem.objective(fit, likelihood)
            broad = unknowns.broad_variances(fit.theta, is_lumped=True, least=1 / problem.times[-1])
            start, variances = Point.at(fit.theta, objective.loss), broad * self._sizes**2
            information = objective.information(fit.theta, _SHOTS, broad > 0)
            if stage or round:
                shrunk = supported(start, information, broad, unknowns.classes, unknowns.is_noise)
                variances = np.where(unknowns.is_noise, broad, np.maximum(shrunk, 0.01 * variances))
            else:  # noise would stand in for the Hamiltonian that is not yet known
                variances[unknowns.places.rates] = 0
            found = mode(objective.loss, start, information, variances, problem.limits, tolerance=2)
            fit = from_nearest_poles(Fit(found.theta, fit.poles, variances), unknowns)
            if (stage or round) and start.loss - found.loss < unknowns.size:
                break
        self.advance()
        return Track(fit, (*track.losses, found.loss), self._times[stage])

    def _residuals(self, track: Track) -> Residuals:
        method = "vector" if self.problem.unknowns.is_dense else "chain"
        return self.problem.until(track.time).residuals(track.fit, method, _BOND)  # type: ignore[arg-type]

    def _widen_windows(self, fit: Fit, time: float) -> bool:
        """For the stage up to that time. False if even the widest would be too narrow."""
        for width in (NARROW, WIDE):
            if not self._widths or (
                width >= self._widths[-1] and self._disagreement(fit, time, width) < _WINDOWS_AGREE
            ):
                self._widths.append(width)
                return True
        return False

    def _disagreement(self, fit: Fit, time: float, width: int) -> float:
        """The r.m.s. by which neighbouring windows differ on the two sites that their blocks share."""
        found = []
        for mapping, likelihood in (
            self.problem.until(time).objective(fit, partial(WindowLikelihood, width=width)).parts
        ):
            assert isinstance(likelihood, WindowLikelihood)
            blocks = likelihood.blocks(torch.from_numpy(mapping @ fit.theta))[:-1].unflatten(-1, (16, 16))
            found.append(float((blocks[:-1, :, 0] - blocks[1:, :, :, 0]).square().mean((0, 2)).sqrt().max()))
        return max(found)


def _is_behind(rival: Track, best: Track) -> bool:
    return bool(rival.losses) and rival.losses[-1] > best.losses[len(rival.losses) - 1] + _BEHIND
