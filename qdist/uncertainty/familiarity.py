"""How far conditions lie from those that a run has seen."""

import numpy as np

from qdist.schema.space import RecordSpace

_RANGE_SLACK = 0.05


def outside_training_range(
    trained: RecordSpace, seen: np.ndarray, space: RecordSpace, conditions: np.ndarray
) -> np.ndarray:
    """How far each row (N,) lies outside the values, or their spread, seen for each kind of condition."""
    seen, conditions = trained.comparable(seen), space.comparable(conditions)
    seen_kinds, kinds = (np.array([condition.kind for condition in s.geometry.conditions]) for s in (trained, space))
    distance = np.zeros(len(conditions))
    for kind in set(kinds):
        values, asked = seen[:, seen_kinds == kind], conditions[:, kinds == kind]
        low, high = values.min(), values.max()
        width = (high - low) or abs(high) or 1
        beyond = np.maximum(low - asked, asked - high).max(1) / width
        # A new draw from the training distribution may pass the extremes by about the gap next to them.
        slack = min(_RANGE_SLACK, 2 / values.size) if high > low else 0
        distance = np.maximum(distance, np.where(beyond > max(slack, 1e-9), beyond, 0))
        # Familiar values may still make a new pattern, as an even chain does after disordered ones.
        spreads, spread = values.std(1), asked.std(1)
        beyond = np.maximum(spreads.min() - spread, spread - spreads.max()) / width
        distance = np.maximum(distance, np.where(beyond > _RANGE_SLACK, beyond, 0))
    return distance


def among(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Whether each row (N,) is one of the `known`, to six digits. Only rows of about its size are compared with it."""
    weights = np.sqrt(1 + np.arange(rows.shape[1]))
    order = np.argsort(sizes := np.abs(known) @ weights)
    spans = np.searchsorted(
        sizes[order], np.outer(np.abs(rows) @ weights, [1 - 2e-6, 1 + 2e-6]) + np.array([0, 1e-300])
    )
    near = (known[order[low:high]] for low, high in spans)
    return np.array([np.isclose(some, row, 1e-6, 0).all(1).any() for some, row in zip(near, rows, strict=True)], bool)
