"""Drawing a trained model's samples, and streaming them into the estimator."""

from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from functools import partial
from itertools import pairwise
from typing import Any, TypeVar

import numpy as np
from pydantic import Field
from tqdm.auto import tqdm

from qdist.errors import QdistError
from qdist.pool import Needs, map_on_pool
from qdist.schema.povm import MISSING
from qdist.seeds import Stream, stream
from qdist.settings import Settings
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.properties import Estimates, Properties
from qdist.shadows.tally import Tally
from qdist.shards.manifest import Block
from qdist.shards.writer import BLOCK_SHOTS, MAX_SHOTS
from qdist.training.runs import WEIGHTS, Run

Item = TypeVar("Item")
T = TypeVar("T")

_SMALL_JOB_TOKENS = 2_000_000
"""Fewer than this are drawn sooner than a cluster starts."""
_KEPT_TOKENS = 1 << 26
"""A condition's first samples, up to this size, are kept to show how the terms of an observable covary."""


class DrawSettings(Settings):
    sampler: dict[str, Any] = {}  # noqa: RUF012 (pydantic copies it)
    """Changes to the model's `sampler` settings."""
    bfloat16: bool | None = None
    """By default, where the hardware has it."""
    seed: int = Field(0, ge=0)
    sites: int | None = Field(None, ge=2)
    """Another chain length than the one trained on."""


class ModelShots:
    """A model, loaded once, that draws any block of any of these conditions.

    A `template` (L,) with unknown tokens, or an `order` of sites, needs a Born machine.
    """

    def __init__(
        self,
        run: Run,
        conditions: np.ndarray,
        settings: DrawSettings,
        template: np.ndarray | None = None,
        order: Sequence[int] = (),
    ) -> None:
        import torch

        from qdist.devices import default_device, has_bfloat16

        self.conditions, self.seed, self.device = conditions, settings.seed, default_device()
        self.model = run.load_model(settings.sampler, settings.sites).to(self.device)
        self.rows = torch.tensor(conditions, dtype=torch.float32, device=self.device)
        self.bfloat16 = has_bfloat16(self.device) if settings.bfloat16 is None else settings.bfloat16
        self.template, self.order = template, order

    def shots(self, condition: int, start: int, count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Raw shots, which are misread and lost as the machine's are."""
        rng, readout = stream(self.seed, Stream.SAMPLES, condition, start), self.model.space.readout
        records = self._complete_shots(self.rows[condition], count, rng)
        if readout and readout.is_lossy:
            lossy = readout.with_loss(records, rng)
            records = lossy if self.template is None else np.where(self.template == MISSING, lossy, records)
        return records, {}

    def _complete_shots(self, row: Any, count: int, rng: np.random.Generator) -> np.ndarray:
        import torch

        from qdist.devices import precision

        space = self.model.space
        if self.template is not None or self.order:
            return self.model.distribution(row).sample(count, rng, self.template, self.order)
        with torch.inference_mode(), precision(self.device, self.bfloat16):
            drawn = self.model.sample(row, count, torch.Generator(self.device).manual_seed(int(rng.integers(1 << 62))))
        if drawn.shape != (count, space.sites):
            raise QdistError(
                f"the model's sample() returned shape {tuple(drawn.shape)}; it must return (shots, sites)."
            )
        records = space.check_records(drawn.cpu().numpy(), "the model's sample")
        return space.alphabet.closed(records) if space.alphabet else records

    def read_out(self, condition: int, properties: Properties) -> Estimates:
        import torch

        with torch.inference_mode():
            return self.model.read_out(self.rows[condition], properties)


def sampled_estimates(
    run: Run,
    conditions: np.ndarray,
    sizes: Sequence[Sequence[int]],
    estimator: ShadowEstimator,
    settings: DrawSettings,
    workers: int | None,
) -> list[list[Estimates]]:
    """For each condition, the estimates from its first n samples, for each n of its rising `sizes`.

    Samples are tallied where they are drawn, and few if any are kept, so memory does not grow with their number.
    """
    total = sum(row[-1] for row in sizes)
    if total > MAX_SHOTS:
        raise QdistError(f"{total:,} samples is past the limit of {MAX_SHOTS:,}; ask for fewer.")
    blocks = cut_into_blocks(sizes)
    tallies = work_on_blocks(run, conditions, settings, partial(_tally, estimator), blocks, workers)
    found: list[list[Estimates]] = [[] for _ in sizes]
    with closing(tallies), tqdm(desc="sample", total=total, unit="shot", unit_scale=True, delay=1, smoothing=0) as bar:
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


def work_on_blocks(
    run: Run,
    conditions: np.ndarray,
    settings: DrawSettings,
    work: Callable[[ModelShots, Block], T],
    blocks: list[Block],
    workers: int | None,
) -> Generator[T, None, None]:
    small = sum(block.shots for block in blocks) * run.space.sites <= _SMALL_JOB_TOKENS
    return map_with_model(partial(ModelShots, run, conditions, settings), work, blocks, workers, small=small)


def map_with_model(
    source: partial[ModelShots],
    work: Callable[[ModelShots, Item], T],
    items: Sequence[Item],
    workers: int | None,
    *,
    small: bool,
) -> Generator[T, None, None]:
    """On the pool or, for a `small` job that asks for no workers, in this process."""
    if workers is None and small:
        yield from map(partial(work, source()), items)
    else:
        yield from map_on_pool(source, work, items, workers, needs_of(source.args[0]))


def needs_of(run: Run) -> Needs:
    return Needs(reads=(run.path / WEIGHTS,), classes=(run.config.model_name,))


def _tally(estimator: ShadowEstimator, source: ModelShots, block: Block) -> tuple[Tally, np.ndarray]:
    """With the block's records, if they are to be kept."""
    records = source.shots(block.condition, block.start, block.shots)[0]
    is_kept = estimator.terms.covary and block.start * records.shape[1] < _KEPT_TOKENS
    return estimator.tally(records), records if is_kept else records[:0].copy()
