"""`qdist generate`: a recipe becomes a dataset of simulated shots."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from qdist.extensions import source_hash
from qdist.jobs.conditions import Conditions, read_conditions
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.jobs.recipes import read_recipe
from qdist.jobs.sharding import ShotSource, array_sha256, write_on_pool
from qdist.settings import Overrides, stated
from qdist.shards.reader import Dataset
from qdist.shards.writer import ShardPlan, plan_shards
from qdist.spins.ground_state import plan
from qdist.spins.recipe import Recipe


def generate(
    recipe: PathLike | Overrides,
    *,
    out: PathLike,
    conditions: Conditions | None = None,
    shots: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Simulate a recipe, given by name, path or mapping. Rows of `conditions` replace its draws, all for training."""
    resolved = Recipe.of(read_recipe(recipe)[0], settings, stated(shots=shots, seed=seed))
    return Generation.checked(resolved, conditions, out).run(workers)


@dataclass(frozen=True)
class Generation:
    """A simulation that has passed every check, and has not touched the disk yet."""

    recipe: Recipe
    conditions: np.ndarray
    plans: list[ShardPlan]
    folder: OutputFolder

    @classmethod
    def checked(cls, recipe: Recipe, given: Conditions | None, out: PathLike) -> "Generation":
        space, experiment = recipe.space, recipe.experiment
        conditions, tests = recipe.draw_conditions() if given is None else (read_conditions(given, space), 0)
        plan(recipe.family.hamiltonian(conditions[0]), space.sites, experiment.solver)
        trained = np.arange(len(conditions)) < len(conditions) - tests
        plans = plan_shards(
            (experiment.shots * trained).tolist(),
            (experiment.shots * ~trained).tolist(),
            space.sites,
            # Enough shards to keep the workers evenly busy, and no more than a few thousand.
            max(4, len(conditions) * (1 + experiment.shots // 4096) // 2000),
        )
        identity = {
            "command": "generate",
            **recipe.resolved(),
            "set_of_conditions_sha256": array_sha256(conditions),
            "family_source_sha256": source_hash(type(recipe.family)),
        }
        return cls(recipe, conditions, plans, OutputFolder.checked(out, identity))

    def run(self, workers: int | None) -> Dataset:
        return write_on_pool(
            self.folder,
            self.plans,
            partial(_simulator, self.recipe, self.conditions),
            workers,
            space=self.recipe.space,
            conditions=self.conditions,
            origin="simulated",
            recipe=self.recipe.resolved(),
            seed=self.recipe.experiment.seed,
        )


def _simulator(recipe: Recipe, conditions: np.ndarray) -> ShotSource:
    from qdist.spins.simulator import Simulator  # it brings torch, which only the actors need

    return Simulator(recipe, conditions)
