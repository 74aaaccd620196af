"""`qdist generate`: a recipe, or given states, become a dataset of simulated shots or maps."""

from typing import Any

from qdist.formats.conditions import Conditions
from qdist.mps.quimb_states import from_quimb, is_quimb
from qdist.outputs import PathLike
from qdist.settings import Overrides, check, stated
from qdist.shards.dataset import Dataset
from qdist.simulation.generation import Generation
from qdist.simulation.recipes import read_recipe, resolve_recipe
from qdist.spins.recipe import Measuring
from qdist.stored import Home


def generate(
    recipe: Any,
    *,
    out: PathLike | None = None,
    conditions: Conditions | None = None,
    shots: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Simulate a recipe, given by name, path or mapping. Rows of `conditions` replace its draws, all for training.

    In place of a recipe it measures a quimb matrix product state, or a list of them with a row of `conditions` each.
    """
    flags, states = stated(shots=shots, seed=seed), list(recipe) if isinstance(recipe, list | tuple) else [recipe]
    if states and all(map(is_quimb, states)):
        generation = Generation.of_states(list(map(from_quimb, states)), conditions, check(Measuring, settings, flags))
    else:
        generation = Generation.checked(resolve_recipe(read_recipe(recipe)[0], settings, flags), conditions)
    home = Home(out, "dataset")
    return generation.run(home.path, workers).at(home)
