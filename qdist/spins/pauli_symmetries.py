"""The Pauli strings that commute with every term of H: spin flips, edge modes and gauge symmetries.

A string is a vector over GF(2), kept as an integer with two bits a site. With X, Y, Z = 1, 2, 3 the product of two
strings is their exclusive or (Gottesman 1997).
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from qdist.mps.combining import mixed_with_image
from qdist.schema.pauli import PauliString, PauliSum
from qdist.spins.solution import Solution


def pauli_symmetries(hamiltonian: PauliSum, sites: int) -> list[PauliString]:
    """Generators of that group, each as short as it can be, the shortest first."""
    # The bits of a syndrome are the terms that a string anticommutes with.
    syndromes = _syndromes([string for _, string in hamiltonian.terms], sites)
    pivots: dict[int, tuple[int, int]] = {}
    generators = []
    for site in range(sites):
        for axis in (1, 2):
            syndrome, vector = syndromes[site][axis], axis << 2 * site
            while syndrome.bit_length() in pivots:
                other_syndrome, other_vector = pivots[syndrome.bit_length()]
                syndrome, vector = syndrome ^ other_syndrome, vector ^ other_vector
            if syndrome:
                pivots[syndrome.bit_length()] = syndrome, vector
            else:
                generators.append(vector)
    strings = [_string(vector, sites) for vector in _with_distinct_starts(generators)]
    return sorted(strings, key=_length)


@dataclass(frozen=True)
class Pinned:
    """H with terms that split the degeneracy which its local symmetries cause.

    Two symmetries that anticommute double every level. A term that pins one keeps half of the ground level, and the
    other gives the rest back. So a level of any size that is due to them needs only one state to be found.
    """

    hamiltonian: PauliSum
    reversing: list[PauliString]
    """For each pin, a symmetry of H and the pins before it that anticommutes with it."""

    @classmethod
    def of(cls, hamiltonian: PauliSum, sites: int) -> "Pinned":
        reversing: list[PauliString] = []
        while True:
            symmetries = pauli_symmetries(hamiltonian, sites)
            pairs = ((a, b) for a in symmetries for b in symmetries if _length(a) < sites and _anticommute(a, b))
            pair = next(pairs, None)
            if pair is None:
                return cls(hamiltonian, reversing)
            hamiltonian = PauliSum((*hamiltonian.terms, (-np.abs(hamiltonian.weights).max(), pair[0])))
            reversing.append(pair[1])

    def released(self, solution: Solution) -> Solution:
        """The solution of H, from that with the pins."""
        if not self.reversing:
            return solution
        state = solution.state
        for string in self.reversing[::-1]:
            state = mixed_with_image(state, string)
        energy = solution.energy + len(self.reversing) * np.abs(self.hamiltonian.weights).max()
        paulis = solution.paulis * invariant_pairs(self.reversing, state.sites)
        return replace(solution, state=state, energy=energy, paulis=paulis)


def invariant_pairs(symmetries: list[PauliString], sites: int) -> np.ndarray:
    """Which σ_a^i σ_b^j commute with every symmetry (L, L, 4, 4). The rest are 0 in the mixture over a level."""
    syndromes = np.array(_syndromes(symmetries, sites), object)
    kinds = np.unique(syndromes.ravel(), return_inverse=True)[1].reshape(sites, 4)
    return kinds[:, None, :, None] == kinds[None, :, None, :]


def _syndromes(strings: list[PauliString], sites: int) -> list[list[int]]:
    """For each site and Pauli matrix, one bit for each of the strings that it anticommutes with."""
    syndromes = [[0] * 4 for _ in range(sites)]
    for number, string in enumerate(strings):
        for site, axis in string:
            for other in {1, 2, 3} - {axis}:
                syndromes[site][other] |= 1 << number
    return syndromes


def _with_distinct_starts(vectors: Iterable[int]) -> list[int]:
    """Given in the order of their distinct last bits, they then have the least spans that generators can have."""
    starting_at: dict[int, int] = {}
    for vector in vectors:
        while (lowest_bit := vector & -vector) in starting_at:
            vector ^= starting_at[lowest_bit]
        starting_at[lowest_bit] = vector
    return list(starting_at.values())


def _string(vector: int, sites: int) -> PauliString:
    axes = (vector >> 2 * site & 3 for site in range(sites))
    return tuple((site, axis) for site, axis in enumerate(axes) if axis)


def _length(string: PauliString) -> int:
    return string[-1][0] - string[0][0] + 1


def _anticommute(first: PauliString, second: PauliString) -> bool:
    axes = dict(first)
    return sum(axes.get(site, axis) != axis for site, axis in second) % 2 == 1
