"""States as dense vectors, and their shots, with nothing of qdist's."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import reduce
from itertools import combinations

import numpy as np
from scipy import sparse

SIGMA = np.array([np.eye(2), [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])
BRAS = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], [[2**0.5, 0], [0, 2**0.5]]]) / 2**0.5


@dataclass(frozen=True)
class Case:
    state: Callable[[np.ndarray], np.ndarray]
    """From a row of conditions, vectors (r, 2^L) whose projectors add up to the state."""
    shots: int
    measured: np.ndarray = field(default_factory=lambda: np.zeros((1, 0)))
    """(N, p)"""
    unseen: np.ndarray | None = None
    names: tuple[str, ...] = ()
    kept: float = 1
    """Of each Bloch vector."""
    settings: dict = field(default_factory=dict)
    """Of the import."""
    jobs: int = 1
    drift: float = 0
    """The standard deviation of each job's offset in the first condition."""

    @property
    def asked(self):
        """A few of the measured conditions, and then the others."""
        if self.unseen is None:
            return self.measured
        return np.concatenate([self.measured[1 :: max(2, len(self.measured) // 4)], self.unseen])

    def records(self, rng):
        """For each state and job, its shots."""
        offsets = self.drift * rng.normal(size=(len(self.measured), self.jobs, 1))
        return [
            [measure(self.state(row + offset), self.shots // self.jobs, self.kept, rng) for offset in own]
            for row, own in zip(self.measured, offsets, strict=True)
        ]

    def paulis(self, row):
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4) for i < j, averaged over any drift."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(9 if self.drift else 1)
        states = [
            self.state(row + self.drift * node) * weight**0.5 for node, weight in zip(nodes, weights, strict=True)
        ]
        damping = np.array([1, *[self.kept] * 3])
        return pair_paulis(np.concatenate(states) / weights.sum() ** 0.5) * np.outer(damping, damping)


def measure(vectors, shots, kept, rng):
    """Random Pauli shots (M, L), a qubit at a time."""
    sites, weights = int(np.log2(vectors.shape[1])), np.square(np.abs(vectors)).sum(1)
    records = np.empty((shots, sites), np.uint8)
    for part in np.array_split(records, 1 + shots * vectors.shape[1] // 2**22):
        rest, rows = vectors[rng.choice(len(vectors), len(part), p=weights / weights.sum())], np.arange(len(part))
        for site in range(sites):
            bases = rng.integers(3, size=len(part))
            turned = BRAS[bases] @ rest.reshape(len(part), 2, -1)
            chances = np.square(np.abs(turned)).sum(2)
            bits = (rng.random(len(part)) * chances.sum(1) > chances[:, 0]).astype(int)
            rest, part[:, site] = turned[rows, bits], 2 * bases + (bits ^ (rng.random(len(part)) > (1 + kept) / 2))
    return records


def pair_paulis(vectors):
    sites = int(np.log2(vectors.shape[1]))
    paulis, tensor = np.zeros((sites, sites, 4, 4)), vectors.reshape(-1, *[2] * sites)
    for i, j in combinations(range(sites), 2):
        kets = np.moveaxis(tensor, (1 + i, 1 + j), (0, 1)).reshape(4, -1)
        paulis[i, j] = np.einsum("ats,bvu,sutv->ab", SIGMA, SIGMA, (kets @ kets.conj().T).reshape([2] * 4)).real
    return paulis


def string(sites, letters, *places):
    axes = dict(zip(places, map("IXYZ".index, letters), strict=True))
    return reduce(sparse.kron, [sparse.csr_array(SIGMA[axes.get(site, 0)]) for site in range(sites)]).tocsr()


def summed(sites, letters, places):
    return sum(string(sites, letters, *np.atleast_1d(place)) for place in places)


def exchange(sites, i, j):
    return sum(string(sites, 2 * letter, i, j) for letter in "XYZ")


def chain(sites):
    return [(i, i + 1) for i in range(sites - 1)]


def ground(hamiltonian):
    """The even mixture over the lowest level."""
    energies, vectors = np.linalg.eigh(hamiltonian.toarray().real)
    level = vectors[:, energies < energies[0] + 1e-9].T
    return level / len(level) ** 0.5


def evolution(hamiltonian, start):
    energies, vectors = np.linalg.eigh(hamiltonian.toarray())
    return lambda row: (vectors @ (np.exp(-1j * energies * row[0]) * (vectors.conj().T @ start)))[None]


def product(*kets):
    return reduce(np.kron, [np.asarray(ket, complex) for ket in kets])


def turned(angle):
    return [np.cos(angle / 2), np.sin(angle / 2)]


def sweep(rng, low, high, count, unseen=16):
    """Evenly spaced conditions, and others at random between them."""
    return {"measured": np.linspace(low, high, count)[:, None], "unseen": rng.uniform(low, high, (unseen, 1))}


def graph_state(sites, edges):
    bits = np.arange(2**sites)[:, None] >> np.arange(sites)[::-1] & 1
    return ((-1.0) ** sum(bits[:, i] * bits[:, j] for i, j in edges) / 2 ** (sites / 2))[None]


def couplings(rng, sites, edges, states, low=0.0):
    """Of random Heisenberg models."""
    terms = [exchange(sites, *edge) for edge in edges]
    return {
        "state": lambda row: ground(sum(value * term for value, term in zip(row, terms, strict=True))),
        "measured": rng.uniform(low, 2, (states, len(edges))),
        "names": tuple(f"J_{i}_{j}" for i, j in edges),
    }


HEISENBERG = {"symmetries": "su2,time-reversal,scale,relabelling,noiseless"}
SQUARE = {"geometry": "3x3"}
SQUARE_EDGES = [(i, j) for i, j in combinations(range(9), 2) if j - i == 3 or (j - i == 1 and j % 3)]
