"""Streaming shards into batches.

The order of the shots follows from the seed alone: any number of ranks sees the same batches, and a run resumes at
any step. Shards are shuffled together in windows. Each rank shuffles one of the next windows and deals its batches
out to all, so that no rank's work grows with their number.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import batched, count, groupby
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from qdist.devices import sent
from qdist.models.records.base import Batch, Noise
from qdist.seeds import Stream, stream
from qdist.shards.dataset import RecordDataset
from qdist.shards.manifest import Shard
from qdist.training.holdout import Holdout
from qdist.training.readers import Readers
from qdist.training.settings import Training
from qdist.training.world import World

WINDOW_BYTES = 32 << 20
"""Shards are read and shuffled together up to this size, or that of one batch."""


@dataclass(frozen=True)
class Groups:
    """G groups of up to S shots of one condition each. A short group is padded with repeats that do not count."""

    records: np.ndarray
    """(G, S, L)"""
    conditions: np.ndarray
    """(G,) rows of the dataset's conditions."""
    shots: np.ndarray
    """(G,) how many of each group are real."""
    seeds: np.ndarray
    """(G,) of each group's noise."""
    keys: np.ndarray
    """(G, S) as `Batch.keys`."""

    @classmethod
    def cut(
        cls, blocks: Iterable[tuple[int, np.ndarray]], size: int, rng: np.random.Generator, *, shuffle: bool = False
    ) -> "Groups":
        """From blocks of one condition's records each."""
        parts = []
        for condition, block in blocks:
            starts = np.arange(0, len(block), size)
            order = np.resize((rng.permutation if shuffle else np.arange)(len(block)), (len(starts), size))
            keys = np.random.default_rng([condition, zlib.crc32(block[:64].tobytes())]).integers(
                1 << 31, size=len(block)
            )
            parts.append(
                (block[order], np.full(len(starts), condition), np.minimum(size, len(block) - starts), keys[order])
            )
        records, conditions, shots, keys = map(np.concatenate, zip(*parts, strict=True))
        return cls(records, conditions, shots, rng.integers(1 << 62, size=len(shots)), keys)

    def __len__(self) -> int:
        return len(self.shots)

    def __getitem__(self, which: slice | np.ndarray) -> "Groups":
        return Groups(*(array[which] for array in vars(self).values()))

    def share(self, rank: int, ranks: int) -> "Groups":
        """One rank's groups. A rank with none still has to take the step, on a group that does not count."""
        return self[rank::ranks] if rank < len(self) else replace(self[:1], shots=np.zeros(1, int))

    def batch(self, conditions: np.ndarray, device: torch.device) -> tuple[Batch, Tensor]:
        """The model's input, and which of its shots count (G, S)."""
        real = np.arange(self.records.shape[1]) < self.shots[:, None]
        batch = Batch(
            sent(self.records, device).long(),
            sent(conditions[self.conditions].astype(np.float32), device),
            Noise(self.seeds.tolist(), device),
            sent(self.keys, device),
            self.records,
        )
        return batch, sent(real, device)

    def each(self, per_shot: Callable[[Any], Tensor], load: "Callable[[Groups], tuple[Any, Tensor]]") -> Tensor:
        """A function (G, S) of the shots, as a flat list of the real ones. It takes no gradient."""
        at_once, found = int(np.clip(512 // self.records.shape[1], 1, 64)), []
        with torch.no_grad():
            for start in range(0, len(self), at_once):
                batch, real = load(self[start : start + at_once])
                found.append(per_shot(batch)[real].double())
        return torch.cat(found)


class Share(NamedTuple):
    """One rank's groups of a batch."""

    parts: list[Groups]
    """`train.accumulate` of them."""
    shots: int
    """Of the whole batch."""

    @classmethod
    def of(cls, batch: Groups, rank: int, ranks: int, parts: int) -> "Share":
        return cls([batch.share(part, parts).share(rank, ranks) for part in range(parts)], int(batch.shots.sum()))


@dataclass(frozen=True)
class Window:
    """Some shards that are shuffled together in one epoch."""

    shards: tuple[Shard, ...]
    epoch: int
    number: int
    starts: range
    """Where the batches that are still to be taken start among its groups."""

    def batches(self, blocks: Iterable[tuple[int, np.ndarray]], training: Training) -> Iterator[Groups]:
        rng = stream(training.seed, Stream.SHUFFLE, self.epoch, self.number)
        cut = Groups.cut(blocks, training.group, rng, shuffle=True)
        shuffled = rng.permutation(len(cut))
        return (cut[shuffled[start : start + training.groups]] for start in self.starts)


def record_shares(
    readers: Readers[RecordDataset], holdout: Holdout, training: Training, first_step: int = 0
) -> Iterator[Share]:
    """This rank's, for every step from `first_step` on. An epoch holds each training shot exactly once."""
    world, shards = readers.world, readers.dataset.shards("train")
    groups = [sum(-((holdout.held(b) - b.shots) // training.group) for b in shard.blocks) for shard in shards]
    capacity = max(WINDOW_BYTES // readers.dataset.space.sites, training.batch)
    loaded, blocks = tuple[Shard, ...](), list[tuple[int, np.ndarray]]()
    for turn in batched(windows(shards, groups, capacity, training, first_step), world.size):
        own = turn[world.rank] if world.rank < len(turn) else None
        fresh = own.shards if own and own.shards != loaded else ()  # a dataset that fits one window is read once
        read = world.each_does(partial(_training_blocks, readers.holding(fresh), fresh, holdout))
        if fresh:
            loaded, blocks = fresh, list(_mixed(read, training.seed))
        for shares in world.exchanged(_dealt(own.batches(blocks, training) if own else (), world, training)):
            yield from shares


def _training_blocks(dataset: RecordDataset, shards: Sequence[Shard], holdout: Holdout) -> list[tuple[int, np.ndarray]]:
    blocks = (pair for shard in shards for pair in dataset.read(shard))
    return [(block.condition, holdout.split(block, records)[0]) for block, records in blocks]


def _dealt(batches: Iterable[Groups], world: World, training: Training) -> list[list[Share]]:
    """Each rank's shares."""
    hands: list[list[Share]] = [[] for _ in range(world.size)]
    for batch in batches:
        for rank, hand in enumerate(hands):
            hand.append(Share.of(batch, rank, world.size, training.accumulate))
    return hands


def _mixed(blocks: list[tuple[int, np.ndarray]], seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of the same sizes, with each condition's shots mixed: one block of a sorted table may be all alike."""
    for condition, own in groupby(blocks, lambda block: block[0]):
        parts = [records for _, records in own]
        if len(parts) > 1:
            shots = stream(seed, Stream.SPLIT, condition).permutation(np.concatenate(parts))
            parts = np.split(shots, np.cumsum([len(part) for part in parts[:-1]]))
        yield from ((condition, part) for part in parts)


def windows(
    shards: Sequence[Shard], groups: Sequence[int], capacity: int, training: Training, first_step: int
) -> Iterator[Window]:
    """Of up to `capacity` shots, for the steps that are left. The shards give so many `groups` each."""
    passed = 0
    for epoch in count():
        order = stream(training.seed, Stream.SHUFFLE, epoch).permutation(np.flatnonzero(groups))
        for number, chosen in enumerate(_packed(shards, order.tolist(), capacity)):
            starts = range(0, sum(groups[shard] for shard in chosen), training.groups)
            if left := starts[max(0, first_step - passed) : training.steps - passed]:
                yield Window(tuple(shards[shard] for shard in chosen), epoch, number, left)
            passed += len(starts)
            if passed >= training.steps:
                return


def _packed(shards: Sequence[Shard], order: list[int], capacity: int) -> Iterator[tuple[int, ...]]:
    window: list[int] = []
    shots = 0
    for number in order:
        if window and shots + shards[number].shots > capacity:
            yield tuple(sorted(window))
            window, shots = [], 0
        window.append(number)
        shots += shards[number].shots
    yield tuple(sorted(window))
