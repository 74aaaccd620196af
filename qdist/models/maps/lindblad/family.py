"""A prior learned from the training states, where they are all one state moved about in phase space.

It is only a hypothesis: each new state is tested against it, and one that does not fit is found without it.
"""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from qdist.bosons.operators import evolution, lowering, projectors, to_densities, to_vectors
from qdist.models.maps.lindblad.tomography import Posterior

_ALIKE = 0.9  # mean fidelity
_LEAST_DOUBT = 0.05


def _displacement(alpha: complex, levels: int) -> np.ndarray:
    raising = alpha * lowering(levels + 12).T
    return evolution(1j * (raising - raising.conj().T), 1)[:levels, :levels]


def _centre(density: np.ndarray) -> complex:
    return np.trace(lowering(len(density)) @ density)


def common_ket(states: np.ndarray) -> np.ndarray:
    """The state (N,) that `states` (B, N²) all are once moved to the origin; or zeros, if there is none."""
    densities = to_densities(states)
    moves = np.array([_displacement(-_centre(density), len(density)) for density in densities])
    weights, kets = np.linalg.eigh((moves @ densities @ moves.conj().mT).mean(0))
    return kets[:, -1] * (weights[-1] > _ALIKE)


def with_family(free: Posterior, ket: np.ndarray, matrix: np.ndarray, values: np.ndarray, noise: float) -> Posterior:
    """The mixture of a `free` fit and the best displaced `ket`, by how well each explains the `values`."""

    def state(alpha: np.ndarray) -> np.ndarray:
        moved = _displacement(alpha @ [1, 1j], len(ket)) @ ket
        return to_vectors(projectors(moved / np.linalg.norm(moved)))

    start = _centre(to_densities(free.state))
    best = least_squares(lambda alpha: (matrix @ state(alpha) - values) / noise, [start.real, start.imag], max_nfev=30)
    # The free fit gains about 1 in χ² for each direction that the data fix, even where the family is right.
    freedom = np.square(free.deviations @ matrix.T / noise).sum()
    gain = 2 * best.cost - free.misfit / noise**2
    share = expit((gain - freedom - 3 * np.sqrt(2 * freedom)) / 2)
    steps = np.linalg.cholesky(np.linalg.inv(best.jac.T @ best.jac + np.eye(2))).T
    own, doubt = state(best.x), max(share, _LEAST_DOUBT)
    moves = np.array([state(best.x + step) - own for step in steps])
    deviations = [
        np.sqrt(1 - share) * moves,
        np.sqrt(doubt) * free.deviations,
        np.sqrt(doubt * (1 - share)) * (free.state - own),
    ]
    return Posterior(share * free.state + (1 - share) * own, np.vstack(deviations), free.misfit)
