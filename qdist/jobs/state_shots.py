"""Reading a dataset state by state, and estimating all its states on threads."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from typing import TypeVar

import numpy as np
from threadpoolctl import threadpool_limits
from tqdm.auto import tqdm

from qdist.environment import usable_threads
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.properties import Estimates
from qdist.shadows.streaming import Totals
from qdist.shadows.tally import Tally
from qdist.shards.manifest import Shard, Split
from qdist.shards.reader import Dataset

T = TypeVar("T")

_PAIRS_AT_ONCE = 500_000  # over all threads


def states_in(dataset: Dataset, shard: Shard) -> Iterator[tuple[int, np.ndarray]]:
    """Each condition of a shard, with its records there."""
    for condition, blocks in groupby(dataset.read(shard), lambda pair: pair[0].condition):
        yield condition, np.concatenate([records for _, records in blocks])


@dataclass(frozen=True)
class StateShots:
    """One state's records in order, a shard at a time. Each loop over it starts from the first."""

    condition: int
    shards: list[int]
    read: Callable[[int], dict[int, np.ndarray]]

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.read(number)[self.condition] for number in self.shards)


def shots_by_state(dataset: Dataset, split: Split | None = None) -> dict[int, StateShots]:
    """They share the shards that were read last, so states that are taken in order cost one reading."""
    shards, numbers = dataset.shards(split), defaultdict(list)
    read = lru_cache(maxsize=2)(lambda number: dict(states_in(dataset, shards[number])))
    for number, shard in enumerate(shards):
        for condition in {block.condition for block in shard.blocks}:
            numbers[condition].append(number)
    return {condition: StateShots(condition, numbers[condition], read) for condition in sorted(numbers)}


def shadows_of(dataset: Dataset, estimator: ShadowEstimator, split: Split | None = None) -> Estimates:
    """One row for each condition that has shots in the split."""
    return as_rows(each_state(dataset, estimator, split), np.flatnonzero(dataset.shots(split)))


def as_rows(states: Iterable[tuple[int, Estimates]], conditions: np.ndarray) -> Estimates:
    """The estimates of these rising `conditions`, which may come in any order."""
    table = Estimates()
    for condition, estimates in states:
        table = table or {name: np.empty((len(conditions), *values.shape)) for name, values in estimates.items()}
        for name, values in estimates.items():
            table[name][conditions.searchsorted(condition)] = values
    return table


def each_state(dataset: Dataset, estimator: ShadowEstimator, split: Split | None) -> Iterator[tuple[int, Estimates]]:
    """Each condition with its estimates, in no fixed order. Threads take a shard each."""
    shots, shards, again = dataset.shots(split).tolist(), dataset.shards(split), shots_by_state(dataset, split)

    def work(shard: Shard) -> Iterator[tuple[int, Estimates | Tally]]:
        for condition, records in states_in(dataset, shard):
            yield condition, estimator(records) if len(records) == shots[condition] else estimator.tally(records)

    totals, count = Totals(shots), min(usable_threads(), 1 + _PAIRS_AT_ONCE // dataset.space.sites**2)
    worked = map(work, shards) if count == 1 else _on_threads(lambda shard: list(work(shard)), shards, count)
    with threadpool_limits(1):
        for states in tqdm(worked, desc="estimate", total=len(shards), unit="shard", delay=3):
            for condition, found in states:
                if isinstance(found, Tally):
                    whole = totals.add([(condition, found)])
                    yield from ((number, estimator.finish(tally, again[number])) for number, tally in whole)
                else:
                    yield condition, found
                del found  # or it would stay in memory beside the next


def _on_threads(work: Callable[[Shard], T], shards: list[Shard], count: int) -> Iterator[T]:
    """In order, and only a little ahead of the reader, so that results do not pile up."""
    with ThreadPoolExecutor(count) as threads:
        waiting: deque[Future[T]] = deque()
        for shard in shards:
            waiting.append(threads.submit(work, shard))
            if len(waiting) > count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
