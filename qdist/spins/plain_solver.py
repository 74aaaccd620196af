"""The ground level by the plain DMRG, and the checks that it must pass.

One run gives one state of a level. The others are its images under H's symmetries, and what further runs find when
the states so far are penalised (Stoudenmire and White 2012).
"""

from collections.abc import Iterator

import numpy as np

from qdist.mps.state import Mps
from qdist.schema.pauli import PauliSum
from qdist.spins.dmrg import Effort
from qdist.spins.pauli_symmetries import invariant_pairs, pauli_symmetries
from qdist.spins.plain_dmrg import PlainDmrg
from qdist.spins.plain_search import CLOSE, SETTLED, Precision, Search
from qdist.spins.solution import AGREED, DEGENERATE, Solution
from qdist.spins.structure import is_xxz_antiferromagnet
from qdist.spins.subspace import Subspace

MAX_DEGENERACY = 16
_SMALL_GAP = 1e-5
"""A step's residual r leaves an error of r² / gap in the energy, and the gap is not known."""
_COUNT = "states at or near the lowest energy"


def attempts(hamiltonian: PauliSum, sites: int) -> Iterator[Solution]:
    """Ever harder solutions."""
    solver = _LevelSolver(hamiltonian, sites)
    for n in range(3):
        fine = Precision(Effort(64 << n, 1e-12 / 300**n, 1e-6 / 100**n, 4 << 2 * n), SETTLED * 0.1 ** (1 + 2 * n))
        # Most runs are only rivals or witnesses, and need less precision.
        coarse = Precision(Effort(48 << n, 1e-10 / 3000**n, 1e-5 / 300**n, 4 << 2 * n), SETTLED * 0.003**n)
        best, witness = solver.search.compete(coarse)
        found, runs = solver.lowest_states(best, coarse, fine)
        solution = solver.checked(found, runs, witness.mps(), fine.effort.residual)
        yield solution
        if solution.checks[_COUNT][0] > MAX_DEGENERACY:
            return


class _LevelSolver:
    """Energies are in units of H's largest weight."""

    def __init__(self, hamiltonian: PauliSum, sites: int) -> None:
        self.sites, self.unit = sites, np.abs(hamiltonian.weights).max()
        self.search = Search(PauliSum.of((weight / self.unit, string) for weight, string in hamiltonian.terms), sites)
        self.symmetries = pauli_symmetries(hamiltonian, sites)
        self.invariant = invariant_pairs(self.symmetries, sites)
        self.may_have_partners = not is_xxz_antiferromagnet(hamiltonian, sites)

    def lowest_states(self, best: PlainDmrg, coarse: Precision, fine: Precision) -> tuple[Subspace, list[PlainDmrg]]:
        """All that lie close to the lowest, and the runs that gave them."""
        mpo, close = self.search.mpo, self.search.close
        fine.settle(best)
        found, runs = self.with_images(Subspace.spanned_by(best.mps(), mpo)), [best]
        while self.may_have_partners and max(len(found), len(runs)) <= MAX_DEGENERACY:
            if runs[-1].last.discarded_weight > SETTLED:  # this attempt has failed already
                break
            partner, lowest = self.search.start(found.states), found.energies[0]
            coarse.settle(partner, lowest + close)
            if partner.energy() < lowest + close + 100 * self.sites * partner.last.discarded_weight:
                fine.settle(partner, lowest + close)
            if partner.energy() > lowest + close:
                break
            found = self.with_images(found.extended(partner.mps(), mpo))
            if partner.energy() < lowest - close:  # all runs before it were trapped
                partner.retune(mpo)
                self.search.runs, runs = [partner], []
            runs.append(partner)
        return found, runs

    def with_images(self, found: Subspace) -> Subspace:
        """Sweeps are free to break a symmetry."""
        found = found.lowest(self.search.close)
        for symmetry in self.symmetries:
            if len(found) <= MAX_DEGENERACY:
                found = found.with_image(symmetry, self.search.mpo).lowest(self.search.close)
        return found

    def checked(self, found: Subspace, runs: list[PlainDmrg], witness: Mps, residual: float) -> Solution:
        level = found.lowest(DEGENERATE)
        energy, paulis = level.energies[0], self.labels(level.states)
        # A gap below the error of the energies may or may not be one, so it must not matter to the labels.
        error = 10 * max(run.error() for run in runs) + residual**2 / _SMALL_GAP
        unresolved = found.lowest(DEGENERATE + error)
        if_degenerate = paulis if len(unresolved) == len(level) else self.labels(unresolved.states)
        like_witness = paulis if len(found) == 1 else self.labels(found.nearest(witness))
        checks = {
            "energy change in the last sweep": (max(run.change for run in runs), SETTLED),
            "discarded weight": (max(run.last.discarded_weight for run in runs), SETTLED),
            "energy of the state less the solver's": (abs(energy - runs[0].energy()) / self.sites, 2 * CLOSE),
            "difference between two starts": (np.abs(self.labels(witness) - like_witness).max(), AGREED),
            "difference made by a gap too small to resolve": (np.abs(if_degenerate - paulis).max(), AGREED),
            _COUNT: (max(len(found), len(runs)), MAX_DEGENERACY),
        }
        return Solution(level.states, energy * self.unit, paulis, checks)

    def labels(self, state: Mps) -> np.ndarray:
        return state.pair_paulis() * self.invariant
