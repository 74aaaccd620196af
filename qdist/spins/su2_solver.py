"""Running the SU(2) DMRG to convergence, and checking what it finds."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from qdist.schema.pairs import isotropic_paulis
from qdist.spins.dmrg import Effort, Sweep
from qdist.spins.solution import Solution
from qdist.spins.structure import cut_width
from qdist.spins.su2_dmrg import Su2Dmrg

WARM_UP = Effort(states=16, cutoff=1e-6, residual=1e-2, low_lying=4)
_ROUGH = Effort(states=32, cutoff=1e-12, residual=1e-4, low_lying=12)
_ROUND_TRIPS = 5
_LABELLED_WEIGHT, _SAMPLED_WEIGHT = 1e-15, 1e-9
"""Discarded at each bond of the state that gives the labels, and of the one that shots are drawn from."""


@dataclass(frozen=True)
class Precision:
    effort: Effort
    settled: float
    """The most that the energy a site may change in a sweep."""
    discarded: float

    def limit(self, sweep: Sweep) -> float:
        """Truncation alone makes the two directions differ by about the discarded weight."""
        return self.settled + sweep.discarded_weight

    def settle(self, dmrg: Su2Dmrg, ceiling: float = np.inf) -> None:
        dmrg.settle(self.effort, _ROUND_TRIPS, self.limit, self.discarded, ceiling)


def precisions(couplings: np.ndarray) -> list[Precision]:
    """Ever higher ones."""
    # On a chain two distant singlets can polarise each other through a channel that starts at a weight of 1e-16.
    # A lattice has no such gaps to resolve, and far more multiplets at any weight.
    if cut_width(np.abs(couplings)) <= 1:
        return [Precision(Effort(64 << n, 1e-17, 1e-8 / 10**n, 12 << n), 1e-13, 1e-9) for n in range(3)]
    return [Precision(Effort(256 << n, 1e-11, 1e-5 / 10**n, 12), 1e-7, 1e-6) for n in range(3)]


def attempts(couplings: np.ndarray, spin: int) -> Iterator[Solution]:
    """Ever harder solutions for a connected system that is known to have one ground multiplet, of spin `spin` / 2."""
    dmrg = Su2Dmrg(couplings, spin, np.random.default_rng(0))
    dmrg.warm_up(WARM_UP)
    dmrg.round_trip(_ROUGH)
    for precision in precisions(couplings):
        precision.settle(dmrg)
        yield checked(dmrg, precision)


def checked(dmrg: Su2Dmrg, precision: Precision) -> Solution:
    state, spin, last = dmrg.mps().truncated(_LABELLED_WEIGHT), dmrg.spin, dmrg.last
    correlation = state.correlations()
    energy = 1.5 * dmrg.unit * (dmrg.couplings * correlation).sum()
    mismatch = abs(energy - last.energy) / (dmrg.unit * dmrg.sites)
    # Σ_ij σ_i·σ_j = 4 S(S + 1), and in a singlet each row of C sums to zero by itself.
    sum_rule = abs(3 * correlation.sum() - spin * (spin + 2)) if spin else np.abs(correlation.sum(1)).max()
    checks = {
        "energy change a site in the last sweep": (dmrg.change, precision.limit(last)),
        "discarded weight": (last.discarded_weight, precision.discarded),
        "energy of the state less the solver's": (mismatch, 100 * precision.discarded),
        "total-spin sum rule": (sum_rule, 1e-6),
    }
    return Solution(state.truncated(_SAMPLED_WEIGHT).expand(), energy, isotropic_paulis(correlation), checks)
