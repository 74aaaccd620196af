"""What the order of a state's shots means. Those from a table of counts are sorted, and not in order of time."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from qdist.schema.axes import are_random, axes_of_tokens, distinct_settings
from qdist.schema.povm import MISSING

Shots = Iterable[np.ndarray]
"""One state's records (M, L), piece by piece. It can be read any number of times."""
Grouping = Callable[[int, np.ndarray], np.ndarray]
"""The group (M,) of each of these records, given the number of the first."""

_WINDOWS = 9
_FEWEST_IN_WINDOW = 100
_SHORTEST_JOB = 20
_ROWS_COMPARED = 4096
_SITES_COMPARED = 64


def numbered(shots: Shots) -> Iterator[tuple[int, np.ndarray]]:
    """Each piece with the number of its first shot."""
    start = 0
    for records in shots:
        yield start, records
        start += len(records)


def between(starts: np.ndarray, groups: np.ndarray | None = None) -> Grouping:
    """The shots from each of `starts` to the next stay together: by themselves, or in the given `groups`."""
    labels = np.arange(len(starts)) if groups is None else groups
    return lambda start, records: labels[np.searchsorted(starts, start + np.arange(len(records)), "right") - 1]


def dealt(count: int) -> Grouping:
    """Shots are sorted and dealt like cards, so that each group gets its share of each, whatever their order."""

    def groups(start: int, records: np.ndarray) -> np.ndarray:
        ranks = np.empty(len(records), np.int64)
        ranks[_as_bytes(np.hstack([records // 2, records % 2])).argsort()] = np.arange(len(records))
        return (start + ranks) % count

    return groups


def in_time_order(shots: Shots, count: int, *, from_counts: bool) -> bool:
    """Whether, nearly all along its `count` shots, each differs from the last as often as any two do.

    Sorting makes neighbours alike, as does a shared setting. A burst of bad shots does so in one place only; but
    so may one row, if the shots could be `from_counts`.
    """
    windows = min(_WINDOWS, count // _FEWEST_IN_WINDOW)
    if not windows:
        return False
    frequencies, changes = np.zeros(256), np.zeros((windows, 1))
    for start, records in numbered(shots):
        frequencies = frequencies + np.array([np.bincount(column, minlength=256) for column in records.T])
        differs = records[1:] != records[:-1]
        edges = (np.arange(1, windows) * count // windows - start).clip(0)
        changes = changes + np.array([part.sum(0) for part in np.split(differs, edges)])
    expected = (1 - np.square(frequencies / count).sum(1)) * count / windows
    at_each_site = (changes >= expected - 5 * np.sqrt(expected)).all(1)
    on_the_whole = changes.sum(1) > max(0.75 * expected.sum(), 10)
    mixed = at_each_site & on_the_whole
    return bool(mixed.all() if from_counts else mixed.mean() > 0.75)


def new_settings(records: np.ndarray) -> np.ndarray:
    """Whether each Pauli shot (M,) has another setting than the one before it. A lost qubit keeps its last basis."""
    bases = records // 2
    if MISSING in records:
        last_known = np.where(bases < 3, np.arange(len(bases), dtype=np.int32)[:, None], 0)
        bases = np.take_along_axis(bases, np.maximum.accumulate(last_known, out=last_known), 0)
    differs = (bases[1:] != bases[:-1]) & (bases[:-1] < 3)
    return np.append(True, differs.any(1))


def shares_settings(records: np.ndarray) -> bool:
    """Whether settings repeat far more often than new random ones would."""
    expected = len(records) / 3.0 ** min(records.shape[1], 30)
    return bool((~new_settings(records)).sum() > expected + 5 * np.sqrt(expected) + 2)


def has_random_settings(records: np.ndarray) -> bool:
    """Whether their distinct settings look drawn uniformly, site by site and in pairs, and not chosen for the state."""
    records = records[:: 1 + len(records) // 2**16, :_SITES_COMPARED]
    records = records[distinct_settings(records)[0]]
    return are_random(axes_of_tokens(records[(records != MISSING).all(1)]))


def has_long_runs(records: np.ndarray) -> bool:
    """Whether a setting lasts, on average, for as many shots as a job would have."""
    return bool(len(records) >= _SHORTEST_JOB * new_settings(records).sum())


def setting_starts(shots: Shots) -> np.ndarray:
    """The numbers of the shots at which a run of one setting begins."""
    starts, last = [np.zeros(1, np.int64)], None
    for start, records in numbered(shots):
        before = records[:1] if last is None else last
        starts.append(start + np.flatnonzero(new_settings(np.concatenate([before, records]))[1:]))
        last = records[-1:]
    return np.concatenate(starts)


def runs_as_jobs(shots: Shots, count: int) -> np.ndarray:
    """Where jobs start, if long runs of one setting can stand for them; else just 0."""
    starts = setting_starts(shots)
    if count < _SHORTEST_JOB * len(starts) or _is_one_table(shots, starts):
        return starts[:1]
    return starts


def _is_one_table(shots: Shots, starts: np.ndarray) -> bool:
    """Whether the runs are the rows of one table of counts, in another order than by basis.

    A setting then comes back with other outcomes only, which would pass for drift. Repeated jobs share outcomes.
    """
    rows, places, seen = [], [], 0
    for start, records in numbered(shots):
        firsts = np.flatnonzero(np.append(True, (records[1:] != records[:-1]).any(1)))[:_ROWS_COMPARED]
        rows.append(records[firsts])
        places.append(start + firsts)
        seen = start + (firsts[-1] if len(firsts) == _ROWS_COMPARED else len(records))
        if sum(map(len, rows)) >= _ROWS_COMPARED:
            break
    table, runs = np.concatenate(rows), np.searchsorted(starts, np.concatenate(places), "right")
    if 2 * len(table) > seen:  # single shots, and not counts
        return False
    complete = (table != MISSING).all(1)
    table, runs = table[complete], runs[complete]
    return _in_two_runs(table // 2, runs) and not _in_two_runs(table, runs)


def _in_two_runs(rows: np.ndarray, runs: np.ndarray) -> bool:
    """Whether any of these rows occurs in more than one run."""
    _, firsts, kinds = np.unique(_as_bytes(rows), return_index=True, return_inverse=True)
    return bool((runs != runs[firsts][kinds]).any())


def _as_bytes(rows: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(rows).view(f"S{rows.shape[1] * rows.itemsize}")[:, 0]
