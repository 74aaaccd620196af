"""A machine that turns each qubit of a dense state by any unitary, and reads it: the reference for local bases."""

import numpy as np
from scipy.stats import unitary_group

from qdist.formats.base import Hints
from qdist.formats.randommeas import from_settings
from tests.systems import SIGMA, random_vector

INTO_Z = np.array([np.linalg.eigh(-pauli)[1].conj().T for pauli in SIGMA[1:]])
"""The unitaries that measure X, Y and Z."""


def haar(settings, sites, rng):
    return unitary_group.rvs(2, settings * sites, random_state=rng).reshape(settings, sites, 2, 2)


def chances(vectors, unitaries, flips=(0, 0)):
    """(S, 2^L), for the state whose `vectors` (r, 2^L) add up to it. `flips` are those of a 0, and of a 1."""
    settings, sites = unitaries.shape[:2]
    turned = np.broadcast_to(vectors, (settings, *vectors.shape))
    for site in range(sites):
        turned = unitaries[:, site, None] @ turned.reshape(settings, -1, 2, 2 ** (sites - 1 - site))
    found = np.square(np.abs(turned)).reshape(settings, len(vectors), -1).sum(1)
    response = np.array([[1 - flips[0], flips[1]], [flips[0], 1 - flips[1]]])
    for site in range(sites * any(flips)):
        found = response @ found.reshape(settings, -1, 2, 2 ** (sites - 1 - site))
    return found.reshape(settings, -1)


def bits_of(vectors, unitaries, shots, rng, flips=(0, 0)):
    """(S, shots, L), with 0 for a unitary's first row."""
    parts = np.array_split(unitaries, 1 + len(unitaries) * vectors.size // 2**18)
    cumulative = (row for part in parts for row in chances(vectors, part, flips).cumsum(1))
    outcomes = np.array([row.searchsorted(rng.random(shots) * row[-1]) for row in cumulative])
    return outcomes[..., None] >> np.arange(unitaries.shape[1])[::-1] & 1


def randommeas(vectors, unitaries, shots, rng, flips=(0, 0)):
    """The arrays of such a file."""
    return {
        "measurement_settings": unitaries,
        "measurement_results": 1 - bits_of(vectors, unitaries, shots, rng, flips),
    }


def tokens(*arguments):
    return from_settings(randommeas(*arguments), Hints(), "").records[0][:]


def pauli_tokens(vectors, bases, shots, rng, flips=(0, 0)):
    """So many shots in each of these settings (S, L)."""
    bits = bits_of(vectors, INTO_Z[bases], shots, rng, flips)
    return (2 * bases[:, None] + bits).reshape(-1, bases.shape[1]).astype(np.uint8)


def dephased_ghz(sites, coherence, phase=0):
    vectors = np.zeros((2, 2**sites), complex)
    vectors[:, 0], vectors[:, -1] = 1, [np.exp(1j * phase), -np.exp(1j * phase)]
    return vectors * np.sqrt([[1 + coherence], [1 - coherence]]) / 2


def random_mixture(sites, seed, weights=(0.7, 0.3)):
    return np.array([weight**0.5 * random_vector(sites, seed + n) for n, weight in enumerate(weights)])


def purity(vectors, part):
    sites = int(np.log2(vectors.shape[1]))
    kets = np.moveaxis(vectors.reshape(-1, *[2] * sites), [1 + site for site in part], range(len(part)))
    kets = kets.reshape(2 ** len(part), -1)
    return np.linalg.norm(kets @ kets.conj().T if len(kets) < kets.shape[1] else kets.conj().T @ kets) ** 2


def fidelity(vectors, target):
    return np.square(np.abs(vectors @ target.conj())).sum()
