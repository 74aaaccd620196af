"""How far conditions lie from those that a run has seen."""

import numpy as np
from scipy.spatial.distance import cdist

from qdist.schema.space import RecordSpace

_RANGE_SLACK = 0.05
_FAR_BEYOND = 0.3  # of the training range
_COMMON = 12  # occurrences
_MOST_COMPARED = 1000


def beyond_range(trained: RecordSpace, seen: np.ndarray, space: RecordSpace, rows: np.ndarray) -> np.ndarray:
    """How far each row (Q,) lies outside the values seen for each kind of condition, as a share of their range."""
    distance = np.zeros(len(rows))
    for values, asked in _by_kind(trained, seen, space, rows):
        low, high = values.min(), values.max()
        beyond = np.maximum(low - asked, asked - high).max(1) / ((high - low) or abs(high) or 1)
        # A new draw from the training distribution may pass the extremes by about the gap next to them.
        slack = min(_RANGE_SLACK, 2 / values.size) if high > low else 0
        distance = np.maximum(distance, np.where(beyond > max(slack, 1e-9), beyond, 0))
    return distance


def cuts_an_edge(trained: RecordSpace, seen: np.ndarray, space: RecordSpace, rows: np.ndarray) -> np.ndarray:
    """Whether each row (Q,) has a coupling of 0 or of a new sign. However near that is, it is another graph."""
    found = np.zeros(len(rows), bool)
    for values, asked in _by_kind(trained, seen, space, rows, touching=2):
        # Ground states follow the ratios of couplings, so one far below all others is as new as 0.
        faint = 1e-3 * np.abs(values).min()
        found |= ~np.isin(np.sign(asked) * (np.abs(asked) > faint), np.sign(values)).all(1)
    return found


def scattered_novelty(trained: RecordSpace, seen: np.ndarray, space: RecordSpace, rows: np.ndarray) -> np.ndarray:
    """(Q,): 0 for a row that could have been drawn with those `seen`, and 1 for one that is unlike them all."""
    found = beyond_range(trained, seen, space, rows) / _FAR_BEYOND
    for values, asked in _by_kind(trained, seen, space, rows):
        # Familiar values may still make a new pattern, as an even chain does after disordered ones.
        known, new, width = _patterns(values), _patterns(asked), np.ptp(values) or 1
        scatter = known.std(0) * np.sqrt(max(1, values.shape[1] / asked.shape[1])) + 1e-3 * width
        usual = max(3.5 + 10 / len(seen), (np.abs(known - known.mean(0)) / scatter).max())
        found = np.maximum(found, ((np.abs(new - known.mean(0)) / scatter).max(1) - usual) / 4)
    for values, asked in _by_kind(trained, seen, space, rows, touching=2):
        # A weak coupling sets an energy scale of its own, and few states seen may have had one as weak.
        sizes, weakest = np.sort(np.abs(values).ravel()), np.abs(asked).min(1)
        rarity = (1 - sizes.searchsorted(weakest) / _COMMON) * (weakest < 0.05 * np.median(sizes))
        found = np.maximum(found, 0.3 * rarity)
    if space.sites == trained.sites:
        found = np.maximum(found, _remoteness(trained.comparable(seen), space.comparable(rows)))
    return found.clip(0, 1)


def _patterns(values: np.ndarray) -> np.ndarray:
    """Of one kind's values along the system (N, n): their mean, their spread, and how much near ones differ."""
    lags = range(1, min(3, values.shape[1] - 1))
    steps = [np.abs(values[:, lag:] - values[:, :-lag]).mean(1) for lag in lags]
    return np.column_stack([values.mean(1), values.std(1), *steps, *[np.zeros(len(values))] * (2 - len(lags))])


def _remoteness(seen: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """By the distance to the nearest row seen, beside the most that those have to each other."""
    unit = np.maximum(seen.std(0), 1e-3 * np.abs(seen).mean(0) + 1e-300)
    some = seen[:: 1 + len(seen) // _MOST_COMPARED] / unit
    usual = np.sort(cdist(some, some), 1)[:, 1].max() * (1 + 3 / len(some))
    nearest = np.hstack([cdist(part / unit, some).min(1) for part in np.array_split(rows, 1 + len(rows) // 1000)])
    return nearest / usual - 1.1


def _by_kind(
    trained: RecordSpace, seen: np.ndarray, space: RecordSpace, rows: np.ndarray, touching: int | None = None
) -> list[tuple[np.ndarray, np.ndarray]]:
    """The values seen and asked for of each kind of condition, or only of those `touching` so many sites."""
    seen, rows = trained.comparable(seen), space.comparable(rows)
    seen_kinds, kinds = (np.array([condition.kind for condition in s.geometry.conditions]) for s in (trained, space))
    chosen = {c.kind for c in space.geometry.conditions if touching in (None, len(c.sites))}
    return [(seen[:, seen_kinds == kind], rows[:, kinds == kind]) for kind in chosen]


def matches(rows: np.ndarray, known: np.ndarray) -> np.ndarray:
    """Which of the `known` each row (Q,) is, to six digits; or −1. Only rows of about its size are compared with it."""
    weights = np.sqrt(1 + np.arange(rows.shape[1]))
    order = np.argsort(sizes := np.abs(known) @ weights)
    limits = np.outer(np.abs(rows) @ weights, [1 - 2e-6, 1 + 2e-6]) + np.array([0, 1e-300])
    # A sweep may lie wholly in the later digits, as one of a frequency does.
    finest = np.where(np.ptp(known, axis=0) > 0, 1e-4 * np.ptp(known, axis=0), np.inf) + 1e-12 * np.abs(known).max(0)
    found = np.full(len(rows), -1)
    for number, (row, (low, high)) in enumerate(zip(rows, np.searchsorted(sizes[order], limits), strict=True)):
        same = (np.abs(known[order[low:high]] - row) <= np.minimum(1e-6 * np.abs(row), finest)).all(1)
        if same.any():
            found[number] = order[low + same.argmax()]
    return found
