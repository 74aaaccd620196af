"""`qdist generate`: a recipe becomes a dataset of simulated shots or maps."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from pydantic import create_model

from qdist.bosons.recipe import FAMILY, MapRecipe
from qdist.extensions import source_hash
from qdist.formats.conditions import Conditions, read_array, read_conditions
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.jobs.recipes import read_recipe
from qdist.jobs.sharding import ShotSource, array_sha256, write_on_pool
from qdist.pool import Needs
from qdist.settings import Overrides, Settings, check, merge, stated
from qdist.shards.manifest import Block
from qdist.shards.reader import Dataset
from qdist.shards.writer import ShardPlan, in_shards, plan_shards
from qdist.spins.ground_state import plan
from qdist.spins.recipe import Recipe
from qdist.spins.simulator import Simulator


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
    resolved = resolve_recipe(read_recipe(recipe)[0], settings, stated(shots=shots, seed=seed))
    return Generation.checked(resolved, conditions, out).run(workers)


def resolve_recipe(*layers: Overrides | None, elsewhere: type[Settings] | None = None) -> Recipe | MapRecipe:
    """`elsewhere` has the command's other settings, which a misspelt key may have meant."""
    if str(merge(*layers).get("family")).lower() != FAMILY:
        return Recipe.of(*layers, elsewhere=elsewhere)
    bases: Any = (MapRecipe, elsewhere) if elsewhere else MapRecipe
    check(create_model("Recipe", __base__=bases), *layers, {"family": FAMILY})
    return check(MapRecipe, *layers, {"family": FAMILY})


@dataclass(frozen=True)
class Generation:
    """A simulation that has passed every check, and has not touched the disk yet."""

    plans: list[ShardPlan]
    source: Callable[[], ShotSource]
    out: PathLike
    identity: dict[str, Any]
    about: dict[str, Any]
    """For the manifest."""

    @classmethod
    def checked(cls, recipe: Recipe | MapRecipe, given: Conditions | None, out: PathLike) -> "Generation":
        if isinstance(recipe, MapRecipe):
            conditions, plans, source, notes = _plan_maps(recipe, given)
        else:
            conditions, plans, source, notes = _plan_records(recipe, given)
        resolved = recipe.resolved()
        identity = {"command": "generate", **resolved, "set_of_conditions_sha256": array_sha256(conditions)}
        identity["family_source_sha256"] = source_hash(type(recipe.family)) if isinstance(recipe, Recipe) else None
        about = {"space": recipe.space, "conditions": conditions, "recipe": resolved, "seed": resolved["seed"]}
        return cls(plans, source, out, identity, about | {"origin": "simulated", "notes": notes})

    def run(self, workers: int | None) -> Dataset:
        folder = OutputFolder.checked(self.out, self.identity)
        return write_on_pool(folder, self.plans, self.source, workers, Needs(), **self.about)


Planned = tuple[np.ndarray, list[ShardPlan], Callable[[], ShotSource], list[str]]


def _plan_records(recipe: Recipe, given: Conditions | None) -> Planned:
    space, experiment = recipe.space, recipe.experiment
    conditions, tests = recipe.draw_conditions() if given is None else (read_conditions(given, space.geometry), 0)
    plan(recipe.family.hamiltonian(conditions[0]), space.sites, experiment.solver)
    trained = np.arange(len(conditions)) < len(conditions) - tests
    plans = plan_shards(
        (experiment.shots * trained).tolist(),
        (experiment.shots * ~trained).tolist(),
        space.sites,
        # Enough shards to keep the workers evenly busy, and no more than a few thousand.
        max(4, len(conditions) * (1 + experiment.shots // 4096) // 2000),
    )
    return conditions, plans, partial(Simulator, recipe, conditions), []


def _plan_maps(recipe: MapRecipe, given: Conditions | None) -> Planned:
    from qdist.bosons.simulator import MapSimulator

    conditions, tests = recipe.draw_conditions() if given is None else (recipe.rows_of(read_array(given)), 0)
    (levels, outside), times, trained = recipe.survey(conditions), recipe.times, len(conditions) - tests
    count, references = len(times.durations), range(len(times.references))
    pairs = [Block(condition=state, start=count * k, shots=count) for state in range(trained) for k in references]
    tested = [Block(condition=state, start=0, shots=len(times.tests)) for state in range(trained, len(conditions))]
    plans = in_shards("train", pairs, len(references)) + in_shards("test", tested, 8)
    notes = [f"up to {outside:.1%} of a state's mass lies outside the grid"]
    return conditions, plans, partial(MapSimulator, recipe, conditions, levels, trained), notes
