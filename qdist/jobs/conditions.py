"""Whether conditions are ones that a run has seen."""

import numpy as np


def among(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each row (N,) is one of the `known`, to six digits. Only rows of about its size are compared with it."""
    weights = np.sqrt(1 + np.arange(rows.shape[1]))
    order = np.argsort(sizes := np.abs(known) @ weights)
    spans = np.searchsorted(
        sizes[order], np.outer(np.abs(rows) @ weights, [1 - 2e-6, 1 + 2e-6]) + np.array([0, 1e-300])
    )
    near = (known[order[low:high]] for low, high in spans)
    return np.array([np.isclose(some, row, 1e-6, 0).all(1).any() for some, row in zip(near, rows, strict=True)], bool)
