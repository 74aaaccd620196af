"""Choosing a solver, and refusing any state that it cannot certify."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Literal

import numpy as np

from qdist.errors import QdistError
from qdist.schema.pauli import PauliString, PauliSum
from qdist.spins import plain_solver, su2_solver
from qdist.spins.exact import diagonalise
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

MAX_EXACT_SITES = 20
MAX_WIDTH = {"su2": 5, "dmrg": 4}
MAX_DMRG_SITES = 200
MAX_DMRG_TERMS = 5000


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
    """The certified ground state of `hamiltonian` on `sites` qubits.

    >>> round(ground_state(PauliSum.parse("X0 X1 + Y0 Y1 + Z0 Z1"), 2).energy, 9)
    -3.0
    """
    parts = []
    for order, terms, method in plan(hamiltonian, sites, solver):
        attempts = _attempts(terms, len(order), method)
        if solver == "auto" and method != "exact" and len(order) <= MAX_EXACT_SITES:
            attempts = chain(islice(attempts, 1), _attempts(terms, len(order), "exact"))
        for solution in attempts:
            if not solution.failures():
                break
        else:
            raise QdistError(
                f"the {method} solver could not certify the ground state ({'; '.join(solution.failures())}); "
                f"use fewer sites (up to {MAX_EXACT_SITES} are exact), or conditions with a larger gap."
            )
        parts.append((order, solution))
    constant = sum(weight for weight, string in hamiltonian.terms if not string)
    return GroundState(float(constant + sum(solution.energy for _, solution in parts)), parts)


def plan(hamiltonian: PauliSum, sites: int, solver: Solver = "auto") -> list[tuple[np.ndarray, PauliSum, Solver]]:
    """The independent parts of H, each with its terms and its method. A part too large is refused here, at once."""
    if not np.isfinite(hamiltonian.weights).all():
        raise QdistError("the Hamiltonian has a weight that is not finite; use smaller conditions.")
    strengths = interaction_strengths(hamiltonian, sites)
    parts = [(order, restrict(hamiltonian, order)) for order in independent_parts(strengths)]
    return [(order, terms, _method(terms, strengths[np.ix_(order, order)], solver)) for order, terms in parts]


def _method(terms: PauliSum, strengths: np.ndarray, solver: Solver) -> Solver:
    sites, couplings, width = len(strengths), heisenberg_couplings(terms, len(strengths)), cut_width(strengths)
    method = solver
    if sites <= 2:
        return "exact"
    if solver == "auto":
        if couplings is not None and sites > 10 and (ground_spin(couplings) is not None or sites > MAX_EXACT_SITES):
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


def _attempts(terms: PauliSum, sites: int, method: Solver) -> Iterator[Solution]:
    if method == "exact":
        yield diagonalise(terms, sites)
    elif method == "dmrg":
        yield from plain_solver.attempts(terms, sites)
    else:
        couplings = heisenberg_couplings(terms, sites)
        assert couplings is not None
        yield from su2_solver.attempts(couplings)
