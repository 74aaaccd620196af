"""The physical state that best explains linear measurements of it."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import leastsq

from qdist.bosons.operators import to_densities, to_vectors

_MAX_RANK = 6
_TRACE_ERROR = 1e-3


@dataclass(frozen=True)
class Measurements:
    """B states x, each seen as `matrix` x plus noise: a least-squares problem, reduced to N² equations."""

    matrix: np.ndarray
    """(N², N²)"""
    values: np.ndarray
    """(B, N²)"""

    @classmethod
    def of(cls, gram: np.ndarray, projections: np.ndarray) -> "Measurements":
        """From AᵀA and Aᵀy."""
        strengths, vectors = np.linalg.eigh(gram)
        roots = np.sqrt(strengths.clip(1e-13 * strengths[-1]))
        return cls((vectors * roots).T, projections @ vectors / roots)

    def nearest_states(self, iterations: int = 150) -> np.ndarray:
        """Least squares over all density matrices (B, N²), by the alternating direction method of multipliers."""
        gram, wanted = self.matrix.T @ self.matrix, self.values @ self.matrix
        states, debt, stiffness = 0 * wanted, 0 * wanted, 0.03 * np.linalg.norm(gram, 2)
        for _ in range(3):  # a stiff coupling is quick on what is well measured, and a soft one on the rest
            solve = np.linalg.inv(gram + stiffness * np.eye(len(gram)))
            for _ in range(iterations // 3):
                free = (wanted + stiffness * (states - debt)) @ solve
                states = _project(free + debt)
                debt += free - states
            stiffness, debt = stiffness / 8, 8 * debt
        return states


def _project(vectors: np.ndarray) -> np.ndarray:
    """Onto unit trace and no negative eigenvalue."""
    weights, kets = np.linalg.eigh(to_densities(vectors))
    level = ((weights[:, ::-1].cumsum(1) - 1) / np.arange(1, weights.shape[1] + 1)).max(1, keepdims=True)
    return to_vectors((kets * (weights - level).clip(0)[:, None]) @ kets.conj().swapaxes(1, 2))


@dataclass(frozen=True)
class Posterior:
    state: np.ndarray
    """(N²,), the most probable one."""
    deviations: np.ndarray
    """(k, N²): independent changes of it, each of one standard error."""
    misfit: float
    """The sum of squared residuals."""


def most_probable_state(
    matrix: np.ndarray, values: np.ndarray, start: np.ndarray, noise: float, populations: np.ndarray
) -> Posterior:
    """ρ = TT† of the lowest rank that the data ask for, with a Gaussian prior on T that has these `populations`."""
    weights, kets = np.linalg.eigh(to_densities(start))
    attainable, best = np.square(matrix @ start - values).sum(), None
    price = 4 * len(populations) * noise**2  # Akaike's, for one more column of T
    for rank in range(1, min(_MAX_RANK, len(weights)) + 1):
        found = _fit(matrix, values, kets[:, -rank:] * np.sqrt(weights[-rank:].clip(1e-6)), noise, populations)
        if best and found.misfit > best.misfit - price:
            break
        if (best := found).misfit < attainable + price:
            break
    assert best is not None
    return best


def _fit(matrix: np.ndarray, values: np.ndarray, start: np.ndarray, noise: float, populations: np.ndarray) -> Posterior:
    levels, rank = start.shape
    trace = np.eye(levels).ravel()
    rows, wanted = np.vstack([matrix / noise, trace / _TRACE_ERROR]), np.append(values / noise, 1 / _TRACE_ERROR)
    prior = np.tile(np.repeat(np.sqrt(2 / populations), rank), 2)

    def factor(parameters: np.ndarray) -> np.ndarray:
        real, imaginary = parameters.reshape(2, levels, rank)
        return real + 1j * imaginary

    def state(parameters: np.ndarray) -> np.ndarray:
        return to_vectors(factor(parameters) @ factor(parameters).conj().T)

    def tangents(parameters: np.ndarray) -> np.ndarray:
        halves = np.einsum("u,mi,jk->umkij", [1, 1j], np.eye(levels), factor(parameters).conj()).reshape(
            -1, levels, levels
        )
        return to_vectors(halves + halves.conj().swapaxes(1, 2))

    def residuals(parameters: np.ndarray) -> np.ndarray:
        return np.append(rows @ state(parameters) - wanted, prior * parameters)

    def jacobian(parameters: np.ndarray) -> np.ndarray:
        return np.hstack([tangents(parameters) @ rows.T, np.diag(prior)])

    first = np.append(start.real, start.imag)
    best = leastsq(residuals, first, Dfun=jacobian, col_deriv=True, full_output=True, ftol=1e-5, maxfev=60)[0]
    directions, strengths, _ = np.linalg.svd(jacobian(best), full_matrices=False)
    deviations = (directions / strengths).T @ tangents(best)  # Laplace's approximation
    return Posterior(state(best) / (trace @ state(best)), deviations, np.square(matrix @ state(best) - values).sum())
