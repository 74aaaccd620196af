"""The shots of each state, held in memory: what a run keeps, so that they can check its predictions."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from qdist.files import read_arrays, write_arrays
from qdist.schema.estimate import Estimates, stack
from qdist.seeds import Stream, stream
from qdist.shadows.datasets import job_starts
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.order import numbered
from qdist.shadows.state_shots import shard_reader, shots_by_state
from qdist.shards.dataset import RecordDataset
from qdist.shards.manifest import Split

MAX_TOKENS = 1 << 27


@dataclass(frozen=True, eq=False)
class KeptShots:
    conditions: np.ndarray
    """(N, p), each state once."""
    records: list[np.ndarray]
    """N arrays (M, L), in the order in which they were taken."""
    jobs: list[np.ndarray]
    """For each state, the numbers of the shots at which a job begins."""

    @classmethod
    def of(
        cls, dataset: RecordDataset, split: Split, *, most_states: int | None = None, most_tokens: int = MAX_TOKENS
    ) -> "KeptShots":
        """Past `most_tokens`, the states with the most shots give a random share of theirs."""
        counts = dataset.shots(split)
        ids = np.flatnonzero(counts)
        state = np.unique(dataset.comparable_conditions()[ids], axis=0, return_inverse=True)[1]
        chosen = evenly(int(state.max()) + 1, most_states or len(ids))
        ids, state = ids[np.isin(state, chosen)], chosen.searchsorted(state[np.isin(state, chosen)])
        totals = np.bincount(state, counts[ids])
        shares = np.minimum(
            1,
            _most_for_each(totals, most_tokens // dataset.space.sites // np.dtype(dataset.space.token_type).itemsize)
            / totals,
        )

        shots = shots_by_state(dataset.shards(split), shard_reader(dataset, split))
        starts = job_starts(dataset, {condition: shots[condition] for condition in ids.tolist()}, counts)
        parts: list[list[tuple[np.ndarray, np.ndarray]]] = [[] for _ in chosen]
        for condition, own in zip(ids.tolist(), state, strict=True):
            begins = starts.get(condition, np.zeros(1, int))
            parts[own].append(_thinned(shots[condition], begins, shares[own], stream(0, Stream.SPLIT, condition)))
        firsts = ids[np.unique(state, return_index=True)[1]]
        records, jobs = zip(*map(_end_to_end, parts), strict=True)
        return cls(dataset.conditions[firsts], list(records), list(jobs))

    @classmethod
    def without_jobs(cls, conditions: np.ndarray, records: Sequence[np.ndarray]) -> "KeptShots":
        return cls(conditions, list(records), [np.zeros(1, int)] * len(records))

    @classmethod
    def joined(cls, parts: Sequence["KeptShots"]) -> "KeptShots":
        records, jobs = ([own for part in parts for own in getattr(part, name)] for name in ("records", "jobs"))
        return cls(np.concatenate([part.conditions for part in parts]), records, jobs)

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, states: np.ndarray) -> "KeptShots":
        return KeptShots(self.conditions[states], [self.records[n] for n in states], [self.jobs[n] for n in states])

    def estimates(self, estimator: ShadowEstimator) -> Estimates:
        """A row for each state."""
        return stack([estimator(records) for records in self.records])

    def reduced(self, most: int, *, is_line: bool = False) -> "KeptShots":
        """To at `most` so many states. On a line, near neighbours become one; otherwise some are left out."""
        if len(self) <= most or not is_line:
            return self[evenly(len(self), most)]
        along = self.conditions[:, np.ptp(self.conditions, axis=0).argmax()]
        bins = np.minimum((along - along.min()) / np.ptp(along) * most, most - 1).astype(int)
        groups, sizes = [np.flatnonzero(bins == n) for n in np.unique(bins)], np.array(list(map(len, self.records)))
        conditions = np.array([np.average(self.conditions[group], 0, sizes[group]) for group in groups])
        return KeptShots.without_jobs(conditions, [np.concatenate(self[group].records) for group in groups])

    def save(self, path: Path) -> None:
        arrays = {"conditions": self.conditions}
        for name, parts in (("records", self.records), ("jobs", self.jobs)):
            arrays |= {name: np.concatenate(parts), f"{name}_ends": np.cumsum([len(part) for part in parts])}
        write_arrays(path, arrays, compress=arrays["records"].itemsize > 1)

    @classmethod
    def load(cls, path: Path) -> "KeptShots":
        arrays = read_arrays(path)
        records, jobs = (np.split(arrays[name], arrays[f"{name}_ends"][:-1]) for name in ("records", "jobs"))
        return cls(arrays["conditions"], records, jobs)


def evenly(count: int, most: int) -> np.ndarray:
    """Up to `most` of the numbers below `count`, from the first to the last."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


def _most_for_each(totals: np.ndarray, room: int) -> float:
    """The limit on each of the `totals` under which they all fit in the `room`."""
    rising = np.sort(totals)
    limits = (room - (rising.cumsum() - rising)) / np.arange(len(rising), 0, -1)
    return max(limits.max(), 2)


def _thinned(
    shots: Iterable[np.ndarray], starts: np.ndarray, share: float, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """A random `share` of the shots, in order, and where the jobs that began at `starts` begin among them."""
    records, places = [], []
    for first, piece in numbered(shots):
        taken = np.sort(rng.choice(len(piece), int(np.ceil(share * len(piece))), replace=False, shuffle=False))
        records.append(piece[taken])
        places.append(first + taken)
    numbers = np.concatenate(places)
    return np.concatenate(records), np.unique(numbers.searchsorted(starts[starts <= numbers[-1]]))


def _end_to_end(parts: Sequence[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """The records and jobs of the rows that measured one state."""
    records, jobs = zip(*parts, strict=True)
    offsets = np.cumsum([0, *map(len, records)])
    return np.concatenate(records), np.concatenate([own + first for own, first in zip(jobs, offsets, strict=False)])
