"""The ranks as readers of one dataset: each reads only its own shards, and hands them to a rank that needs them."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from qdist.errors import QdistError
from qdist.shards.dataset import Dataset
from qdist.shards.manifest import Shard
from qdist.training.world import World, outcome_of, result_of

_KEPT_BYTES = 512 << 20
"""A rank keeps so much of its share in memory, and reads the rest anew in each epoch."""


class Readers[D: Dataset]:
    """Every rank must make each call. A rank on its own simply reads the dataset."""

    def __init__(self, dataset: D, world: World = World()) -> None:  # noqa: B008 (it is frozen)
        self.world, self._stored, self._asking = world, dataset, threading.Lock()
        self._shards = {shard.name: shard for shard in dataset.shards("train")}
        self._owners = {name: number % world.size for number, name in enumerate(self._shards)}
        self._kept, self._room = dict[str, bytes](), _KEPT_BYTES
        self.dataset = dataset
        """Only rank 0 may read its shards, and only inside `leader_does`."""
        if world.size > 1:
            self.dataset = replace(dataset, source=self._asked_for)
            self._require_one_dataset()
            world.each_does(self._check_own)

    def leader_does[T](self, action: Callable[[], T]) -> T:
        """As `World.leader_does`, while the others hand it the shards that it reads."""
        message = outcome_of(action) if self.world.leads else None
        while isinstance(message := self.world.announced(message), _Request):
            self._contents([])
        return result_of(message)

    def holding(self, shards: Sequence[Shard]) -> D:
        """The dataset, of which this rank may read these shards."""
        if self.world.size == 1:
            return self.dataset
        return replace(self._stored, source=partial(_content_among, self._contents(shards)))

    def _asked_for(self, shard: Shard) -> bytes:
        with self._asking:
            self.world.announced(_Request())
            return _content_among(self._contents([shard]), shard)

    def _contents(self, shards: Sequence[Shard]) -> dict[str, bytes | QdistError]:
        wishes = self.world.gathered([shard.name for shard in shards])
        own = {name for names in wishes for name in names if self._owners[name] == self.world.rank}
        read = {name: outcome_of(partial(self._read, name)) for name in own}
        parcels = self.world.exchanged([{name: read[name] for name in own.intersection(names)} for names in wishes])
        return {name: content for parcel in parcels for name, content in parcel.items()}

    def _read(self, name: str) -> bytes:
        if name in self._kept:
            return self._kept[name]
        content = self._stored.content(self._shards[name])
        if len(content) <= self._room:
            self._kept[name], self._room = content, self._room - len(content)
        return content

    def _require_one_dataset(self) -> None:
        own = hashlib.sha256(self._stored.manifest.model_dump_json().encode()).digest()
        leaders = self.world.announced(own)

        def compare() -> None:
            if own != leaders:
                raise QdistError(f"{self._stored.path} holds another dataset than on rank 0; give all the same one.")

        self.world.each_does(compare)

    def _check_own(self) -> None:
        for name, shard in self._shards.items():
            if self._owners[name] == self.world.rank:
                self._stored.require_whole(shard, self._read(name))


class _Request:
    """Rank 0 wants a shard."""


def _content_among(contents: dict[str, bytes | QdistError], shard: Shard) -> bytes:
    return result_of(contents[shard.name])
