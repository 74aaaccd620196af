"""Learning a channel and its errors from fiducial pairs, or saying why there is none."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import least_squares, lsq_linear

from qdist.bosons.tomography.extent import MAX_LEVELS, cutoff_for, reach
from qdist.errors import QdistError
from qdist.models.maps.base import Fiducials
from qdist.models.maps.lindblad.channel import JUMPS, MARKOV, Channel
from qdist.models.maps.lindblad.pairs import Evidence, Score

MOST_UNEXPLAINED = 0.1
"""Of what the noise did to the maps, by sums of squares: a miss of a third."""
_BEYOND_MEMORY = 0.5  # a miss so large is not for want of memory
_STEP = 1e-3  # of a finite difference; large enough for single precision
_LARGEST = 30  # no parameter lies further from 0 than this, in its unit
_ROUNDING = 1e-5  # a misfit below this is that of the cutoff


@dataclass(frozen=True)
class Learned:
    channel: Channel
    """The nearest to the estimate that has no negative rate."""
    estimate: np.ndarray
    """Of its parameters. It is unbiased, so a rate near 0 may lie below it."""
    deviations: np.ndarray
    """(k, parameters): independent changes of them, each of one standard error."""
    score: Score


def levels_for(pairs: Fiducials) -> int:
    return cutoff_for(reach(pairs.reference, pairs.maps.space.grid).max() + 3)


def learn_channel(hamiltonian: str, evidence: Evidence, memory: bool | None) -> Learned:
    """With or without `memory`; by default, with it only where no other channel explains the pairs, and it does."""
    if (top := evidence.states[:, :: evidence.levels + 1].mean(0)[-2:].sum()) > 0.03:
        remedy = "raise model.levels, or check" if evidence.levels < MAX_LEVELS else "check"
        raise QdistError(
            f"the references have {top:.0%} in the top two of {evidence.levels} Fock levels; {remedy} their units."
        )
    stated = Channel(hamiltonian, np.eye(len(MARKOV))[0])
    _require_echo_as_stated(stated, evidence)
    found = _fitted(stated, evidence)
    missed = _missed(found, evidence)
    if memory or (memory is None and missed > 0):
        early, pace = evidence.earliest(), 2 / evidence.pairs.maps.time.max()
        forgetting = _refined(found.channel, early)
        if memory or 0 < _missed(forgetting, early) < _BEYOND_MEMORY:
            remembering = _fitted(Channel(hamiltonian, np.array([0, pace, (pace / 4) ** 0.5, 0, 0, 0, 0])), early)
            if memory or remembering.score.excess < forgetting.score.excess / 2:
                found, missed = remembering, _missed(remembering, early)
    if missed > MOST_UNEXPLAINED:
        raise QdistError(
            f"no channel explains the pairs: the best misses by {missed**0.5:.0%} of what the noise did to them; check "
            "hamiltonian= and its sign, order=, units=, and that tau and the rates are in its unit of time."
        )
    return found


def _missed(found: Learned, evidence: Evidence) -> float:
    """The share of what the noise did to the pairs, by sums of squares, that the channel does not explain."""
    if found.score.misfit < _ROUNDING:
        return 0
    without_noise = Channel(found.channel.hamiltonian, np.zeros(len(MARKOV)))
    return found.score.excess / max(found.score.excess, evidence.score(without_noise).excess)


def _require_echo_as_stated(stated: Channel, evidence: Evidence) -> None:
    """Checked before the fit, whose shifts of H could otherwise pass a missing echo off as noise."""
    own, other = (replace(evidence, echo=echo).score(stated).excess for echo in (evidence.echo, not evidence.echo))
    if other < own / 4:
        seen, setting = ("H ran forwards throughout", "false") if evidence.echo else ("H was reversed", "true")
        raise QdistError(f"no channel explains the pairs, which look as if {seen}; import them with echo={setting}.")


def _units(channel: Channel, evidence: Evidence) -> np.ndarray:
    """(k, parameters): a change of natural size, for each parameter that the pairs can fix."""
    maps = evidence.pairs.maps
    if channel.has_memory:
        pace = 2 / maps.time.max()
        return np.diag([pace, pace, pace**0.5, 1, 1, 1, pace])
    grows = np.array([name.startswith("κ") for name in MARKOV])
    units = np.diag(np.where(grows, 1, maps.space.rates[0]))
    # At one loss rate, a term that grows with it cannot be told from one that does not.
    return units if len(maps.space.rates) > 1 else units[grows]


def _fitted(start: Channel, evidence: Evidence) -> Learned:
    units = _units(start, evidence)
    # Numbers near 1 give each parameter the same finite difference.
    rough = least_squares(
        lambda x: evidence.residuals(start.changed((x - 1) @ units)),
        np.ones(len(units)),
        diff_step=_STEP / 10,
        ftol=1e-2,
        xtol=1e-4,
        max_nfev=12,
    )
    return _refined(start.changed((rough.x - 1) @ units), evidence)


def _refined(channel: Channel, evidence: Evidence) -> Learned:
    """By Gauss and Newton's method, from near the optimum."""
    units = _units(channel, evidence)
    for _ in range(4):
        score = evidence.score(channel, _STEP * units)
        variance = score.noise.variance(score.squares) * _STEP**2
        strengths, directions = np.linalg.eigh(score.curvature / variance)
        steps = (directions / np.sqrt(strengths.clip(_LARGEST**-2))).T
        pulls = steps @ score.slope * _STEP / variance
        channel = channel.changed(pulls @ steps @ units)
        if pulls @ pulls < len(units):
            break
    return Learned(_physical(channel, steps @ units), channel.parameters, steps @ units, score)


def _physical(channel: Channel, deviations: np.ndarray) -> Channel:
    """The channel with no negative rate that lies the fewest standard errors away."""
    fitted = np.abs(deviations).sum(0) > 0
    lowest = np.array([0 if name in JUMPS else -np.inf for name in channel.names])
    weights, parameters = np.linalg.inv(deviations[:, fitted]).T, channel.parameters.copy()
    parameters[fitted] = lsq_linear(weights, weights @ parameters[fitted], (lowest[fitted], np.inf), "bvls").x
    return replace(channel, parameters=parameters)
