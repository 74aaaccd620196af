"""Dense linear algebra on a few qubits: the independent reference that the tests share."""

from functools import reduce

import numpy as np
from scipy import stats

from qdist.schema.geometry import Geometry, chain_edges
from qdist.schema.povm import make_povm
from qdist.schema.space import RecordSpace

SIGMA = [np.eye(2), np.array([[0, 1], [1, 0]]), np.array([[0, -1j], [1j, 0]]), np.diag([1, -1])]
PAULI6 = np.array([(SIGMA[0] + sign * SIGMA[axis]) / 6 for axis in (1, 2, 3) for sign in (1, -1)])


def operator(factors, sites):
    axes = dict(factors)
    return reduce(np.kron, [SIGMA[axes.get(site, 0)] for site in range(sites)])


def dense(pauli_sum, sites):
    return sum(weight * operator(string, sites) for weight, string in pauli_sum.terms)


def ground_mixture(hamiltonian):
    energies, vectors = np.linalg.eigh(hamiltonian)
    level = vectors[:, energies < energies[0] + 1e-9]
    return energies[0], level @ level.conj().T / level.shape[1]


def random_vector(sites, seed):
    """Complex amplitudes and no symmetry, so that a reversed order or a flipped Y shows."""
    rng = np.random.default_rng(seed)
    vector = rng.normal(size=2**sites) + 1j * rng.normal(size=2**sites)
    return vector / np.linalg.norm(vector)


def projector(vector):
    return np.outer(vector, vector.conj())


def reduced(density, kept):
    sites = int(np.log2(len(density)))
    bras = [sites + site if site in kept else site for site in range(sites)]
    tensor = np.einsum(density.reshape([2] * 2 * sites), [*range(sites), *bras], [*kept, *(sites + s for s in kept)])
    return tensor.reshape(2 ** len(kept), -1)


def pair_paulis(density):
    sites = int(np.log2(len(density)))
    products = np.array([[np.kron(a, b) for b in SIGMA] for a in SIGMA])
    values = np.zeros((sites, sites, 4, 4))
    for i, j in zip(*np.nonzero(1 - np.eye(sites)), strict=True):
        values[i, j] = np.einsum("abst,ts->ab", products, reduced(density, [int(i), int(j)])).real
    return values


def off_diagonal(values):
    return values[~np.eye(len(values), dtype=bool)]


def outcome_probabilities(density, effects):
    """(K, …, K) by Born's rule; `effects` is (K, d, d), or (L, K, d, d)."""
    dimension = effects.shape[-1]
    sites = round(np.log(len(density)) / np.log(dimension))
    effects = np.broadcast_to(effects, (sites, *effects.shape[-3:]))
    operands = [density.reshape([dimension] * 2 * sites), list(range(2 * sites))]
    for site in range(sites):
        operands += [effects[site], [2 * sites + site, sites + site, site]]
    return np.einsum(*operands, list(range(2 * sites, 3 * sites)), optimize=True).real.clip(0)


def draw(probabilities, shots, rng):
    cells = rng.choice(probabilities.size, shots, p=probabilities.ravel() / probabilities.sum())
    return np.stack(np.unravel_index(cells, probabilities.shape), -1).astype(np.uint8)


def chi_square_p(records, probabilities):
    """Rare outcomes are pooled, and an impossible one fails at once."""
    counts = np.bincount(np.ravel_multi_index(tuple(records.T), probabilities.shape), minlength=probabilities.size)
    expected = probabilities.ravel().astype(float) / probabilities.sum(dtype=float) * len(records)
    if counts[expected < 1e-9].any():
        return 0.0
    common = expected >= 5
    observed, expected = (
        np.append(counts[common], counts[~common].sum()),
        np.append(expected[common], expected[~common].sum()),
    )
    return stats.chisquare(observed[expected > 1e-6], expected[expected > 1e-6]).pvalue


def chain_space(sites, povm="pauli6", conditions=(), symmetries=()):
    geometry = Geometry(sites=sites, edges=chain_edges(sites), conditions=conditions)
    return RecordSpace(vocabulary=make_povm(povm, sites), geometry=geometry, symmetries=symmetries)
