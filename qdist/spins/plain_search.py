"""Runs of the plain DMRG from unlike starts, which compete for the lowest energy.

Sweeps stop at any eigenstate, and at any state that only a change of many sites at once would improve.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qdist.mps.state import Mps
from qdist.schema.pauli import PauliSum
from qdist.spins.dmrg import Effort
from qdist.spins.mean_fields import product_states
from qdist.spins.mpo import operator_tensors
from qdist.spins.plain_dmrg import PlainDmrg
from qdist.spins.starts import LINGERING, PATCHY_STARTS, TILTS, jittered, patchy_tilt, spliced, tilted

SETTLED = 1e-8
"""The most that the energy a site may change in a sweep, and that a bond may discard."""
CLOSE = 1e-7
"""Runs within this energy a site may have found the same level."""
_CONTENDING = 3e-3
"""A rough run within this energy a site of the best is swept on."""
_ROUGH, _RELAXING = Effort(8, 1e-7, 1e-2, 2), Effort(16, 1e-9, 1e-3, 2)
_EXPLORING = Effort(32, 1e-8, 1e-3, 4, exploring=True)
_ROUND_TRIPS = 8


@dataclass(frozen=True)
class Precision:
    effort: Effort
    settled: float

    def settle(self, run: PlainDmrg, ceiling: float = np.inf) -> None:
        run.settle(self.effort, _ROUND_TRIPS, lambda _: self.settled, SETTLED, ceiling)


class Search:
    def __init__(self, hamiltonian: PauliSum, sites: int) -> None:
        """The largest weight of `hamiltonian` is 1."""
        self.weights, self.strings = hamiltonian.weights, [string for _, string in hamiltonian.terms]
        self.mpo, self.polarised = operator_tensors(hamiltonian, sites), product_states(hamiltonian, sites)
        self.sites, self.close, self.rng = sites, CLOSE * sites, np.random.default_rng(0)
        self.runs = [self.start()]
        """The lowest one or two, in that order."""

    def start(self, avoided: Mps | None = None) -> PlainDmrg:
        run = PlainDmrg(self.mpo, self.polarised, self.rng, avoided)
        run.round_trip(_EXPLORING)
        return run

    def compete(self, precision: Precision) -> list[PlainDmrg]:
        """The two lowest runs.

        If plain sweeps at once bring a start from another phase to the same energy, no trap is in sight. Otherwise
        more starts compete, in rounds, until a round finds nothing lower.
        """
        lingered = False
        if len(self.runs) == 1:
            opposed = tilted(self.weights, self._expectations(self.runs[0]), TILTS[0])
            self.runs.append(self._start_under(opposed, _ROUGH, _RELAXING))
            lingered = abs(self.runs[1].energy() - self.runs[0].energy()) > LINGERING * self.sites
        for run in self.runs:
            precision.settle(run)
        self.runs.sort(key=PlainDmrg.energy)
        if lingered or not self._has_witness():
            beaten, seen = np.inf, [self._expectations(run) for run in self.runs]
            while self.runs[0].energy() < beaten - self.close - self.runs[0].error():
                beaten = self.runs[0].energy()
                for run in self._challengers(seen):
                    self._admit(run, precision)
                    seen.append(self._expectations(run))
        return self.runs

    def _start_under(self, weights: np.ndarray, under: Effort = _EXPLORING, after: Effort = _EXPLORING) -> PlainDmrg:
        """A run with one round trip under other `weights` on the terms, and one under H."""
        changed = PauliSum(tuple(zip(weights, self.strings, strict=True)))
        run = PlainDmrg(operator_tensors(changed, self.sites), self.polarised, self.rng)
        run.round_trip(under)
        run.retune(self.mpo)
        run.round_trip(after)
        return run

    def _expectations(self, run: PlainDmrg) -> np.ndarray:
        state = run.mps()
        return np.array([state.expectation(string) for string in self.strings])

    def _has_witness(self) -> bool:
        best, second = self.runs
        return second.energy() - best.energy() < self.close + best.error()

    def _challengers(self, seen: list[np.ndarray]) -> Iterator[PlainDmrg]:
        """`seen` has the terms' expectations in every run so far, and grows meanwhile."""
        best = self._expectations(self.runs[0])
        spans = np.array([(string[0][0], string[-1][0]) for string in self.strings])
        yield self.start()
        for tilt in TILTS:
            yield self._start_under(jittered(self.weights, self.rng))
            yield self._start_under(tilted(self.weights, best, tilt))
            yield self._start_under(tilted(self.weights, seen[-1], tilt))
        for _ in range(PATCHY_STARTS):
            yield self._start_under(tilted(self.weights, best, patchy_tilt(spans, self.rng)), _ROUGH, _RELAXING)
        patchwork = spliced(self.weights, spans, np.array(seen))
        if patchwork is not None:
            yield self._start_under(patchwork)

    def _admit(self, run: PlainDmrg, precision: Precision) -> None:
        """Sweep on while it could beat the best, or be the witness that the best lacks."""
        lowest = self.runs[0].energy()
        if run.energy() < lowest + _CONTENDING * self.sites:
            precision.settle(run, lowest - self.close if self._has_witness() else lowest + self.close)
            self.runs = sorted([*self.runs, run], key=PlainDmrg.energy)[:2]
