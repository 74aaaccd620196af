"""Growing the state's bond, rank and purification for as long as held-out shots ask for it."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from qdist.models.records.tomography.ansatz import Ansatz, Shape
from qdist.models.records.tomography.fitting import fitted, log_likelihoods
from qdist.models.records.tomography.likelihood import Likelihood

_BONDS = (1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)
_FIRST = Shape(bond=4, rank=2)
"""A smaller bond often ends in a state that is cut in two. At rank 2 a coherence between two branches is linear in
the first tensor, so a few shots can find it; noise on every site would hide it for good."""
_STARTS = 2
_FIRST_TOKENS, _FIRST_SHOTS = 60_000, 3000
_STEPS = 100


@dataclass(frozen=True)
class Trial:
    ansatz: Ansatz
    held_out: np.ndarray
    """The log-likelihood of each held-out shot."""

    @property
    def shape(self) -> Shape:
        return self.ansatz.shape

    def lead_over(self, other: "Trial") -> float:
        """In standard errors."""
        gains = self.held_out - other.held_out
        return float(gains.sum() / np.sqrt(len(gains) * gains.var() + 1))


@dataclass(eq=False)
class Search:
    shots: Likelihood
    held_out: Likelihood
    most_bond: int
    work_left: float
    rng: np.random.Generator
    trials: list[Trial] = field(default_factory=list)
    is_cut_short: bool = False
    """Whether a larger bond was left untried, for its cost or for `most_bond`."""

    def best(self) -> Trial:
        """Of shapes that the held-out shots cannot tell apart, the smaller wins."""
        first, sites = _FIRST._replace(bond=min(_FIRST.bond, self.most_bond)), self.shots.space.sites
        records = self.rng.permutation(self.shots.records)[: max(_FIRST_TOKENS // sites, _FIRST_SHOTS)]
        some = min(self.shots, Likelihood(self.shots.space, records), key=lambda shots: shots.work(first))
        starts = [
            fitted(Ansatz.random(first, sites, self.rng), some, _STEPS, is_isotropic=True) for _ in range(_STARTS)
        ]
        self.work_left -= sum(start.work for start in starts)
        best = self._tried(min(starts, key=lambda start: start.loss).ansatz.with_some_noise())
        while better := self._smaller(best) or self._larger(best):
            best = better
        return best

    def grown(self, earlier: "Search", best: Trial) -> Trial:
        """From the `best` of a search on fewer shots, which could afford a smaller bond than these can."""
        best = self._tried(best.ansatz, _STEPS // 2)
        for bond in (size for size in _BONDS if size > best.shape.bond):
            shape = best.shape._replace(bond=bond)
            start = next((trial for trial in earlier.trials if trial.shape == shape), best)
            larger = next(self._each(start, [shape], _STEPS // 2), None)
            if not larger or larger.lead_over(best) < 1:
                return best
            best = larger
        return best

    def _larger(self, best: Trial) -> Trial | None:
        """One more step than seems needed, since a fit may be stuck where a larger one is not."""
        bond, rank, purification = best.shape
        bonds = [size for size in _BONDS if size > bond][:2]
        is_dense = best.shape.is_dense(self.shots.space.sites)
        more_mixed = Shape(2 * bond if is_dense else max(bond, 2 * rank), 2 * rank, purification)
        shapes = [*(Shape(size, rank, purification) for size in bonds), more_mixed, Shape(bond, rank, 2)]
        return next((trial for trial in self._each(best, shapes) if trial.lead_over(best) > 1), None)

    def _smaller(self, best: Trial) -> Trial | None:
        bond, rank, purification = best.shape
        bonds = [Shape(size, rank, purification) for size in _BONDS if rank <= size < bond][-2:]
        leader = max(self.trials, key=lambda trial: trial.held_out.sum())
        if found := next((trial for trial in self._each(best, bonds) if leader.lead_over(trial) < 1), None):
            return found
        # A lower rank must do better, since it can only express a lost coherence by noise on every site.
        purer = self._each(best, [Shape(bond, max(1, rank // 2), purification)])
        return next((trial for trial in purer if trial.lead_over(best) > 1), None)

    def _each(self, start: Trial, shapes: list[Shape], steps: int = _STEPS) -> Iterator[Trial]:
        """Those that are new and can be afforded."""
        sites = self.shots.space.sites
        for shape in shapes:
            if any(shape.is_like(trial.shape, sites) for trial in self.trials):
                continue
            if shape.bonds(sites).max() > self.most_bond or self.shots.work(shape) * steps / 2 > self.work_left:
                self.is_cut_short |= shape.bond >= start.shape.bond and shape[1:] == start.shape[1:]
                continue
            yield self._tried(start.ansatz.reshaped(shape, self.rng), steps)

    def _tried(self, start: Ansatz, most_steps: int = _STEPS) -> Trial:
        steps = min(most_steps, self.work_left / self.shots.work(start.shape))
        found = fitted(start, self.shots, max(int(steps), 1))
        self.work_left -= found.work
        self.trials.append(Trial(found.ansatz, log_likelihoods(found.ansatz, self.held_out)))
        return self.trials[-1]
