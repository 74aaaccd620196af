"""Streaming shards into batches.

The order of the shots follows from the seed alone. Every rank walks it and takes its share of each batch, so
the ranks never wait on uneven shards, any number of them sees the same batches, and a run resumes at any step.
"""

import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import count, groupby
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qdist.devices import sent
from qdist.models.records.base import Batch, Noise
from qdist.seeds import Stream, stream
from qdist.shards.dataset import RecordDataset
from qdist.shards.manifest import Shard
from qdist.training.holdout import Holdout
from qdist.training.settings import Training

WINDOW_BYTES = 32 << 20
"""Shards are read and shuffled together up to this size."""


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


def global_batches(
    dataset: RecordDataset, holdout: Holdout, training: Training, first_step: int = 0, window_bytes: int = WINDOW_BYTES
) -> Iterator[Groups]:
    """The batch of every step from `first_step` on. An epoch holds each training shot exactly once."""

    @lru_cache(maxsize=1)  # a dataset that fits one window is read once
    def load(window: tuple[int, ...]) -> list[tuple[int, np.ndarray]]:
        blocks = (pair for number in window for pair in dataset.read(shards[number]))
        parts = [(block.condition, holdout.split(block, records)[0]) for block, records in blocks]
        return list(_mixed(parts, training.seed))

    shards = dataset.shards("train")
    groups = [sum(-((holdout.held(b) - b.shots) // training.group) for b in shard.blocks) for shard in shards]
    return shuffled_batches(shards, groups, window_bytes // dataset.space.sites, load, training, first_step)


def _mixed(blocks: list[tuple[int, np.ndarray]], seed: int) -> Iterator[tuple[int, np.ndarray]]:
    """Blocks of the same sizes, with each condition's shots mixed: one block of a sorted table may be all alike."""
    for condition, own in groupby(blocks, lambda block: block[0]):
        parts = [records for _, records in own]
        if len(parts) > 1:
            shots = stream(seed, Stream.SPLIT, condition).permutation(np.concatenate(parts))
            parts = np.split(shots, np.cumsum([len(part) for part in parts[:-1]]))
        yield from ((condition, part) for part in parts)


def shuffled_batches(
    shards: Sequence[Shard],
    groups: Sequence[int],
    capacity: int,
    load: Callable[[tuple[int, ...]], list[tuple[int, np.ndarray]]],
    training: Training,
    first_step: int,
) -> Iterator[Groups]:
    """The shards give so many `groups` each. `load` reads some, of up to `capacity` shots, for `Groups.cut`."""
    skip = first_step
    for epoch in count():
        order = stream(training.seed, Stream.SHUFFLE, epoch).permutation(np.flatnonzero(groups))
        for number, window in enumerate(_windows(shards, order.tolist(), capacity)):
            starts = range(0, sum(groups[shard] for shard in window), training.groups)
            if skip < len(starts):
                rng = stream(training.seed, Stream.SHUFFLE, epoch, number)
                cut = Groups.cut(load(window), training.group, rng, shuffle=True)
                shuffled = rng.permutation(len(cut))
                for start in starts[skip:]:
                    yield cut[shuffled[start : start + training.groups]]
            skip = max(0, skip - len(starts))


def _windows(shards: Sequence[Shard], order: list[int], capacity: int) -> Iterator[tuple[int, ...]]:
    window: list[int] = []
    shots = 0
    for number in order:
        if window and shots + shards[number].shots > capacity:
            yield tuple(sorted(window))
            window, shots = [], 0
        window.append(number)
        shots += shards[number].shots
    yield tuple(sorted(window))
