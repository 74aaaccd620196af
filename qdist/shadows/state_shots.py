"""Reading a dataset state by state, and estimating all its states on threads."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

import numpy as np
from threadpoolctl import threadpool_limits

from qdist.environment import usable_threads
from qdist.progress import progress
from qdist.schema.estimate import Estimates
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.streaming import Totals
from qdist.shadows.tally import Tally
from qdist.shards.dataset import RecordDataset
from qdist.shards.manifest import Shard, Split

ShardReader = Callable[[int], dict[int, np.ndarray]]
"""From a shard's number, each of its conditions' records there."""

_PAIRS_AT_ONCE = 500_000  # over all threads


@dataclass(frozen=True)
class StateShots:
    """One state's records in order, a shard at a time. Each loop over it starts from the first."""

    condition: int
    shards: list[int]
    read: ShardReader

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self.read(number)[self.condition] for number in self.shards)


def shard_reader(dataset: RecordDataset, split: Split | None = None, remembered: int = 2) -> ShardReader:
    """It keeps the shards that it read last, so states that are taken in order cost one reading."""
    shards = dataset.shards(split)

    @lru_cache(maxsize=remembered)
    def read(number: int) -> dict[int, np.ndarray]:
        states = groupby(dataset.read(shards[number]), lambda pair: pair[0].condition)
        return {condition: np.concatenate([records for _, records in blocks]) for condition, blocks in states}

    return read


def shots_by_state(shards: list[Shard], read: ShardReader) -> dict[int, StateShots]:
    numbers = defaultdict(list)
    for number, shard in enumerate(shards):
        for condition in {block.condition for block in shard.blocks}:
            numbers[condition].append(number)
    return {condition: StateShots(condition, numbers[condition], read) for condition in sorted(numbers)}


def shadows_of(dataset: RecordDataset, estimator: ShadowEstimator, split: Split | None = None) -> Estimates:
    """One row for each condition that has shots in the split."""
    return as_rows(each_state(dataset, estimator, split), np.flatnonzero(dataset.shots(split)))


def as_rows(states: Iterable[tuple[int, Estimates]], conditions: np.ndarray) -> Estimates:
    """The estimates of these rising `conditions`, which may come in any order."""
    table = Estimates()
    for condition, estimates in states:
        for name, estimate in estimates.items():
            if name not in table:
                table[name] = estimate.map(lambda array: np.empty((len(conditions), *array.shape)))
            table[name][conditions.searchsorted(condition)] = estimate
    return table


def each_state(
    dataset: RecordDataset, estimator: ShadowEstimator, split: Split | None
) -> Iterator[tuple[int, Estimates]]:
    """Each condition with its estimates, in no fixed order. Threads take a shard each."""
    shots, shards = dataset.shots(split).tolist(), dataset.shards(split)
    count = min(usable_threads(), 1 + _PAIRS_AT_ONCE // dataset.space.sites**2)
    # Some properties need a second look at the shots, which by then may be some shards back.
    read = shard_reader(dataset, split, count + 2 if estimator.needs_shots else 0)
    totals, again, numbers = Totals(shots), shots_by_state(shards, read), range(len(shards))

    def work(number: int) -> Iterator[tuple[int, Estimates | Tally]]:
        for condition, records in read(number).items():
            yield condition, estimator(records) if len(records) == shots[condition] else estimator.tally(records)

    worked = map(work, numbers) if count == 1 else _on_threads(lambda number: list(work(number)), numbers, count)
    with threadpool_limits(1):
        for states in progress(worked, "estimate", "shard", total=len(shards)):
            for condition, found in states:
                if isinstance(found, Tally):
                    whole = totals.add([(condition, found)])
                    yield from ((number, estimator.finish(tally, again[number])) for number, tally in whole)
                else:
                    yield condition, found
                del found  # or it would stay in memory beside the next


def _on_threads[T](work: Callable[[int], T], numbers: range, count: int) -> Iterator[T]:
    """In order, and only a little ahead of the reader, so that results do not pile up."""
    with ThreadPoolExecutor(count) as threads:
        waiting: deque[Future[T]] = deque()
        for number in numbers:
            waiting.append(threads.submit(work, number))
            if len(waiting) > count:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
