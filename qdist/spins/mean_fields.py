"""The fields that a block would feel from the rest of the system, were that in one of a few product states.

A block that keeps its lowest state in each such field holds what a transfer matrix does: the best state for every
boundary condition. A DMRG step can then turn over a whole domain, which no local update would.
"""

from collections import defaultdict
from itertools import product

import numpy as np

from qdist.schema.pauli import PAULI, PauliString, PauliSum

_PERIODS = (4, 2, 2)
"""Along a site's strongest axis, any four sites in a row take all signs. Along the other two, any two do."""
_ALIKE = 0.02
"""Fields that differ by less than this share of the largest count as one."""


def product_states(hamiltonian: PauliSum, sites: int) -> np.ndarray:
    """One-site density matrices (states, L, 2, 2), polarised along the axes through which each site is coupled."""
    strengths, axes = np.linalg.eigh(_coupling_tensors(hamiltonian, sites))
    directions = []
    for rank, period in enumerate(_PERIODS, 1):
        if (strengths[:, -rank] > _ALIKE * strengths[:, -1]).any():
            directions += [
                np.resize(signs, sites)[:, None] * axes[:, :, -rank] for signs in product((1, -1), repeat=period)
            ]
    return (PAULI[0] + np.tensordot(directions, PAULI[1:], 1)) / 2


def mean_fields(mpo: list[np.ndarray], states: np.ndarray) -> list[np.ndarray]:
    """For the block of the first n sites, the distinct weights (fields, channels) of its halves of the terms."""
    fields, environments = [], np.tile(np.eye(mpo[-1].shape[1])[-1], (len(states), 1))
    for site in reversed(range(len(mpo))):
        averaged = np.tensordot(states[:, site], mpo[site], ((1, 2), (3, 2)))
        environments = (averaged @ environments[:, :, None])[:, :, 0]
        fields.append(_distinct(environments[:, 1:-1]))
    return fields[::-1]


def _distinct(fields: np.ndarray) -> np.ndarray:
    distances = np.linalg.norm(fields[:, None] - fields, axis=2)
    repeats = np.tril(distances <= _ALIKE * np.abs(fields).max(initial=0), -1).any(1)
    return fields[~repeats]


def _coupling_tensors(hamiltonian: PauliSum, sites: int) -> np.ndarray:
    """Σ v vᵀ for each site (L, 3, 3), where H = Σ (v·σ) P over the strings P on other sites."""
    vectors: dict[tuple[int, PauliString], np.ndarray] = defaultdict(lambda: np.zeros(3))
    for weight, string in hamiltonian.terms:
        if len(string) > 1:
            for place, (site, axis) in enumerate(string):
                vectors[site, string[:place] + string[place + 1 :]][axis - 1] = weight
    tensors = np.zeros((sites, 3, 3))
    for (site, _), vector in vectors.items():
        tensors[site] += np.outer(vector, vector)
    return tensors
