"""Fiducial pairs for the loop. A dataset holds each reference with its maps; both pairings are made here."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from qdist.devices import sent
from qdist.files import write_arrays
from qdist.models.maps.base import Examples, Fiducials, MapModel, Pairs
from qdist.schema.maps import Maps, pixel_noise
from qdist.seeds import Stream, stream
from qdist.shards.dataset import MapDataset
from qdist.shards.manifest import Block, Shard
from qdist.training.batches import Groups, Share, windows
from qdist.training.holdout import Holdout
from qdist.training.readers import Readers
from qdist.training.seen import SEEN
from qdist.training.settings import Training

_WINDOW_BYTES = 1 << 30
_HELD_BLOCKS = 64
_HELD_EXAMPLES = 512
Arrays = dict[str, np.ndarray]


class MapFeed:
    """An example is a row (block, rate, source, target). Those two count durations from 1, and 0 is the reference."""

    def __init__(
        self, dataset: MapDataset, holdout: Holdout, training: Training, stepwise: bool, readers: Readers | None = None
    ) -> None:
        self.readers = readers or Readers(dataset)
        self.dataset, self.holdout, self.training, self.stepwise = dataset, holdout, training, stepwise
        self.space, self.shards = dataset.space, dataset.shards("train")
        blocks = [block for shard in self.shards for block in shard.blocks]
        self.number = {block: number for number, block in enumerate(blocks)}
        held = [block for block in blocks if holdout.held(block)]
        self.held = self.readers.leader_does(partial(self._read, set(held[:: -(-len(held) // _HELD_BLOCKS)])))
        self.loaded: dict[int, Arrays] = {}
        self.used = set(blocks)
        self.validation = self._validation()

    def prepare(self, model: MapModel) -> None:
        if model.needs_fresh_bath(self._fiducials([_pair(arrays, -1) for arrays in self.held.values()])):
            times = self.readers.leader_does(lambda: {block: arrays["time"].min() for block, arrays in self._blocks()})
            earliest = min(times[block] for block in times if self.number[block] in self.held)
            if any(time <= earliest and not self.holdout.held(block) for block, time in times.items()):
                self.used = {block for block, time in times.items() if time <= earliest}
                self.validation = self._validation()

    def _validation(self) -> Groups:
        rng, held = (
            stream(self.training.seed, Stream.NOISE),
            [b for b, number in self.number.items() if number in self.held],
        )
        rows = rng.permutation(np.concatenate([self._examples(block) for block in held]))
        return Groups.cut([(0, rows[:_HELD_EXAMPLES])], 1, rng)

    def fit(self, model: Any) -> tuple[float, float]:
        rows = [np.broadcast_arrays(a["time"], a["tau"], self.holdout.held(b) > 0) for b, a in self._blocks()]
        time, tau, held = map(np.concatenate, zip(*rows, strict=True))
        wanted, start, sides = np.zeros(len(held), bool), 0, (list[Any](), list[Any]())
        for side in (held, ~held):
            wanted[side] = model.wanted(time[side], tau[side])
        for block, arrays in self._blocks():
            for row in np.flatnonzero(wanted[start : start + block.shots]).tolist():
                sides[int(held[start])].append(_pair(arrays, row))
            start += block.shots
        return model.fit(*map(self._fiducials, sides))

    def batches(self, first_step: int) -> Iterator[Share]:
        """A map is in many examples, so it travels once: each rank gets the whole window from those that read it."""
        counts = [
            sum(len(self._examples(b)) for b in shard.blocks if not self.holdout.held(b)) for shard in self.shards
        ]
        capacity = _WINDOW_BYTES // int(4 * len(self.space.rates) * np.prod(self.space.grid.shape))
        training = self.training.model_copy(update={"group": 1})
        world, loaded = self.readers.world, tuple[Shard, ...]()
        for window in windows(self.shards, counts, capacity, training, first_step):
            if window.shards != loaded:
                loaded = window.shards
                rows = world.each_does(partial(self._load, self.readers.holding(loaded), loaded))
            for batch in window.batches([(0, rows)], training):
                yield Share.of(batch, world.rank, world.size, training.accumulate)

    def _load(self, dataset: MapDataset, shards: tuple[Shard, ...]) -> np.ndarray:
        """Gives their examples."""
        self.loaded, rows = {}, []
        for block, arrays in (pair for shard in shards for pair in dataset.read_maps(shard)):
            if not self.holdout.held(block):
                self.loaded[self.number[block]] = arrays
                rows.append(self._examples(block))
        return np.concatenate(rows)

    def batch(self, groups: Groups, device: torch.device) -> tuple[Examples, Tensor]:
        noisy, targets, numbers = [], [], []
        for block, rate, source, target in groups.records[:, 0]:
            arrays = self.held.get(block) or self.loaded[block]
            tau, rates = np.append(0, arrays["tau"]), slice(rate, rate + 1) if self.stepwise else slice(None)
            noisy.append(arrays["noisy"][source - 1, rates] if source else arrays["reference"][None])
            targets.append(arrays["noisy"][target - 1, rate] if target else arrays["reference"])
            numbers.append((tau[source], tau[target] - tau[source], self.space.rates[rate] / self.space.rates[0]))
        maps = np.array(noisy)
        columns = (maps, *np.transpose(numbers), pixel_noise(maps, self.space.shots), np.array(targets))
        *inputs, wanted = (sent(column.astype(np.float32, copy=False), device) for column in columns)
        return Examples(Pairs(*inputs), wanted), sent(groups.shots[:, None] > 0, device)

    def save(self, out: Path) -> None:
        horizon = max(arrays["tau"].max() for _, arrays in self._blocks())
        conditions = self.dataset.conditions[list(self.dataset.manifest.splits["train"])]
        write_arrays(out / SEEN, {"horizon": np.array(horizon), "conditions": conditions})

    def _read(self, blocks: set[Block]) -> dict[int, Arrays]:
        shards = (shard for shard in self.shards if blocks & set(shard.blocks))
        return {
            self.number[b]: arrays for shard in shards for b, arrays in self.dataset.read_maps(shard) if b in blocks
        }

    def _blocks(self) -> Iterator[tuple[Block, Arrays]]:
        return (pair for shard in self.shards for pair in self.dataset.read_maps(shard))

    def _examples(self, block: Block) -> np.ndarray:
        rows = _pairing(block.shots, len(self.space.rates) if self.stepwise else 0)
        return np.column_stack([np.full(len(rows), self.number[block]), rows])[: None if block in self.used else 0]

    def _fiducials(self, pairs: list[Any]) -> Fiducials:
        noisy, tau, reference, time = map(np.array, zip(*pairs, strict=True))
        return Fiducials(Maps(self.space, noisy, tau, fiducial=True), reference, time)


def _pair(arrays: Arrays, row: int) -> tuple[np.ndarray, ...]:
    return arrays["noisy"][row].copy(), arrays["tau"][row], arrays["reference"], arrays["time"][row]


@lru_cache
def _pairing(durations: int, rates: int) -> np.ndarray:
    """Each duration against the reference or, for so many `rates` one at a time, against every other duration."""
    if not rates:
        return np.array([(0, source, 0) for source in range(1, durations + 1)])
    return np.array([(rate, *ends) for rate in range(rates) for ends in permutations(range(durations + 1), 2)])
