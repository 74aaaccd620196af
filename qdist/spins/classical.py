"""Hamiltonians with one Pauli letter on each site. They are diagonal, and a transfer matrix solves them exactly.

At zero temperature the transfer matrix is dynamic programming (Viterbi 1967): what lies past a cut depends only on the
spins before it that some term joins to it, the cut's open sites.
"""

import numpy as np

from qdist.errors import QdistError
from qdist.mps.state import Mps
from qdist.schema.pauli import PauliSum
from qdist.spins.solution import DEGENERATE, Solution

_MAX_TABLE_ENTRIES = 1 << 24
_MAX_BOND = 256
_EIGENSTATES = {
    1: np.array([[1, 1], [1, -1]]) / np.sqrt(2),
    2: np.array([[1, 1], [1j, -1j]]) / np.sqrt(2),
    3: np.eye(2),
}
"""The columns are each Pauli matrix's eigenvectors, for +1 and −1."""


def is_classical(hamiltonian: PauliSum, sites: int) -> bool:
    """Whether H is diagonal in a product basis, and narrow enough to tabulate."""
    letters = {factor for _, string in hamiltonian.terms for factor in string}
    if len(letters) != sites:
        return False
    return sum(2 << len(cut) for cut in _open_sites(hamiltonian, sites)) <= _MAX_TABLE_ENTRIES


def solve_classical(hamiltonian: PauliSum, sites: int) -> Solution:
    """The even mixture over all lowest configurations. A site's leg holds its spin and a copy to trace out."""
    energy, moves = _lowest_moves(hamiltonian, sites)
    axes = dict(factor for _, string in hamiltonian.terms for factor in string)
    tensors = []
    for site, successors in enumerate(_merged(_reachable(moves))):
        if len(successors) > _MAX_BOND:
            raise QdistError("the ground level holds too many unlike configurations; add a term that splits it.")
        allowed = successors[:, :, None] == np.arange(successors.max() + 1)
        tensors.append(np.einsum("qs,lsr->lqsr", _EIGENSTATES[axes[site]], allowed).reshape(len(allowed), 4, -1))
    state = Mps.canonical(tensors)
    return Solution(state, energy, state.pair_paulis(), {})


def _open_sites(hamiltonian: PauliSum, sites: int) -> list[list[int]]:
    """For the cut before each site, and for the one after the last."""
    reach = np.arange(sites)
    for _, string in hamiltonian.terms:
        for site, _ in string:
            reach[site] = max(reach[site], string[-1][0])
    return [np.flatnonzero(reach[:cut] >= cut).tolist() for cut in range(sites + 1)]


def _lowest_moves(hamiltonian: PauliSum, sites: int) -> tuple[float, list[np.ndarray]]:
    """The ground energy, and a table for each site (configurations of the open sites before it, its own spin).

    An entry is the configuration of the next cut, or −1 where the other spin leads to a lower energy.
    """
    cuts, tie = _open_sites(hamiltonian, sites), DEGENERATE * np.abs(hamiltonian.weights).max()
    ending: list[list[tuple[float, list[int]]]] = [[] for _ in range(sites)]
    for weight, string in hamiltonian.terms:
        ending[string[-1][0]].append((weight, [site for site, _ in string]))
    moves, lowest_beyond = [], np.zeros(1)
    for site in reversed(range(sites)):
        bit = {own: place for place, own in enumerate([site, *cuts[site]])}
        configurations = np.arange(1 << len(bit), dtype=np.int32)
        successors = np.zeros_like(configurations)
        for place, own in enumerate(cuts[site + 1]):
            successors |= (configurations >> bit[own] & 1) << place
        energies = lowest_beyond[successors]
        for weight, touched in ending[site]:
            odd = np.bitwise_count(configurations & sum(1 << bit[own] for own in touched)) & 1
            energies += np.where(odd, -weight, weight)
        lowest_beyond = energies.reshape(-1, 2).min(1)
        is_lowest = energies.reshape(-1, 2) <= lowest_beyond[:, None] + tie
        moves.append(np.where(is_lowest, successors.reshape(-1, 2), -1))
    return float(lowest_beyond[0]), moves[::-1]


def _reachable(moves: list[np.ndarray]) -> list[np.ndarray]:
    """The same tables for only the configurations that a ground state passes through, numbered anew."""
    tables, reached = [], np.zeros(1, int)
    for table in moves:
        successors = table[reached]
        reached = np.unique(successors[successors >= 0])
        tables.append(np.where(successors >= 0, np.searchsorted(reached, successors), -1))
    return tables


def _merged(moves: list[np.ndarray]) -> list[np.ndarray]:
    """The same tables with one row for all the configurations that continue alike."""
    tables, row_of = [], np.zeros(1, int)
    for table in moves[::-1]:
        rows, row_of = np.unique(np.where(table >= 0, row_of[table], -1), axis=0, return_inverse=True)
        tables.append(rows)
    return tables[::-1]
