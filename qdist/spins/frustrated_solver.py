"""Searching for the ground multiplet of frustrated Heisenberg couplings with the SU(2) DMRG.

No theorem gives its total spin, the energy need not be convex in that spin, and sweeps cannot leave a state such as a
product of singlets. So runs from unlike starts compete in many sectors, and two must arrive at the lowest energy.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from qdist.spins.dmrg import Effort
from qdist.spins.solution import AGREED, DEGENERATE, Solution
from qdist.spins.starts import LINGERING, PATCHY_STARTS, TILTS, jittered, patchy_tilt, spliced, tilted
from qdist.spins.su2_dmrg import Su2Dmrg
from qdist.spins.su2_solver import WARM_UP, Precision, checked, precisions

_EXPLORING = Effort(states=48, cutoff=1e-7, residual=1e-3, low_lying=12, exploring=True)
_RELAXING = replace(_EXPLORING, exploring=False)
_SURVEYED_SPINS = 17
"""All of them up to 33 sites. Past that they are evenly spaced, and the search walks on from the best."""
_FADING_TILTS = (1e-2, 1e-4, 1e-6)
_PROMISING, _CONTENDING, _CLOSE = 0.1, 1e-3, 1e-6
"""Energies a site above the best, within which a run is swept at all, swept finely, and swept to convergence."""
_RUNNERS_UP = 8
_UNLIKE = 0.3
"""Two patterns of bonds are unlike if some correlation differs by this much."""
_TIE = "difference between states of the same energy"


def attempts(couplings: np.ndarray) -> Iterator[Solution]:
    """Ever harder solutions for a connected system."""
    search = _Search(couplings)
    search.survey(search.weights)
    for hardness, precision in enumerate(precisions(couplings)):
        search.survey(search.against(search.best(), TILTS[0]))
        search.challenge(replace(precision, settled=precision.settled / 100**hardness))  # to resolve smaller gaps
        solution, gap = search.verdict(precision)
        yield solution
        if is_tied(solution) and gap < DEGENERATE * search.unit:
            return


def is_tied(solution: Solution) -> bool:
    """Whether the only fault of a solution is that its level holds other multiplets too."""
    return len(solution.failures()) == 1 and solution.checks.get(_TIE, (0, 0))[0] > AGREED


@dataclass(frozen=True)
class _Outcome:
    """Where a run stood after its rough sweeps."""

    energy: float
    spin: int
    correlations: np.ndarray
    """On each edge."""


class _Search:
    def __init__(self, couplings: np.ndarray) -> None:
        self.couplings, self.sites, self.unit = couplings, len(couplings), np.abs(couplings).max()
        self.edges = np.nonzero(np.triu(couplings))
        self.weights = couplings[self.edges]
        self.spans = np.transpose(self.edges)
        self.spins = range(self.sites % 2, self.sites + 1, 2)
        self.rng = np.random.default_rng(0)
        self.runs: list[Su2Dmrg] = []
        """Those that could still be lowest."""
        self.seen: list[_Outcome] = []

    def best(self) -> Su2Dmrg:
        return min(self.runs, key=Su2Dmrg.energy)

    def against(self, run: Su2Dmrg, tilt: float | np.ndarray) -> np.ndarray:
        """With noise, since a product of singlets can stay an exact eigenstate however much it is tilted against."""
        return jittered(tilted(self.weights, run.mps().correlations()[self.edges], tilt), self.rng)

    def matrix(self, weights: np.ndarray) -> np.ndarray:
        upper = np.zeros_like(self.couplings)
        upper[self.edges] = weights
        return upper + upper.T

    def warmed_up(self, weights: np.ndarray, spin: int) -> tuple[float, Su2Dmrg]:
        """A new run under these `weights` on the edges, and its first energy."""
        run = Su2Dmrg(self.matrix(weights), spin, self.rng)
        return run.warm_up(replace(WARM_UP, exploring=True)), run

    def start(self, weights: np.ndarray, spin: int, relaxing: Effort = _EXPLORING) -> Su2Dmrg:
        return self.enter(self.warmed_up(weights, spin)[1], weights, relaxing)

    def enter(self, run: Su2Dmrg, weights: np.ndarray, relaxing: Effort = _EXPLORING) -> Su2Dmrg:
        """Sweep under the `weights` that it began with, and then under H's."""
        run.round_trip(_EXPLORING)
        if weights is not self.weights:
            run.retune(self.couplings)
            run.round_trip(relaxing)
        self.record(run)
        return run

    def record(self, run: Su2Dmrg) -> None:
        self.seen.append(_Outcome(run.energy(), run.spin, run.mps().correlations()[self.edges]))
        self.runs.append(run)
        ceiling = self.best().energy() + _CONTENDING * self.unit * self.sites
        self.runs = [other for other in self.runs if other.energy() < ceiling]

    def survey(self, weights: np.ndarray) -> None:
        places = np.unique(np.linspace(0, len(self.spins) - 1, _SURVEYED_SPINS).round().astype(int))
        warmed = [self.warmed_up(weights, self.spins[place]) for place in places]
        ceiling = min(energy for energy, _ in warmed) + _PROMISING * self.unit * self.sites
        for energy, run in warmed:
            if energy < ceiling:
                self.enter(run, weights)

    def challenge(self, precision: Precision) -> None:
        """Converge the runs that could be lowest, and start others around the best, until none beats it."""
        beaten, converged = np.inf, list[Su2Dmrg]()
        while True:
            for run in sorted(self.runs, key=Su2Dmrg.energy):
                if run not in converged:
                    precision.settle(run, self.best().energy() + _CLOSE * self.unit * self.sites)
            best, converged = self.best(), list(self.runs)
            if best.energy() > beaten - self.resolution(best):
                return
            beaten = best.energy()
            self.start_around(best)

    def start_around(self, best: Su2Dmrg) -> None:
        nearby = [spin for spin in (best.spin - 2, best.spin, best.spin + 2) if spin in self.spins]
        for spin in nearby:
            self.start(jittered(self.weights, self.rng), spin)
        self.start(self.against(best, TILTS[0]), best.spin, _RELAXING)
        if any(map(self.has_traps, nearby)):
            self.start_widely(best, nearby)
        patchwork = spliced(self.weights, self.spans, np.array([outcome.correlations for outcome in self.seen]))
        if patchwork is not None:
            for spin in nearby:
                self.start(patchwork, spin)
        self.seek_partner(best)

    def seek_partner(self, best: Su2Dmrg) -> None:
        """A tilt picks the state of a degenerate level that is least like the best.

        It is lifted slowly, since a step would leave a rough partner for an exact state of the same energy.
        """
        correlations = best.mps().correlations()[self.edges]
        _, run = self.warmed_up(self.against(best, TILTS[0]), best.spin)
        run.round_trip(_EXPLORING)
        for tilt in _FADING_TILTS:
            run.retune(self.matrix(tilted(self.weights, correlations, tilt)))
            run.round_trip(replace(_RELAXING, cutoff=1e-11, residual=tilt / 10))
        run.retune(self.couplings)
        run.round_trip(replace(_RELAXING, cutoff=1e-11))
        self.record(run)

    def has_traps(self, spin: int) -> bool:
        energies = [outcome.energy for outcome in self.seen if outcome.spin == spin]
        return max(energies) - min(energies) > LINGERING * self.unit * self.sites

    def start_widely(self, best: Su2Dmrg, spins: list[int]) -> None:
        for tilt in TILTS:
            rival = self.start(self.against(best, tilt), best.spin)
            self.start(self.against(rival, tilt), best.spin)
        for _ in range(PATCHY_STARTS):
            self.start(self.against(best, patchy_tilt(self.spans, self.rng)), best.spin, _RELAXING)
        # A pattern of bonds that loses at one total spin may win at the next.
        for outcome in self.unlike_outcomes()[:_RUNNERS_UP]:
            for spin in spins:
                if spin != outcome.spin:
                    self.start(tilted(self.weights, outcome.correlations, -TILTS[0]), spin)

    def unlike_outcomes(self) -> list[_Outcome]:
        """The lowest of each pattern of bonds, in ascending order."""
        unlike: list[_Outcome] = []
        for outcome in sorted(self.seen, key=lambda outcome: outcome.energy):
            if all(np.abs(outcome.correlations - other.correlations).max() > _UNLIKE for other in unlike):
                unlike.append(outcome)
        return unlike

    def resolution(self, run: Su2Dmrg) -> float:
        return DEGENERATE * self.unit + run.error()

    def verdict(self, precision: Precision) -> tuple[Solution, float]:
        """The best solution, and the least gap from it to a different state."""
        best, *others = sorted(self.runs, key=Su2Dmrg.energy)
        solution, correlation = checked(best, precision), best.mps().correlations()
        ceiling = best.energy() + self.resolution(best) + _CLOSE * self.unit * self.sites
        close = [run for run in others if run.energy() < ceiling]
        differences = np.array([np.abs(run.mps().correlations() - correlation).max() for run in close])
        gaps = np.array([run.energy() - best.energy() for run in close])
        tied = gaps < np.array([max(self.resolution(run), self.resolution(best)) for run in close])
        checks = {
            _TIE: (differences[tied].max(initial=0), AGREED),
            "difference between two starts": (0 if tied.any() else differences.min(initial=1), AGREED),
        }
        return replace(solution, checks=solution.checks | checks), gaps[differences > AGREED].min(initial=np.inf)
