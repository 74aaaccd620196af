"""Drawing a trained model's samples, and streaming them into the estimator."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from functools import partial, reduce
from itertools import pairwise, starmap
from operator import add

import numpy as np

from qdist.errors import QdistError
from qdist.inference.loaded import LoadedModel, ModelShots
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
_REMEMBERED_TOKENS = 1 << 28
_STRETCHES, _LONGEST_STRETCH = 128, 64
"""A job is cut into about so many stretches, of at most so many blocks."""


def sampled_estimates(
    source: ModelShots, sizes: Sequence[Sequence[int]], estimator: ShadowEstimator, workers: int | None
) -> list[list[Estimates]]:
    """For each condition, the estimates from its first n samples, for each n of its rising `sizes`.

    Samples are tallied where they are drawn, and few if any are kept, so memory does not grow with their number.
    A model that remembers what it has `drawn` draws only where it has too few.
    """
    total = sum(row[-1] for row in sizes)
    if total > MAX_SHOTS:
        raise QdistError(f"{total:,} samples is past the limit of {MAX_SHOTS:,}; ask for fewer.")
    counts = [row[-1] for row in sizes]
    results: Generator[tuple[Tally, np.ndarray] | Estimates, None, None]
    if _has_room(source.loaded, total):
        blocks = cut_into_blocks(sizes)
        results = _tallies_of_remembered(source, counts, blocks, estimator, workers)
    else:
        blocks = cut_into_stretches(sizes)
        results = _counted(work_on_blocks(source, partial(_tally, estimator, counts), blocks, workers), blocks)
    found: list[list[Estimates]] = [[] for _ in sizes]
    with closing(results):
        for block, result in zip(blocks, results, strict=True):
            if not isinstance(result, tuple):
                found[block.condition].append(result)
                continue
            tally, records = result
            if block.start == 0:
                running, kept = tally, [records]
            else:
                running = running + tally
                kept += [records] if len(records) else []
            if running.shots in sizes[block.condition]:
                found[block.condition].append(estimator.finish(running, kept))
    return found


def cut_into_blocks(sizes: Sequence[Sequence[int]], longest: int = BLOCK_SHOTS) -> list[Block]:
    return [
        Block(condition=condition, start=start, shots=stop - start)
        for condition, row in enumerate(sizes)
        for start, stop in pairwise(sorted({*range(0, row[-1], longest), *row}))
    ]


def cut_into_stretches(sizes: Sequence[Sequence[int]]) -> list[Block]:
    """Runs of blocks whose results a worker adds up, so that few travel. They do not depend on the workers."""
    blocks = sum(row[-1] for row in sizes) / BLOCK_SHOTS
    return cut_into_blocks(sizes, BLOCK_SHOTS * int(np.clip(np.ceil(blocks / _STRETCHES), 1, _LONGEST_STRETCH)))


def records_in(source: ModelShots, stretch: Block) -> Iterator[tuple[int, np.ndarray]]:
    """Each of its blocks' first number, and records."""
    end = stretch.start + stretch.shots
    inner = range(stretch.start // BLOCK_SHOTS * BLOCK_SHOTS + BLOCK_SHOTS, end, BLOCK_SHOTS)
    for start, stop in pairwise([stretch.start, *inner, end]):
        yield start, source.shots(stretch.condition, start, stop - start)[0]


def work_on_blocks[T](
    source: ModelShots, work: Callable[[ModelShots, Block], T], blocks: list[Block], workers: int | None
) -> Generator[T, None, None]:
    tokens = sum(block.shots for block in blocks) * source.loaded.run.space.sites
    return source.map(work, blocks, workers, is_small=tokens <= _SMALL_JOB_TOKENS)


def _counted[T](results: Generator[T, None, None], blocks: list[Block]) -> Generator[T, None, None]:
    """With a bar of the samples drawn."""
    total = sum(block.shots for block in blocks)
    with closing(results), progress(None, "sample", "shot", total=total, unit_scale=True, delay=1, smoothing=0) as bar:
        for block, result in zip(blocks, results, strict=True):
            bar.update(block.shots)
            yield result


def _has_room(loaded: LoadedModel, samples: int) -> bool:
    if loaded.drawn is None:
        return False
    return max(samples, sum(map(len, loaded.drawn.values()))) * loaded.space.sites <= _REMEMBERED_TOKENS


def _tallies_of_remembered(
    source: ModelShots, counts: list[int], blocks: list[Block], estimator: ShadowEstimator, workers: int | None
) -> Generator[tuple[Tally, np.ndarray], None, None]:
    drawn, keys = source.loaded.drawn, [np.asarray(row, float).tobytes() for row in source.conditions]
    assert drawn is not None
    lacking = [block for block in blocks if len(drawn.get(keys[block.condition], ())) < counts[block.condition]]
    parts = defaultdict(list)
    if lacking:
        with closing(_counted(work_on_blocks(source, _records, lacking, workers), lacking)) as results:
            for block, records in zip(lacking, results, strict=True):
                parts[block.condition].append(records)
    for condition in sorted(parts, key=counts.__getitem__):  # a row may come twice
        drawn[keys[condition]] = np.concatenate(parts.pop(condition))
    for block in blocks:
        records = drawn[keys[block.condition]][block.start : block.start + block.shots]
        yield estimator.tally(records), records


def _records(source: ModelShots, block: Block) -> np.ndarray:
    return source.shots(block.condition, block.start, block.shots)[0]


def _tally(
    estimator: ShadowEstimator, counts: list[int], source: ModelShots, stretch: Block
) -> tuple[Tally, np.ndarray] | Estimates:
    """With the records that are to be kept; or, of all `counts` of a condition's samples, the estimates."""
    kept: list[np.ndarray] = []

    def tally(start: int, records: np.ndarray) -> Tally:
        is_kept = estimator.needs_shots and start * records.shape[1] < _KEPT_TOKENS
        kept.append(records if is_kept else records[:0].copy())
        return estimator.tally(records)

    total = reduce(add, starmap(tally, records_in(source, stretch)))
    if stretch.shots == counts[stretch.condition]:
        return estimator.finish(total, [np.concatenate(kept)])
    return total, np.concatenate(kept)
