"""A state's posterior, as an average over all the ranks that its maps cannot tell apart.

The lowest rank that fits would call a state pure whose mixture the noise has hidden. So the ranks above it count as
much, each as mixed as the data allow, and the differences between them are part of every error.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from qdist.bosons.operators import to_densities, to_vectors
from qdist.bosons.tomography.factors import Fit, Problem, orthogonal
from qdist.bosons.tomography.measurements import Calibration
from qdist.bosons.tomography.observation import Observation
from qdist.schema.estimate import Estimate

_ROOM_FOR_MORE = 0.08  # a column of this weight that the data neither need nor forbid may not be the last
_MOST_IDLE_RANKS = 3
_MOST_PARAMETERS = 1500
_CONTRADICTION = 25  # in χ²
_LEAST_DRIFT = (0.01, 0.001)  # of the contrast and the offset


@dataclass(frozen=True)
class Posterior:
    """Of the unknowns of a `Design`."""

    unknowns: np.ndarray
    deviations: np.ndarray
    """(k, N² + 1): independent changes of them, each of one standard error."""
    fits: tuple[Fit, ...]
    shares: np.ndarray
    squares: float
    """The sum of squared residuals of the pixels."""

    @property
    def contrast(self) -> float:
        return float(self.traces(self.unknowns))

    @property
    def state(self) -> np.ndarray:
        """(N²,), of unit trace."""
        return self.unknowns[:-1] / self.contrast

    @property
    def leanest(self) -> Fit:
        """The fit of the lowest rank that is likely."""
        return self.fits[int((self.shares > 0.5 * self.shares.max()).argmax())]

    @property
    def calibration(self) -> Estimate:
        """The contrast and the offset."""
        unit = self.leanest.problem.design.offset_unit
        changes = np.column_stack([self.traces(self.deviations), unit * self.deviations[:, -1]])
        return Estimate(np.array([self.contrast, unit * self.unknowns[-1]]), np.linalg.norm(changes, axis=0))

    @property
    def levels(self) -> int:
        return len(self.leanest.factor)

    @property
    def top_population(self) -> float:
        """Of the two highest levels."""
        return float(self.state[:: self.levels + 1][-2:].sum())

    def with_deviations(self, more: np.ndarray) -> "Posterior":
        return replace(self, deviations=np.vstack([self.deviations, more]))

    def traces(self, unknowns: np.ndarray) -> np.ndarray:
        return unknowns[..., : -1 : self.levels + 1].sum(-1)

    def of_state(self, changes: np.ndarray) -> np.ndarray:
        """Changes (k, N² + 1) of the unknowns, as changes (k, N²) of the state."""
        return (changes[:, :-1] - np.outer(self.traces(changes), self.state)) / self.contrast

    def response(self, projections: np.ndarray) -> np.ndarray:
        """How the unknowns would move (k, N² + 1), if the maps' `Design.projections` changed by these."""
        return np.sum(
            [
                share / fit.problem.variance * (projections @ fit.deviations.T) @ fit.deviations
                for share, fit in zip(self.shares, self.fits, strict=True)
            ],
            0,
        )

    def fills_its_levels(self) -> bool:
        """Whether the two highest levels are occupied beyond doubt, or hold much."""
        fit = self.leanest
        top = np.square(np.abs(fit.factor[-2:])).sum()
        changes = fit.deviations[:, : -1 : self.levels + 1][:, -2:].sum(1)
        return bool(top > min(0.02, max(1e-6, 2 * np.linalg.norm(changes))))


def envelope(populations: np.ndarray) -> np.ndarray:
    """A photon distribution that falls steadily, and has room for these. It favours no parity."""
    above = populations.clip(0)[::-1].cumsum()[::-1] + 1e-12
    smooth = np.append(above[0], (above[:-1] + above[1:]) / 2)
    return 0.98 * smooth / smooth.sum() + 0.02 / len(smooth)


def posterior(seen: Observation, calibration: Calibration, populations: np.ndarray) -> Posterior:
    """`populations` (N,) are the prior's."""
    levels, least = seen.design.levels, seen.squares
    problem = Problem(seen.design, seen.values, seen.noise.variance(least), calibration, populations)
    fits: list[Fit] = []
    chances: list[float] = []  # that each rank is enough
    while not _has_enough(fits, chances, levels):
        fit = _start(seen, problem, fits[-1] if fits else None).optimised()
        least = min(least, seen.beyond + fit.squares)
        # A closer fit shows that what seemed to be noise was not.
        while seen.noise.variance(least) < problem.variance / 4:
            problem = replace(problem, variance=seen.noise.variance(least))
            fit = replace(fit, problem=problem).optimised()
            least = min(least, seen.beyond + fit.squares)
        if fits:
            chances.append(_chance_of_enough(fits[-1], fit))
        fits.append(fit)
    # A rank counts as far as it is enough, and so is every rank above it.
    shares = np.cumprod([1, *chances[::-1]])[::-1]
    kept = np.flatnonzero(shares > 0.01)
    return _averaged([fits[index] for index in kept], shares[kept] / shares[kept].sum(), seen)


def freed(seen: Observation, found: Posterior) -> Posterior | None:
    """The posterior with any contrast and offset, if the maps contradict those that `found` was held to."""
    problem = replace(found.leanest.problem, variance=seen.noise.variance(0))
    tied = replace(found.leanest, problem=problem).optimised()
    free = replace(tied, problem=replace(problem, calibration=Calibration())).optimised()
    drift = np.abs([free.weights.sum() + free.remainder - 1, free.offset * seen.design.offset_unit])
    needed = _CONTRADICTION * problem.variance + seen.noise.excess(seen.beyond + tied.squares) / 2
    if tied.squares - free.squares > needed and (drift > _LEAST_DRIFT).any():
        return posterior(replace(seen, start=free.unknowns), Calibration(), problem.populations)
    return None


def _has_enough(fits: list[Fit], chances: list[float], levels: int) -> bool:
    if not chances:
        return False
    rank, idle = len(fits[-1].weights), int(np.cumprod(np.array(chances[::-1]) > 0.5).sum())
    if rank >= levels or 2 * levels * rank > _MOST_PARAMETERS or idle >= _MOST_IDLE_RANKS:
        return True
    return idle > 0 and fits[-1].weights.min() < _ROOM_FOR_MORE * fits[-1].weights.sum()


def _start(seen: Observation, problem: Problem, last: Fit | None) -> Fit:
    """The next rank's first guess: from the full-rank fit, unless the last rank is already closer to the maps."""
    lower = len(last.weights) if last else 0
    rank = min(lower + max(1, lower // 3), seen.design.levels)
    density = to_densities(seen.start[:-1])
    noise = np.sqrt(problem.variance / seen.design.precision)
    if last and seen.beyond + last.squares < seen.squares - len(density) * problem.variance:
        kets = np.linalg.eigh(density - last.factor @ last.factor.conj().T)[1][:, lower - rank :]
        return replace(last, problem=problem, factor=orthogonal(np.hstack([last.factor, noise**0.5 * kets])))
    weights, kets = np.linalg.eigh(density)
    factor = kets[:, -rank:] * np.sqrt(weights[-rank:].clip(noise))
    return Fit(problem, np.ascontiguousarray(factor), max(0.0, weights[:-rank].sum()), seen.start[-1])


def _chance_of_enough(lower: Fit, higher: Fit) -> float:
    """A column that only follows noise gains up to twice the directions that it adds, by Wigner's semicircle law."""
    gain = (lower.squares - higher.squares) / higher.problem.variance
    edge = 2 * max(higher.freedom - lower.freedom, 1) + 6
    return float(expit((edge - gain) / (0.15 * edge)))


def _averaged(fits: list[Fit], shares: np.ndarray, seen: Observation) -> Posterior:
    each = np.array([fit.unknowns for fit in fits])
    mean = shares @ each
    within = [share**0.5 * fit.deviations for share, fit in zip(shares, fits, strict=True)]
    between = np.sqrt(shares)[:, None] * (each - mean)
    # The remainder's shape is a guess: its weight might as well lie on the rest of the state, if the data allow.
    lean = fits[0]
    rest = to_vectors(lean.factor @ lean.factor.conj().T) / lean.weights.sum()
    shape = np.append(lean.remainder * (lean.problem.remainder - rest), 0)
    shape /= max(1, np.linalg.norm(seen.design.matrix @ shape) / (3 * lean.problem.variance**0.5))
    squares = seen.beyond + np.square(seen.design.matrix @ mean - seen.values).sum()
    return Posterior(mean, np.vstack([*within, between, shape]), tuple(fits), shares, float(squares))
