"""What the loop trains on: records, or fiducial pairs of maps."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from qdist.errors import QdistError
from qdist.models.capabilities import FitsShots, FitsTimes
from qdist.models.records.base import Batch, ModelOfRecords
from qdist.properties.asked import Properties
from qdist.properties.observable import Observable
from qdist.schema.estimate import Estimate
from qdist.schema.pauli import PauliSum
from qdist.seeds import Stream, stream
from qdist.shards.dataset import RecordDataset
from qdist.training.batches import Groups, Share, record_shares
from qdist.training.holdout import Holdout, distinct_states
from qdist.training.readers import Readers
from qdist.training.seen import Seen
from qdist.training.settings import Training

_VALIDATION_GROUP = 128
_MOST_TOKENS_FITTED = 1 << 23


class Feed(Protocol):
    """Every rank makes it, and calls `prepare` and `batches`. Rank 0 alone calls `fit` and `save`."""

    validation: Groups

    def prepare(self, model: Any) -> None:
        """Show the model what it may see before training."""

    def fit(self, model: Any) -> tuple[float, float]:
        """Fit a model that takes no gradient steps. Gives its loss, and its loss on what is held out."""

    def batches(self, first_step: int) -> Iterator[Share]: ...

    def batch(self, groups: Groups, device: torch.device) -> tuple[Any, Tensor]:
        """The model's input, and which of its examples count (G, S)."""

    def save(self, out: Path) -> None:
        """Write down what the run has seen."""


class Fitted(NamedTuple):
    """A model that takes no gradient steps, with the one row of its metrics."""

    weights: dict[str, Tensor]
    row: dict[str, Any]

    @classmethod
    def of(cls, model: Any, feed: Feed) -> "Fitted":
        start, (loss, validation_loss) = time.perf_counter(), feed.fit(model)
        row = {"step": 1, "loss": loss, "validation_loss": validation_loss, "kept": True}
        return cls(model.state_dict(), row | {"seconds": time.perf_counter() - start})


class RecordFeed:
    def __init__(
        self, dataset: RecordDataset, holdout: Holdout, training: Training, readers: Readers | None = None
    ) -> None:
        self.dataset, self.holdout, self.training = dataset, holdout, training
        self.readers = readers or Readers(dataset)
        self.held = self.readers.leader_does(partial(holdout.gather, dataset))
        size = min(_VALIDATION_GROUP, max(map(len, self.held.values())))
        self.validation = Groups.cut(self.held.items(), size, stream(training.seed, Stream.NOISE))
        self.trained_on = sorted(set(dataset.manifest.splits["train"]) - holdout.conditions)
        readout = dataset.space.readout
        self.lossy = readout if readout and readout.is_lossy else None

    def prepare(self, model: ModelOfRecords) -> None:
        if self.lossy and not model.takes_missing:
            raise QdistError("the calibration shows lost qubits, which this model cannot train on; use --model born.")
        records = self.readers.leader_does(partial(self.holdout.some_training_shots, self.dataset))
        model.prepare(self.dataset.conditions[self.trained_on], records)

    def fit(self, model: Any) -> tuple[float, float]:
        return self._fit_to_shots(model) if isinstance(model, FitsShots | FitsTimes) else self._fit_to_moments(model)

    def _fit_to_shots(self, model: Any) -> tuple[float, float]:
        rng, dataset = stream(self.training.seed, Stream.SHUFFLE), self.dataset
        shots = self._shots_of_each_state()
        evened = [self.lossy.evened(records, rng) if self.lossy else records for records in shots.values()]
        if isinstance(model, FitsTimes):
            model.fit_times(dataset.conditions[list(shots)], list(map(rng.permutation, evened)), self._moments, rng)
        else:
            model.fit_shots(evened[0], rng)
        each = -(-2048 // len(shots))
        some = Groups.cut(
            [(row, rng.permutation(records)[:each]) for row, records in shots.items()], min(each, 512), rng
        )
        load = partial(self.batch, device=torch.device("cpu"))
        loss, held_out = (groups.each(model.negative_log_likelihood, load).mean() for groups in (some, self.validation))
        return float(loss), float(held_out)

    def _shots_of_each_state(self) -> dict[int, np.ndarray]:
        """Those that are not held out, or a like share of them, by the first condition that is of that state."""
        dataset, (ids, states), parts = self.dataset, distinct_states(self.dataset), defaultdict(list)
        firsts = dict(zip(ids.tolist(), ids[np.unique(states, return_index=True)[1]][states].tolist(), strict=True))
        share = _MOST_TOKENS_FITTED / (dataset.shots("train").sum() * dataset.space.sites)
        for block, records in dataset.blocks("train"):
            part = self.holdout.split(block, records)[0]  # shuffled
            parts[firsts[block.condition]].append(part[: int(np.ceil(share * len(part)))])
        return {condition: np.concatenate(own) for condition, own in parts.items()}

    def _moments(self, records: np.ndarray, strings: PauliSum) -> Estimate:
        from qdist.shadows.estimator import ShadowEstimator  # it brings Numba

        properties = Properties(tuple(Observable(PauliSum((term,))) for term in strings.terms))
        return ShadowEstimator(self.dataset.space, properties, checked=False)(records)[Observable.name]

    def _fit_to_moments(self, model: Any) -> tuple[float, float]:
        from qdist.shadows.estimator import ShadowEstimator  # it brings Numba
        from qdist.shadows.streaming import Totals

        dataset, estimator = self.dataset, ShadowEstimator(self.dataset.space)
        model.check_size(len(dataset.manifest.splits["train"]))
        tallies = ((block.condition, estimator.tally(records)) for block, records in dataset.blocks("train"))
        totals = Totals(dataset.shots("train").tolist()).add(tallies)
        targets = {condition: model.targets(estimator.pair_paulis(tally)) for condition, tally in totals}
        model.fit(dataset.conditions[self.trained_on], np.array([targets[c] for c in self.trained_on]))

        def loss(conditions: list[int]) -> float:
            found = (
                model.targets(model.predict(torch.from_numpy(dataset.conditions[c]))) - targets[c] for c in conditions
            )
            return float(np.mean([np.square(difference).mean() for difference in found]))

        return loss(self.trained_on[:64]), loss(list(self.held))

    def batches(self, first_step: int) -> Iterator[Share]:
        return record_shares(self.readers, self.holdout, self.training, first_step)

    def batch(self, groups: Groups, device: torch.device) -> tuple[Batch, Tensor]:
        if self.lossy:  # drawn anew in each epoch, so that in the end every token is learned from
            shots = zip(groups.records, groups.seeds.tolist(), strict=True)
            evened = [self.lossy.evened(records, stream(seed, Stream.NOISE)) for records, seed in shots]
            groups = replace(groups, records=np.array(evened))
        return groups.batch(self.dataset.conditions, device)

    def save(self, out: Path) -> None:
        Seen.of(self.dataset, self.held, bool(self.holdout.conditions)).save(out)
