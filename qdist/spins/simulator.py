"""Shots and exact labels of a recipe's states."""

from collections.abc import Callable
from functools import partial

import numpy as np

from qdist.errors import QdistError
from qdist.mps.density_chain import DensityChain
from qdist.mps.sampling import MpsSampler
from qdist.mps.state import Mps
from qdist.seeds import Stream, stream
from qdist.spins.local_sampling import random_axes, shots_along
from qdist.spins.recipe import StateSource


class Simulator:
    """It keeps the last state solved, since a state's blocks of shots come one after another."""

    def __init__(self, recipe: StateSource, conditions: np.ndarray) -> None:
        self.recipe, self.conditions = recipe, conditions
        self._solved: int | None = None
        self._kept = 1 - recipe.experiment.noise.depolarising

    def shots(self, condition: int, start: int, count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Records (count, L) of one condition from its shot `start` on, and the labels of its state."""
        if condition != self._solved:
            self._solve(condition)
        rng = stream(self.recipe.experiment.seed, Stream.SHOTS, condition, start)
        experiment, space = self.recipe.experiment, self.recipe.space
        if space.has_local_bases:
            settings = np.arange(start, start + count) // experiment.shots_per_setting
            axes = random_axes(experiment.seed, condition, settings, space.sites)
            return shots_along(self._parts, axes, space.measurement, self._kept, rng), self._labels
        records = np.empty((count, self.recipe.space.sites), np.uint8)
        for sites, sampler in self._samplers:
            records[:, sites] = sampler(count, rng)
        return records, self._labels

    def _solve(self, condition: int) -> None:
        try:
            state = self.recipe.state(condition, self.conditions[condition])
        except QdistError as error:
            raise QdistError(f"condition {condition}: {error}") from None
        effects, self._parts = self.recipe.space.measurement.effects(self._kept), list(state.parts())
        self._samplers = [(sites, _sampler(part, effects[sites])) for sites, part in self._parts]
        self._labels = state.labels(self._kept)
        self._solved = condition


def _sampler(state: Mps | DensityChain, effects: np.ndarray) -> Callable[[int, np.random.Generator], np.ndarray]:
    return partial(state.shots, effects) if isinstance(state, DensityChain) else MpsSampler(state, effects)
