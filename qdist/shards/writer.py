"""Laying shots out in shards, and writing them so that an interrupted job loses nothing."""

import io
import json
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import atomic, write_arrays, write_file
from qdist.schema.axes import TOKEN
from qdist.schema.maps import MapSpace
from qdist.schema.space import RecordSpace
from qdist.shards.dataset import Dataset, damage
from qdist.shards.local_bases import as_arrays
from qdist.shards.manifest import CONDITIONS, MANIFEST, Block, Manifest, Origin, Shard, Split, file_sha256, labels_path
from qdist.shards.tars import tar_writer
from qdist.storage import remove_folder

BLOCK_SHOTS = 4096
SHARD_BYTES = 16 << 20
MAX_SHOTS = 10**9
_RECEIPTS = ".receipts"


@dataclass(frozen=True)
class ShardPlan:
    name: str
    split: Split
    blocks: tuple[Block, ...]


def plan_shards(
    train_shots: Sequence[int], test_shots: Sequence[int], sites: int, blocks_per_shard: int
) -> list[ShardPlan]:
    """The layout for so many shots of each condition. It depends on the data alone, never on the workers."""
    if (total := sum(train_shots) + sum(test_shots)) > MAX_SHOTS:
        raise QdistError(f"{total:,} shots is past the limit of {MAX_SHOTS:,} a dataset; split the job.")
    size = min(blocks_per_shard, max(1, SHARD_BYTES // (sites * min(BLOCK_SHOTS, max(*train_shots, *test_shots)))))
    plans = []
    layout: dict[Split, Any] = {"train": (train_shots, [0] * len(train_shots)), "test": (test_shots, train_shots)}
    for split, (counts, offsets) in layout.items():
        blocks = [
            Block(condition=condition, start=offset + start, shots=min(BLOCK_SHOTS, count - start))
            for condition, (count, offset) in enumerate(zip(counts, offsets, strict=True))
            for start in range(0, count, BLOCK_SHOTS)
        ]
        plans += in_shards(split, blocks, size)
    return plans


def in_shards(split: Split, blocks: Sequence[Block], size: int) -> list[ShardPlan]:
    return [
        ShardPlan(f"{split}-{number:06d}.tar", split, tuple(blocks[first : first + size]))
        for number, first in enumerate(range(0, len(blocks), size))
    ]


def write_shard(
    folder: Path,
    plan: ShardPlan,
    conditions: np.ndarray,
    draw: Callable[[Block], tuple[np.ndarray | dict[str, np.ndarray], dict[str, np.ndarray]]],
) -> Shard:
    """`draw` gives a block's records (M, L), or its arrays by name, and its condition's labels, if any."""
    labelled: dict[int, dict[str, np.ndarray]] = {}
    with atomic(folder / plan.name) as stream, tar_writer(stream) as tar:
        for block in plan.blocks:
            records, labels = draw(block)
            if not isinstance(records, dict):
                records = as_arrays(records) if records.dtype == TOKEN else {"records": records}
            arrays = records | {"conditions": conditions[block.condition]}
            tar.write({"__key__": block.key} | {f"{name}.npy": _npy(array) for name, array in arrays.items()})
            if labels and block.start == 0:
                labelled[block.condition] = labels
    if labelled:
        rows = list(labelled.values())
        stacked = {name: np.stack([row[name] for row in rows]) for name in rows[0]}
        write_arrays(labels_path(folder, plan.name), {"index": list(labelled), **stacked}, compress=True)
    shard = Shard(
        name=plan.name,
        split=plan.split,
        shots=sum(block.shots for block in plan.blocks),
        sha256=file_sha256(folder / plan.name),
        labels_sha256=file_sha256(labels_path(folder, plan.name)) if labelled else None,
        blocks=plan.blocks,
    )
    write_file(folder / _RECEIPTS / f"{plan.name}.json", shard.model_dump_json())
    return shard


def write_dataset(
    folder: Path,
    plans: Sequence[ShardPlan],
    write: Callable[[list[ShardPlan]], Iterable[Shard]],
    *,
    space: RecordSpace | MapSpace,
    conditions: np.ndarray,
    origin: Origin,
    recipe: dict[str, Any],
    seed: int | None,
    notes: Sequence[str] = (),
    jobs: Sequence[np.ndarray] = (),
) -> Dataset:
    """Have `write` make the shards that are missing or damaged, then write the manifest last."""
    shards = {shard.name: shard for shard in _claimed_shards(folder) if not damage(folder, shard, labels=True)}
    if missing := [plan for plan in plans if plan.name not in shards]:
        shards |= {shard.name: shard for shard in write(missing)}
    _write_if_changed(folder / CONDITIONS, _npy(conditions))
    manifest = Manifest(
        kind="maps" if isinstance(space, MapSpace) else "records",
        notes=tuple(notes),
        jobs={condition: tuple(starts.tolist()) for condition, starts in enumerate(jobs) if len(starts) > 1},
        origin=origin,
        recipe=recipe,
        seed=seed,
        space=space,
        conditions_sha256=file_sha256(folder / CONDITIONS),
        splits={
            split: tuple(sorted({b.condition for plan in plans if plan.split == split for b in plan.blocks}))
            for split in ("train", "test")
        },
        shards=tuple(shards[plan.name] for plan in plans),
    )
    _write_if_changed(
        folder / MANIFEST, manifest.model_dump_json(indent=1, exclude=set() if notes else {"notes"}).encode()
    )
    remove_folder(folder / _RECEIPTS)
    return Dataset.open(folder)


def _claimed_shards(folder: Path) -> list[Shard]:
    """What earlier attempts say they wrote."""
    claims = []
    try:
        claims += [json.loads(path.read_bytes()) for path in sorted((folder / _RECEIPTS).glob("*.json"))]
        if (folder / MANIFEST).exists():
            claims += json.loads((folder / MANIFEST).read_bytes())["shards"]
        return [Shard.model_validate(claim) for claim in claims]
    except (ValueError, KeyError, TypeError):
        return []  # the account itself is damaged, so nothing is taken on trust


def _write_if_changed(path: Path, content: bytes) -> None:
    if not path.exists() or path.read_bytes() != content:
        write_file(path, content)


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, np.ascontiguousarray(array), allow_pickle=False)
    return buffer.getvalue()
