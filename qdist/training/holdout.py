"""Which training shots are kept back for validation and for scaling error bars."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from qdist.errors import QdistError
from qdist.models.capabilities import FitsTimes
from qdist.schema.conditions import FEW_CONDITIONS
from qdist.seeds import Stream, stream
from qdist.shards.dataset import Dataset, MapDataset, RecordDataset
from qdist.shards.manifest import Block
from qdist.training.runs import RunConfig
from qdist.training.settings import Training

MAX_CONDITIONS = 64
MAX_SHOTS = 20_000


def distinct_states(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The training conditions, and which state each is. Rows with equal values are one, and must fall on one side."""
    ids = np.array(dataset.manifest.splits["train"], int)
    if not len(ids):
        raise QdistError(
            f"{dataset.path} has no training split; import shots with a smaller --test-fraction, and maps as fiducial "
            "pairs."
        )
    return ids, np.unique(dataset.comparable_conditions()[ids], axis=0, return_inverse=True)[1]


@dataclass(frozen=True)
class Holdout:
    """Whole `conditions`; or, where there are too few to spare one, a `share` of each block's shots."""

    conditions: frozenset[int]
    share: float
    seed: int

    @classmethod
    def of(cls, dataset: RecordDataset, training: Training, fold: int | None = None) -> "Holdout":
        """For one fold of a cross-validation, or for the model that is kept."""
        if not training.folds:
            return cls.choose(dataset, training.validation, training.seed)
        ids, state = distinct_states(dataset)
        if not 2 <= training.folds <= state.max() + 1:
            raise QdistError(
                f"train.folds={training.folds} needs shots of at least so many conditions; give 0, or 2 or more."
            )
        if fold is None:  # the folds give the error bars, so these shots only guard against overfitting
            return cls._of_shots(dataset, training.validation / 2, training.seed)
        # In sorted order, so that along a sweep each held-out condition has its neighbours in training.
        return cls(frozenset(ids[state % training.folds == fold].tolist()), 0.0, training.seed)

    @classmethod
    def for_run(cls, dataset: RecordDataset, config: RunConfig) -> "Holdout":
        training = config.train
        if not issubclass(config.model_class, FitsTimes):
            return cls.of(dataset, training, config.fold)
        if training.folds:
            raise QdistError(f"{config.model_name} checks itself on its later times; leave train.folds out.")
        return cls._of_shots(dataset, training.validation, training.seed)

    @classmethod
    def of_maps(cls, dataset: MapDataset, training: Training) -> "Holdout":
        if training.folds:
            raise QdistError(f"train.folds={training.folds} is for shots, and these are maps; leave it out.")
        if distinct_states(dataset)[1].max() < 1:
            raise QdistError(f"{dataset.path} has pairs of one state, and none to hold out; give two or more.")
        return cls._of_states(dataset, training.validation, training.seed)

    @classmethod
    def choose(cls, dataset: Dataset, fraction: float, seed: int) -> "Holdout":
        has_enough = distinct_states(dataset)[1].max() + 1 >= FEW_CONDITIONS
        return cls._of_states(dataset, fraction, seed) if has_enough else cls._of_shots(dataset, fraction, seed)

    @classmethod
    def _of_states(cls, dataset: Dataset, fraction: float, seed: int) -> "Holdout":
        ids, state = distinct_states(dataset)
        count = np.clip(round(fraction * (state.max() + 1)), 1, MAX_CONDITIONS)
        held = stream(seed, Stream.SPLIT).permutation(state.max() + 1)[:count]
        return cls(frozenset(ids[np.isin(state, held)].tolist()), 0.0, seed)

    @classmethod
    def _of_shots(cls, dataset: Dataset, fraction: float, seed: int) -> "Holdout":
        holdout = cls(frozenset(), min(fraction, MAX_SHOTS / dataset.shots("train").sum()), seed)
        if not any(holdout.held(block) for shard in dataset.shards("train") for block in shard.blocks):
            raise QdistError(f"{dataset.path} has too few shots to hold any out; give each condition 10 or more.")
        return holdout

    def held(self, block: Block) -> int:
        return block.shots if block.condition in self.conditions else int(self.share * block.shots)

    def split(self, block: Block, records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A block's training shots and its held-out ones."""
        if self.share:  # a lab's shots may be sorted by setting
            records = stream(self.seed, Stream.SPLIT, block.condition, block.start).permutation(records)
        return records[self.held(block) :], records[: self.held(block)]

    def gather(self, dataset: RecordDataset) -> dict[int, np.ndarray]:
        """The held-out records (M, L) of each condition, at most `MAX_SHOTS` in all."""
        limit = MAX_SHOTS // max(1, len(self.conditions))
        gathered: dict[int, np.ndarray] = {}
        lots: dict[int, np.ndarray] = {}
        for block, records in self._blocks_with_held_shots(dataset):
            if len(held := self.split(block, records)[1]):
                # Each shot draws a lot, and the lowest are kept: no part of a sorted table is then favoured.
                condition, rng = block.condition, stream(self.seed, Stream.SPLIT, block.condition, block.start, 0)
                both = np.concatenate([gathered.get(condition, held[:0]), held])
                drawn = np.append(lots.get(condition, ()), rng.random(len(held)))
                kept = np.sort(drawn.argsort()[:limit])
                gathered[condition], lots[condition] = both[kept], drawn[kept]
        return {
            c: records[stream(self.seed, Stream.SPLIT, c).permutation(len(records))] for c, records in gathered.items()
        }

    def some_training_shots(self, dataset: RecordDataset) -> np.ndarray:
        """Up to `MAX_SHOTS` that are not held out (M, L), with a like share of every block."""
        share, parts = MAX_SHOTS / dataset.shots("train").sum(), []
        for block, records in dataset.blocks("train"):
            parts.append(self.split(block, records)[0][: int(np.ceil(share * block.shots))])
        return np.concatenate(parts)[:MAX_SHOTS]

    def _blocks_with_held_shots(self, dataset: RecordDataset) -> Iterable[tuple[Block, np.ndarray]]:
        for shard in dataset.shards("train"):
            if any(map(self.held, shard.blocks)):
                yield from dataset.read(shard)
