"""Random Hamiltonians of the kinds that trap a solver, and exact answers found without the solvers' code."""

from fractions import Fraction
from functools import cache, reduce
from itertools import combinations

import numpy as np
from scipy import sparse

from qdist import QdistError
from qdist.schema.geometry import chain_edges
from qdist.schema.pauli import PauliSum
from qdist.spins.families import RydbergChain, X, Y, Z, exchange
from qdist.spins.ground_state import ground_state
from tests.systems import SIGMA, off_diagonal, pair_paulis


def ring(sites, step=1):
    return [(i, (i + step) % sites) for i in range(sites)]


def skips(sites, step):
    return [(i, i + step) for i in range(sites - step)]


def bonds(edges, weights, axis=Z):
    weights = np.broadcast_to(weights, len(edges))
    return [(weight, [(i, axis), (j, axis)]) for (i, j), weight in zip(edges, weights, strict=True)]


def fields(sites, weights, axis=Z):
    return [(weight, [(i, axis)]) for i, weight in enumerate(np.broadcast_to(weights, sites))]


def heisenberg(edges, couplings, anisotropy=1):
    return list(exchange(edges, np.broadcast_to(couplings, len(edges)), anisotropy))


def random_field_ising(local_fields):
    return bonds(chain_edges(len(local_fields)), -1) + fields(len(local_fields), local_fields)


def crossed_ladder(sites, rungs, legs, anisotropy=1):
    """Both spins of a rung are coupled to both of the next, so each rung's total spin is conserved."""
    between = [(i + a, i + 2 + b) for i in range(0, sites - 3, 2) for a in (0, 1) for b in (0, 1)]
    return heisenberg(chain_edges(sites)[::2], rungs, anisotropy) + heisenberg(between, legs, anisotropy)


def dimer_ring(sites):
    """Majumdar and Ghosh's."""
    return heisenberg(ring(sites), 1) + heisenberg(ring(sites, 2), 0.5)


def cluster(sites, weights):
    weights = np.broadcast_to(weights, sites - 2)
    return [(weight, [(i, Z), (i + 1, X), (i + 2, Z)]) for i, weight in enumerate(weights)]


def relettered(terms, sites, rng):
    """The same spectrum, with each site's X, Y and Z turned into one another."""
    shifts = rng.integers(3, size=sites).tolist()
    return [(weight, [(i, 1 + (axis + shifts[i]) % 3) for i, axis in string]) for weight, string in terms]


def random_strings(sites, rng):
    terms = []
    for first in rng.integers(sites - 2, size=rng.integers(sites, 2 * sites)).tolist():
        axes = [rng.integers(1, 4), *rng.integers(4, size=2)]
        terms.append((rng.choice([-1, -0.5, 0.5, 1]), [(first + n, int(axis)) for n, axis in enumerate(axes) if axis]))
    return terms


def random_graph(sites, rng):
    edges = [(i, j) for i, j in combinations(range(sites), 2) if j - i == 1 or (j - i < 4 and rng.random() < 0.4)]
    return heisenberg(edges, rng.normal(size=len(edges)))


def diamond_chain(sites, rng):
    tips = [(i, i + step) for i in range(0, sites, 3) for step in (-2, -1, 1, 2) if 0 <= i + step < sites]
    dimers = [(i, i + 1) for i in range(1, sites - 1, 3)]
    return heisenberg(tips, 1) + heisenberg(dimers, rng.uniform(0.5, 2.2))


def spin_glass(sites, rng):
    edges = chain_edges(sites) + tuple(skips(sites, 3))
    return bonds(edges, rng.choice([-1, 1], len(edges)))


KINDS = {
    "random-field Ising, with ties": lambda n, rng: random_field_ising(rng.uniform(-1, 1, n).round(1)),
    "random-field Ising, weak transverse field": lambda n, rng: (
        random_field_ising(rng.uniform(-1, 1, n)) + fields(n, rng.choice([1e-3, 0.05, 0.3]), X)
    ),
    "spin glass, in mixed letters": lambda n, rng: relettered(spin_glass(n, rng), n, rng),
    "spin glass, weak fields": lambda n, rng: (
        spin_glass(n, rng) + fields(n, rng.normal(0, 0.3, n)) + fields(n, rng.uniform(0.01, 0.3), X)
    ),
    "Ising, first-order transition": lambda n, rng: (
        random_field_ising(np.full(n, rng.normal(0, 0.01))) + fields(n, rng.uniform(0.1, 0.6), X)
    ),
    "Rydberg crystal": lambda n, rng: RydbergChain(sites=n).hamiltonian(rng.uniform([2, 1.2], [6, 3])).terms,
    "ferromagnetic XXZ": lambda n, rng: heisenberg(chain_edges(n), -1, rng.choice([0.9, 1, 1.05, 2])),
    "XXZ in a field": lambda n, rng: (
        heisenberg(chain_edges(n), rng.uniform(0.5, 1.5, n - 1), rng.uniform(-1.2, 2)) + fields(n, rng.uniform(0, 3))
    ),
    "XXZ ladder": lambda n, rng: crossed_ladder(n, 1, rng.uniform(-1.4, 1), rng.uniform(0.5, 1.5)),
    "cluster chain, with edge modes": lambda n, rng: (
        cluster(n, rng.choice([-1, 1], n - 2)) + fields(n, rng.choice([0, 0.3]), X)
    ),
    "Kitaev chain": lambda n, rng: (
        bonds(chain_edges(n)[::2], 1, X) + bonds(chain_edges(n)[1::2], rng.uniform(0.3, 2), Y)
    ),
    "sparse Pauli strings": random_strings,
    "Heisenberg, mixed-sign chain": lambda n, rng: heisenberg(chain_edges(n), rng.normal(size=n - 1)),
    "Heisenberg, mixed-sign graph": random_graph,
    "Heisenberg, J1-J2": lambda n, rng: (
        heisenberg(chain_edges(n), rng.choice([-1, 1])) + heisenberg(skips(n, 2), rng.choice([0.2, 0.3, 0.5, 0.8]))
    ),
    "Heisenberg, dimer ring": lambda n, rng: dimer_ring(n) + heisenberg([(0, 1)], rng.choice([0, -0.01, 0.01])),
    "Heisenberg, crossed ladder": lambda n, rng: crossed_ladder(n, 1, rng.choice([-1.25, 0.75]) + rng.normal(0, 0.1)),
    "Heisenberg, random rungs": lambda n, rng: crossed_ladder(n, rng.uniform(0.6, 2, n // 2), rng.choice([-1.2, 1])),
    "Heisenberg, diamond chain": diamond_chain,
}


def exact_answer(hamiltonian, sites):
    """The ground energy, and the two-site values of the even mixture over its level."""
    matrix = 0
    for weight, string in hamiltonian.terms:
        factors = [sparse.coo_array(SIGMA[dict(string).get(site, 0)]) for site in range(sites)]
        matrix = matrix + weight * reduce(lambda a, b: sparse.kron(a, b, "coo"), factors)
    matrix = matrix.toarray()
    energies, vectors = np.linalg.eigh(matrix if matrix.imag.any() else matrix.real)
    level = vectors[:, energies < energies[0] + 1e-10 * np.abs(hamiltonian.weights).max()]
    return energies[0], pair_paulis(level @ level.conj().T / level.shape[1])


def is_right(state, energy, paulis):
    return abs(state.energy - energy) < 1e-6 and np.abs(off_diagonal(state.pair_paulis() - paulis)).max() < 2e-3


def draw_hamiltonian(kind, sites, rng):
    return PauliSum.of(KINDS[kind](sites, rng))


def verdict(hamiltonian, sites, solver, energy, paulis):
    try:
        state = ground_state(hamiltonian, sites, solver)
    except QdistError:
        return "refused"
    return "right" if is_right(state, energy, paulis) else "wrong"


def verdicts(kind, seed, sizes=(7, 10)):
    """Of each solver that takes one random Hamiltonian of this kind, against dense diagonalisation."""
    rng = np.random.default_rng([seed, list(KINDS).index(kind)])
    sites = int(rng.integers(*sizes, endpoint=True))
    hamiltonian = draw_hamiltonian(kind, sites, rng)
    answer = exact_answer(hamiltonian, sites)
    solvers = ["auto", "dmrg", "su2"] if kind.startswith("Heisenberg") else ["auto", "dmrg"]
    return {solver: verdict(hamiltonian, sites, solver, *answer) for solver in solvers}


def ising_transfer_matrix(hundredths):
    """The ground energy and each ⟨Z⟩ of a random-field chain, counting configurations in integers so ties are exact."""

    def towards_the_end(local_fields):
        """For each site and spin: the lowest energy of the sites before it and their bond to it, and its count."""
        tables = [{1: (0, 1), -1: (0, 1)}]
        for field in local_fields[:-1]:
            table = {}
            for spin in (1, -1):
                options = [(energy + (field - 100 * spin) * s, ways) for s, (energy, ways) in tables[-1].items()]
                lowest = min(options)[0]
                table[spin] = lowest, sum(ways for energy, ways in options if energy == lowest)
            tables.append(table)
        return tables

    spins = []
    sides = zip(hundredths, towards_the_end(hundredths), towards_the_end(hundredths[::-1])[::-1], strict=True)
    for field, left, right in sides:
        energies = {s: left[s][0] + field * s + right[s][0] for s in (1, -1)}
        lowest = min(energies.values())
        ways = {s: left[s][1] * right[s][1] * (energies[s] == lowest) for s in (1, -1)}
        spins.append((ways[1] - ways[-1]) / (ways[1] + ways[-1]))
    return lowest / 100, np.array(spins)


def random_field_verdict(seed, solver):
    """On a chain of 18 to 40 sites, with fields of one, two or six decimals. The first two make ties."""
    rng = np.random.default_rng(seed)
    sites = int(rng.integers(18, 41))
    step = (Fraction(10), Fraction(1), Fraction(1), Fraction(1, 10_000))[seed % 4]
    hundredths = [step * round(value / step) for value in rng.uniform(-100, 100, sites)]
    energy, spins = ising_transfer_matrix(hundredths)
    try:
        state = ground_state(PauliSum.of(random_field_ising([float(h / 100) for h in hundredths])), sites, solver)
    except QdistError:
        return "refused"
    agrees = abs(state.energy - energy) < 1e-8 and np.abs(state.pair_paulis()[:, 0, 3, 0] - spins).max() < 1e-4
    return "right" if agrees else "wrong"


@cache
def spin_one_chain_energy(length):
    """Ferromagnetic rungs make a crossed ladder a spin-1 chain, which is not frustrated and has no trap."""
    return ground_state(PauliSum.of(crossed_ladder(2 * length, -1, 1)), 2 * length).energy + length if length else 0


def random_rung_verdict(seed):
    """On the energy of a crossed ladder near its first-order transition: spin-1 chains between singlet rungs."""
    rng = np.random.default_rng(seed)
    rungs = 1.33 + (0.2, 0.6)[seed % 2] * rng.uniform(-1, 1, rng.integers(12, 19))
    lowest = [0]  # of the first rungs, if the last of them is a singlet
    for end, singlet in enumerate([*rungs, 0]):
        options = (
            lowest[start] + rungs[start:end].sum() + spin_one_chain_energy(end - start) for start in range(end + 1)
        )
        lowest.append(min(options) - 3 * singlet)
    try:
        state = ground_state(PauliSum.of(crossed_ladder(2 * len(rungs), rungs, 1)), 2 * len(rungs))
    except QdistError:
        return "refused"
    return "right" if abs(state.energy - lowest[-1]) < 1e-4 else "wrong"
