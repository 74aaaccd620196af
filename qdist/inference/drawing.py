"""Drawing a trained model's samples, and streaming them into the estimator."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise

import numpy as np

from qdist.errors import QdistError
from qdist.inference.loaded import ModelShots
from qdist.progress import progress
from qdist.schema.estimate import Estimates
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.tally import Tally
from qdist.shards.manifest import Block
from qdist.shards.writer import BLOCK_SHOTS, MAX_SHOTS

_SMALL_JOB_TOKENS = 2_000_000
"""Fewer than this are drawn sooner than a cluster starts."""
_KEPT_TOKENS = 1 << 26
"""A condition's first samples, up to this size, are kept for what an estimator cannot get from their tally."""


def sampled_estimates(
    source: ModelShots, sizes: Sequence[Sequence[int]], estimator: ShadowEstimator, workers: int | None
) -> list[list[Estimates]]:
    """For each condition, the estimates from its first n samples, for each n of its rising `sizes`.

    Samples are tallied where they are drawn, and few if any are kept, so memory does not grow with their number.
    """
    total = sum(row[-1] for row in sizes)
    if total > MAX_SHOTS:
        raise QdistError(f"{total:,} samples is past the limit of {MAX_SHOTS:,}; ask for fewer.")
    blocks = cut_into_blocks(sizes)
    tallies = work_on_blocks(source, partial(_tally, estimator), blocks, workers)
    found: list[list[Estimates]] = [[] for _ in sizes]
    with closing(tallies), progress(None, "sample", "shot", total=total, unit_scale=True, delay=1, smoothing=0) as bar:
        for block, (tally, records) in zip(blocks, tallies, strict=True):
            if block.start == 0:
                running, kept = tally, [records]
            else:
                running = running + tally
                kept += [records] if len(records) else []
            bar.update(block.shots)
            if running.shots in sizes[block.condition]:
                found[block.condition].append(estimator.finish(running, kept))
    return found


def cut_into_blocks(sizes: Sequence[Sequence[int]]) -> list[Block]:
    return [
        Block(condition=condition, start=start, shots=stop - start)
        for condition, row in enumerate(sizes)
        for start, stop in pairwise(sorted({*range(0, row[-1], BLOCK_SHOTS), *row}))
    ]


def work_on_blocks[T](
    source: ModelShots, work: Callable[[ModelShots, Block], T], blocks: list[Block], workers: int | None
) -> Generator[T, None, None]:
    tokens = sum(block.shots for block in blocks) * source.loaded.run.space.sites
    return source.map(work, blocks, workers, is_small=tokens <= _SMALL_JOB_TOKENS)


def _tally(estimator: ShadowEstimator, source: ModelShots, block: Block) -> tuple[Tally, np.ndarray]:
    """With the block's records, if they are to be kept."""
    records = source.shots(block.condition, block.start, block.shots)[0]
    is_kept = estimator.needs_shots and block.start * records.shape[1] < _KEPT_TOKENS
    return estimator.tally(records), records if is_kept else records[:0].copy()
