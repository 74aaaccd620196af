"""The lowest state of a Hermitian operator, by the plain Lanczos recurrence.

ARPACK's restarts and reorthogonalisation cost several times what applying a spin Hamiltonian does.
"""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np
from scipy.linalg import eigh_tridiagonal, get_blas_funcs

Operator = Callable[[np.ndarray], np.ndarray]
_RESIDUAL = 1e-12
_CLEAR = 1e-4
"""A residual this much below the height over the ceiling leaves no room for a lower state."""
_MOST_STEPS = 5000
_KEPT_BYTES = 256 << 20


def lowest_state(operator: Operator, start: np.ndarray, ceiling: float) -> tuple[float, np.ndarray] | None:
    """Its energy and vector; or None, once the energy is seen to lie above the `ceiling`."""
    diagonal, beside, kept = [], [], []
    for steps, (vector, alpha, beta) in enumerate(islice(_recurrence(operator, start), _MOST_STEPS), 1):
        diagonal.append(alpha)
        beside.append(beta)
        if steps * vector.nbytes <= _KEPT_BYTES and ceiling == np.inf:  # under a ceiling there is seldom a state
            kept.append(vector)
        if steps % 8 == 0 or beta < 1e-6:
            (energy,), weights = eigh_tridiagonal(diagonal, beside[:-1], False, "i", (0, 0), check_finite=False)
            if (residual := beta * abs(weights[-1, 0])) < max(_RESIDUAL, _CLEAR * (energy - ceiling)):
                break
    if energy - residual > ceiling:
        return None
    # Vectors that were not kept are made a second time.
    vectors = kept if len(kept) == steps else (vector for vector, _, _ in _recurrence(operator, start))
    state, axpy = np.zeros_like(start), get_blas_funcs("axpy", [start])
    for weight, vector in zip(weights[:, 0], vectors, strict=False):
        axpy(vector, state, a=weight)
    return energy, state / np.linalg.norm(state)


def _recurrence(operator: Operator, start: np.ndarray) -> Iterator[tuple[np.ndarray, float, float]]:
    axpy = get_blas_funcs("axpy", [start])
    previous, vector, beta = start, start / np.linalg.norm(start), 0.0
    while True:
        image = axpy(previous, operator(vector), a=-beta)
        alpha = np.vdot(vector, image).real
        image = axpy(vector, image, a=-alpha)
        beta = np.vdot(image, image).real ** 0.5
        yield vector, alpha, beta
        image *= 1 / beta
        previous, vector = vector, image
