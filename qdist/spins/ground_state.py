"""Choosing a solver, and refusing any state that fails its checks."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

import numpy as np

from qdist.errors import QdistError
from qdist.schema.pauli import PauliString, PauliSum
from qdist.spins import frustrated_solver, plain_solver, su2_solver
from qdist.spins.classical import is_classical, solve_classical
from qdist.spins.exact import diagonalise
from qdist.spins.pauli_symmetries import Pinned
from qdist.spins.solution import Solution
from qdist.spins.structure import (
    cut_width,
    ground_spin,
    heisenberg_couplings,
    independent_parts,
    interaction_strengths,
    restrict,
)

Solver = Literal["auto", "exact", "su2", "dmrg"]
Method = Literal["classical", "exact", "su2", "dmrg"]

MAX_EXACT_SITES = 20
MAX_WIDTH = {"su2": 5, "dmrg": 4}
MAX_DMRG_SITES = 200
MAX_DMRG_TERMS = 5000
_MAX_LISTED_BOND = 96
"""For a more entangled multiplet the plain DMRG would take many minutes to list its level, and then fail."""


@dataclass(frozen=True)
class GroundState:
    """The even mixture over the lowest level of H: the limit of its thermal state at zero temperature."""

    energy: float
    parts: list[tuple[np.ndarray, Solution]]
    """The sites of each independent part, in the order of its matrix product state, and its solution."""

    def expectation(self, string: PauliString) -> float:
        axes, value = dict(string), 1.0
        for sites, solution in self.parts:
            value *= solution.state.expectation(tuple((n, axes[site]) for n, site in enumerate(sites) if site in axes))
        return value

    def pair_paulis(self) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4). For i = j only the entries with an identity are filled."""
        singles = np.empty((sum(len(sites) for sites, _ in self.parts), 4))
        for sites, solution in self.parts:
            singles[sites] = solution.paulis[:, 0, :, 0]
        paulis = np.einsum("ia,jb->ijab", singles, singles)
        for sites, solution in self.parts:
            paulis[np.ix_(sites, sites)] = solution.paulis
        return paulis


def ground_state(hamiltonian: PauliSum, sites: int, solver: Solver = "auto") -> GroundState:
    """The ground state of `hamiltonian` on `sites` qubits.

    >>> round(ground_state(PauliSum.parse("X0 X1 + Y0 Y1 + Z0 Z1"), 2).energy, 9)
    -3.0
    """
    parts = []
    for order, terms, method in plan(hamiltonian, sites, solver):
        solution = _solve(terms, len(order), method, may_switch=solver == "auto")
        if solution.failures():
            raise QdistError(
                f"the {method} solver could not establish the ground state ({'; '.join(solution.failures())}); "
                f"use solver=auto with up to {MAX_EXACT_SITES} sites, or add a term that widens the gap."
            )
        parts.append((order, solution))
    constant = sum(weight for weight, string in hamiltonian.terms if not string)
    return GroundState(float(constant + sum(solution.energy for _, solution in parts)), parts)


def plan(hamiltonian: PauliSum, sites: int, solver: Solver = "auto") -> list[tuple[np.ndarray, PauliSum, Method]]:
    """The independent parts of H, each with its terms and its method. A part too large is refused here, at once."""
    if not np.isfinite(hamiltonian.weights).all():
        raise QdistError("the Hamiltonian has a weight that is not finite; use smaller conditions.")
    strengths = interaction_strengths(hamiltonian, sites)
    parts = [(order, restrict(hamiltonian, order)) for order in independent_parts(strengths)]
    return [(order, terms, _method(terms, strengths[np.ix_(order, order)], solver)) for order, terms in parts]


def _method(terms: PauliSum, strengths: np.ndarray, solver: Solver) -> Method:
    sites, couplings, width = len(strengths), heisenberg_couplings(terms, len(strengths)), cut_width(strengths)
    if sites <= 2:
        return "exact"
    if solver != "auto":
        method = solver
    elif is_classical(terms, sites):
        return "classical"
    elif couplings is not None and sites > 10 and (ground_spin(couplings) is not None or sites > MAX_EXACT_SITES):
        method = "su2"
    else:
        method = "exact" if sites <= (16 if width == 1 else MAX_EXACT_SITES) else "dmrg"
    if method == "exact":
        if sites > MAX_EXACT_SITES:
            raise QdistError(f"solver=exact takes up to {MAX_EXACT_SITES} sites, not {sites}; use solver=auto.")
    elif method == "su2" and couplings is None:
        raise QdistError("solver=su2 needs XX + YY + ZZ couplings and no other terms; use solver=auto.")
    elif width > MAX_WIDTH[method] and sites > MAX_EXACT_SITES:
        raise QdistError(
            f"this system is {width} couplings wide, past the {method} solver's limit of {MAX_WIDTH[method]}; "
            f"use a narrower one, or at most {MAX_EXACT_SITES} sites."
        )
    elif method == "dmrg" and (sites > MAX_DMRG_SITES or len(terms.terms) > MAX_DMRG_TERMS):
        raise QdistError(
            f"without SU(2) symmetry the limits are {MAX_DMRG_SITES} sites and {MAX_DMRG_TERMS:,} terms, and this "
            f"system has {sites} and {len(terms.terms):,}; use fewer sites."
        )
    return method


def _solve(terms: PauliSum, sites: int, method: Method, may_switch: bool) -> Solution:
    """The first solution that passes its checks, or else the last that was tried."""
    attempts = _attempts(terms, sites, method)
    if may_switch and method in MAX_WIDTH and sites <= MAX_EXACT_SITES:
        attempts = chain(islice(attempts, 1), _attempts(terms, sites, "exact"))
    for solution in attempts:
        if not solution.failures():
            return solution
    if may_switch and method == "su2" and frustrated_solver.is_tied(solution):
        return _whole_level(terms, sites, solution)
    return solution


def _whole_level(terms: PauliSum, sites: int, multiplet: Solution) -> Solution:
    """The mixture over a level of several multiplets, if the plain DMRG can list its states; else the `multiplet`."""
    members, *bonds = map(len, multiplet.state.tensors)
    if 2 * members > plain_solver.MAX_DEGENERACY or max(bonds) > _MAX_LISTED_BOND:
        return multiplet
    if sites > MAX_DMRG_SITES or cut_width(interaction_strengths(terms, sites)) > MAX_WIDTH["dmrg"]:
        return multiplet
    ceiling = multiplet.energy + 1e-6 * np.abs(terms.weights).max()
    for mixture in _attempts(terms, sites, "dmrg"):
        # Unless it too has found more than that one multiplet, the two solvers disagree.
        is_larger = len(mixture.state.tensors[0]) > members
        if not mixture.failures() and mixture.energy < ceiling and is_larger:
            return mixture
    return multiplet


def _attempts(terms: PauliSum, sites: int, method: Method) -> Iterator[Solution]:
    if method == "classical":
        yield solve_classical(terms, sites)
    elif method == "su2":
        couplings = heisenberg_couplings(terms, sites)
        assert couplings is not None
        spin = ground_spin(couplings)
        yield from frustrated_solver.attempts(couplings) if spin is None else su2_solver.attempts(couplings, spin)
    else:
        pinned = Pinned.of(terms, sites)
        if method == "exact":
            yield pinned.released(diagonalise(pinned.hamiltonian, sites))
        else:
            yield from map(pinned.released, plain_solver.attempts(pinned.hamiltonian, sites))
