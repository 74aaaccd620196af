"""Running the SU(2) DMRG to convergence, and certifying what it finds."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qdist.schema.pairs import isotropic_paulis
from qdist.spins.dmrg import Effort, Sweep
from qdist.spins.solution import Solution
from qdist.spins.structure import cut_width, ground_spin
from qdist.spins.su2_dmrg import Su2Dmrg

_WARM_UP = Effort(states=16, cutoff=1e-6, residual=1e-2, low_lying=4)
_ROUGH = Effort(states=32, cutoff=1e-12, residual=1e-4, low_lying=12)
_ROUND_TRIPS = 5
_LABELLED_WEIGHT, _SAMPLED_WEIGHT = 1e-15, 1e-9
"""Discarded at each bond of the state that gives the labels, and of the one that shots are drawn from."""


def attempts(couplings: np.ndarray) -> Iterator[Solution]:
    """Ever harder solutions for a connected system."""
    spin = ground_spin(couplings)
    if spin is not None:
        yield from _attempts_at(couplings, spin)
        return
    # Frustration leaves the total spin open: go up from the lowest while that lowers the energy.
    best, spin = None, len(couplings) % 2
    while spin <= len(couplings):
        for solution in _attempts_at(couplings, spin):
            if not solution.failures() or (best and solution.energy > best.energy + 1e-3 * np.abs(couplings).max()):
                break
        if best and solution.energy > best.energy:
            break
        best, spin = solution, spin + 2
    assert best is not None
    # A frustrated level may hold several multiplets, and then another start ends in another one.
    mirrored = next(_attempts_at(couplings[::-1, ::-1], spin - 2)).paulis[::-1, ::-1]
    yield replace(
        best, checks=best.checks | {"difference between two starts": (np.abs(mirrored - best.paulis).max(), 1e-2)}
    )


def _attempts_at(couplings: np.ndarray, spin: int) -> Iterator[Solution]:
    sites, dmrg = len(couplings), Su2Dmrg(couplings, spin)
    dmrg.warm_up(_WARM_UP)
    dmrg.sweep(_ROUGH)
    dmrg.sweep(_ROUGH)
    # On a chain two distant singlets can polarise each other through a channel that starts at a weight of 1e-16.
    # A lattice has no such gaps to resolve, and far more multiplets at any weight.
    if cut_width(np.abs(couplings)) <= 1:
        efforts = [Effort(64 << n, 1e-17, 1e-8 / 10**n, 12 << n) for n in range(3)]
        settled, discarded = 1e-13, 1e-9
    else:
        efforts = [Effort(256 << n, 1e-11, 1e-5 / 10**n, 12) for n in range(3)]
        settled, discarded = 1e-7, 1e-6

    def limit(sweep: Sweep) -> float:
        """Truncation alone makes the two directions differ by about the discarded weight."""
        return settled + sweep.discarded_weight

    for effort in efforts:
        back, change = dmrg.settle(effort, _ROUND_TRIPS, limit, discarded)
        state = dmrg.mps().truncated(_LABELLED_WEIGHT)
        correlation = state.correlations()
        energy = 1.5 * (couplings * correlation).sum()
        # Σ_ij σ_i·σ_j = 4 S(S + 1), and in a singlet each row of C sums to zero by itself.
        sum_rule = abs(3 * correlation.sum() - spin * (spin + 2)) if spin else np.abs(correlation.sum(1)).max()
        checks = {
            "energy change a site in the last sweep": (change, limit(back)),
            "discarded weight": (back.discarded_weight, discarded),
            "energy of the state less the solver's": (abs(energy - back.energy) / (dmrg.unit * sites), 100 * discarded),
            "total-spin sum rule": (sum_rule, 1e-6),
        }
        yield Solution(state.truncated(_SAMPLED_WEIGHT).expand(), energy, isotropic_paulis(correlation), checks)
