"""Writing a dataset on the pool: what `generate` and `sample` share."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from qdist.errors import QdistError
from qdist.files import sha256_of
from qdist.outputs import OutputFolder
from qdist.pool.actors import map_on_pool
from qdist.pool.cluster import check_workers
from qdist.pool.nodes import Needs
from qdist.progress import progress
from qdist.shards.dataset import Dataset
from qdist.shards.manifest import Shard
from qdist.shards.writer import ShardPlan, write_dataset, write_shard
from qdist.storage import STAMP


class ShotSource(Protocol):
    @property
    def conditions(self) -> np.ndarray: ...

    def shots(self, condition: int, start: int, count: int) -> tuple[Any, dict[str, np.ndarray]]:
        """Records (count, L) of one condition from its shot `start` on, and its labels if there are any."""


def array_sha256(array: np.ndarray) -> str:
    return sha256_of(str(array.shape), array)


def write_on_pool(
    folder: OutputFolder,
    plans: list[ShardPlan],
    source: Callable[[], ShotSource],
    workers: int | None,
    needs: Needs,
    **about: Any,
) -> Dataset:
    """Each actor makes one `source` and writes whole shards from it. `about` goes to `write_dataset`."""

    def write(missing: list[ShardPlan]) -> Iterator[Shard]:
        total = sum(block.shots for plan in missing for block in plan.blocks)
        with progress(None, folder.identity["command"], "shot", total=total, unit_scale=True, delay=0) as bar:
            for shard in map_on_pool(
                source, partial(_write, folder.path), missing, workers, replace(needs, writes=folder.path)
            ):
                bar.update(shard.shots)
                yield shard

    check_workers(workers)
    with folder.claimed() as path:
        return write_dataset(path, plans, write, **about)


def _write(folder: Path, source: ShotSource, plan: ShardPlan) -> Shard:
    if not (folder / STAMP).exists():  # a node that joined after the others were checked
        raise QdistError(f"a Ray node cannot see --out {folder}; choose a folder that all nodes share.")
    return write_shard(
        folder, plan, source.conditions, lambda block: source.shots(block.condition, block.start, block.shots)
    )
