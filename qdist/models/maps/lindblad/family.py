"""A prior learned from the training states, where they are all one state moved about in phase space.

It is only a hypothesis: each new state is tested against it, and one that does not fit is found without it. Its
purity and its parity are never taken from here.
"""

import numpy as np
from scipy.optimize import least_squares
from scipy.special import expit

from qdist.bosons.operators import evolution, lowering, projectors, to_densities, to_vectors
from qdist.bosons.tomography.posterior import Posterior

_ALIKE = 0.9  # mean fidelity
_DOUBT = 0.2  # the share of the free fit's variance that stays in the errors, however well the family fits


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


def with_family(free: Posterior, deviations: np.ndarray, ket: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The mixture of a `free` fit and the best displaced `ket`, by how well each fits; with its deviations.

    The ket may be heated, so that the family holds mixed states too.
    """
    fit = free.leanest
    problem, levels = fit.problem, fit.problem.design.levels
    ket = np.pad(ket, (0, levels - len(ket)))
    heated = lowering(levels).T @ ket
    kets = np.array([ket, heated / np.linalg.norm(heated)])

    def state(parameters: np.ndarray) -> np.ndarray:
        real, imaginary, heat = parameters
        mixture = [1 - heat, heat] @ to_vectors(projectors(kets @ _displacement(real + 1j * imaginary, levels).T))
        return mixture / mixture[:: levels + 1].sum()

    def residuals(parameters: np.ndarray) -> np.ndarray:
        unknowns = np.append(free.contrast * state(parameters), free.unknowns[-1])
        return (problem.design.matrix @ unknowns - problem.values) / problem.variance**0.5

    start = _centre(to_densities(free.state))
    best = least_squares(
        residuals, [start.real, start.imag, 0.01], bounds=([-np.inf, -np.inf, 0], [np.inf, np.inf, 0.5]), max_nfev=20
    )
    # The free fit gains about 1 in χ² for each direction that the data fix, even where the family is right.
    gain = 2 * best.cost - fit.squares / problem.variance
    share = expit((gain - fit.freedom - 3 * np.sqrt(2 * fit.freedom)) / 2)
    mean = share * free.state + (1 - share) * state(best.x)
    return mean, np.sqrt(max(share, _DOUBT)) * np.vstack([deviations, free.state - mean])
