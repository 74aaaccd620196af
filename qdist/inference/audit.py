"""Gathering what a run's shots say of its model, on the properties that are asked for."""

from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import version

import numpy as np

from qdist.inference.loaded import LoadedModel, ModelShots
from qdist.inference.opinions import opinion
from qdist.properties.asked import Properties
from qdist.schema.conditions import FEW_CONDITIONS
from qdist.schema.estimate import Estimate
from qdist.shadows.kept import KeptShots, evenly
from qdist.training.runs import RecordRun
from qdist.uncertainty.checking import Checker, FewStates, ScatteredStates
from qdist.uncertainty.columns import Columns
from qdist.uncertainty.evidence import Comparison, Evidence, Opinion
from qdist.uncertainty.evolved import EvolvedStates
from qdist.uncertainty.familiarity import matches
from qdist.uncertainty.measuring import measure
from qdist.uncertainty.neighbours import MOST_DIRECTIONS, Sweep, directions
from qdist.uncertainty.swept import SweptStates

EVIDENCE = "evidence.npz"
_MOST_SWEPT = 256
"""A longer sweep is reduced to so many states."""
_MOST_SCATTERED = 96
"""The same of scattered conditions, besides those held out; fewer for a model that must draw samples."""
_MOST_SITES, _MOST_VALUES = 3000, 200_000
"""Over those conditions. A large system shows a shared error by its many like values, from fewer states."""
_MOST_VALUES_STORED = 500_000


@dataclass(frozen=True, eq=False)
class Audit:
    loaded: LoadedModel
    """At the length that it was trained on."""
    workers: int | None = None
    most_samples: int = 10_000

    @property
    def run(self) -> RecordRun:
        return self.loaded.run

    @cached_property
    def checks(self) -> list[LoadedModel]:
        """The models whose held-out shots show this one's error."""
        return [LoadedModel(fold, self.loaded.settings) for fold in self.run.folds] or [self.loaded]

    @cached_property
    def is_few(self) -> bool:
        """Whether too few states were measured to show how the model does on another."""
        has_unseen = self.run.checks[0].seen.held_whole
        return not has_unseen or len(np.unique(self.comparable(self.run.seen.conditions), axis=0)) < FEW_CONDITIONS

    @cached_property
    def sweep(self) -> Sweep | None:
        """The measured conditions, if they are neighbours."""
        run, names = self.run, self.run.space.geometry.condition_names
        if self.is_few or directions(self.comparable(run.seen.conditions)) > MOST_DIRECTIONS:
            return None
        if len(rows := self.comparable(self.compared.conditions)) < FEW_CONDITIONS:
            return None
        return Sweep(rows, [(names.index(f.condition), f.frequency) for f in run.config.survey.fringes])

    @property
    def is_scattered(self) -> bool:
        return not self.is_few and not self.sweep

    @cached_property
    def compared(self) -> KeptShots:
        """The states that the model is set against."""
        return self.run.shots.reduced(_MOST_SWEPT, is_line=directions(self.comparable(self.run.shots.conditions)) == 1)

    def comparable(self, conditions: np.ndarray) -> np.ndarray:
        return self.run.space.comparable(conditions)

    def states_of(self, conditions: np.ndarray) -> np.ndarray:
        """Which of the run's `shots` are of each row; −1 for none."""
        return matches(self.comparable(conditions), self.comparable(self.run.shots.conditions))

    def checker(self, columns: Columns, teachers: int | None = None) -> Checker:
        """The first columns may be the only `teachers` of the others."""
        teaching = np.arange(len(columns.traits.low)) < (teachers or np.inf)
        evidence = self._of_pairs if columns.properties.all_pairs else self._gathered(columns)
        if self.loaded.horizon:
            return EvolvedStates(evidence, columns.traits, teaching)
        if self.sweep:
            has_folds = bool(self.run.folds) and len(self.compared) == len(self.run.shots)
            return SweptStates(evidence, columns.traits, teaching, self.sweep, is_cross_validated=has_folds)
        return (FewStates if self.is_few else ScatteredStates)(evidence, columns.traits, teaching)

    def store(self) -> None:
        """When training ends: what every later prediction of all pairs would otherwise gather again."""
        states = sum(len(run.seen.held_conditions) for run in self.run.checks) + len(self.compared) * bool(self.sweep)
        if self.loaded.reads_out and states * self.run.space.sites**2 <= _MOST_VALUES_STORED:
            self._of_pairs.save(self.run.path / EVIDENCE, self._stamp)

    def compare(self, loaded: LoadedModel, shots: KeptShots, columns: Columns) -> Comparison:
        return Comparison(
            self.comparable(shots.conditions),
            Opinion.of(self._opinion(loaded, shots, columns)),
            measure(shots, columns, state_at=loaded.state_at),
        )

    def held_out(self, columns: Columns) -> Comparison:
        """Each check against the shots that gave it no gradient."""
        parts = [self._held_out_shots(check.run) for check in self.checks]
        opinions = [self._opinion(check, shots, columns) for check, shots in zip(self.checks, parts, strict=True)]
        shots, model = KeptShots.joined(parts), Opinion.of(Estimate.joined(opinions, np.concatenate))
        return Comparison(self.comparable(shots.conditions), model, measure(shots, columns))

    @cached_property
    def _of_pairs(self) -> Evidence:
        stored = Evidence.load(self.run.path / EVIDENCE, self._stamp)
        return stored or self._gathered(Columns(self.run.space, Properties()))

    @property
    def _stamp(self) -> str:
        return f"{version('qdist')}, {self.run.weights_sha256}, {sum(map(len, self.run.shots.records))} shots"

    def _gathered(self, columns: Columns) -> Evidence:
        shots, held_out = self.compared, self.held_out(columns)
        if self.is_scattered:
            most = min(_MOST_SCATTERED, _MOST_SITES // self.run.space.sites) // (1 if self.loaded.reads_out else 4)
            most = min(most, _MOST_VALUES // len(columns.traits.low))
            if min(most, len(shots)) <= len(held_out.conditions):
                return Evidence(held_out, None)
            shots = shots[evenly(len(shots), most)]
        return Evidence(held_out, self.compare(self.loaded, shots, columns))

    def _held_out_shots(self, run: RecordRun) -> KeptShots:
        if run.seen.held_whole:
            return self.run.shots[np.unique(self.states_of(run.seen.held_conditions))].reduced(_MOST_SWEPT)
        return KeptShots.without_jobs(run.seen.held_conditions, run.seen.held_records)

    def _opinion(self, loaded: LoadedModel, shots: KeptShots, columns: Columns) -> Estimate:
        # Four times the shots in samples add little to their noise.
        samples = [min(max(4 * len(records), 200), max(self.most_samples, 1000)) for records in shots.records]
        source = ModelShots(loaded, shots.conditions, loaded.settings.seed + 1)
        return columns.flat(opinion(source, columns.properties, samples, None if loaded.reads_out else self.workers))
