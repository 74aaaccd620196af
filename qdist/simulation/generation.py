"""A simulation that has passed every check, and has not touched the disk yet."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from qdist.bosons.recipe import MapRecipe
from qdist.errors import QdistError
from qdist.evolution.circuit import Circuit
from qdist.evolution.quench import Quench, Trajectories
from qdist.extensions import source_hash
from qdist.files import sha256_of
from qdist.formats.base import plain_geometry
from qdist.formats.conditions import Conditions, read_array, read_conditions, whole_table
from qdist.mps.state import Mps
from qdist.outputs import OutputFolder, PathLike
from qdist.pool import Needs
from qdist.pool.sharding import ShotSource, array_sha256, write_on_pool
from qdist.schema.geometry import MAX_SITES
from qdist.schema.layout import laid_out
from qdist.shards.dataset import Dataset
from qdist.shards.manifest import Block, Split
from qdist.shards.writer import BLOCK_SHOTS, ShardPlan, in_shards, plan_shards
from qdist.simulation.recipes import AnyRecipe
from qdist.spins.ground_state import plan
from qdist.spins.recipe import GivenStates, Measuring, Recipe, StateSource
from qdist.spins.simulator import Simulator


@dataclass(frozen=True)
class Generation:
    space: Any
    conditions: np.ndarray
    recipe: dict[str, Any]
    """Resolved, for the manifest."""
    plans: list[ShardPlan]
    source: Callable[[], ShotSource]
    family_source_sha256: str | None = None
    notes: Sequence[str] = ()

    @classmethod
    def checked(cls, recipe: AnyRecipe, given: Conditions | None) -> "Generation":
        if isinstance(recipe, MapRecipe):
            return _of_maps(recipe, given)
        rows, tests = recipe.draw_conditions() if given is None else (read_conditions(given, recipe.space.geometry), 0)
        if isinstance(recipe, Quench):
            return _of_quench(recipe, rows, tests)
        return (
            _of_circuit(recipe, rows, tests) if isinstance(recipe, Circuit) else _of_ground_states(recipe, rows, tests)
        )

    @classmethod
    def of_states(cls, states: Sequence[Mps], given: Conditions | None, measuring: Measuring) -> "Generation":
        """All are for training. Without conditions, several are told apart by their number, `state`."""
        sizes = {state.sites for state in states}
        if len(sizes) > 1 or max(sizes) > MAX_SITES:
            raise QdistError(f"the states have {sorted(sizes)} sites; give states of one size, up to {MAX_SITES:,}.")
        numbered = {"state": np.arange(len(states))} if len(states) > 1 else np.zeros((1, 0))
        table = whole_table(numbered if given is None else given, len(states))
        geometry = laid_out(plain_geometry(sizes.pop(), table.columns), None, None)
        recipe = GivenStates(measuring, states, measuring.space(geometry, ()))
        resolved = measuring.model_dump(mode="json") | {"condition_names": table.names}
        resolved["set_of_states_sha256"] = sha256_of(*(array_sha256(t) for state in states for t in state.tensors))
        plans, source = _plan_shots(recipe, len(states), 0), partial(Simulator, recipe, table.values)
        return cls(recipe.space, table.values, resolved, plans, source)

    def blocks(self, split: Split) -> list[Block]:
        return [block for plan in self.plans if plan.split == split for block in plan.blocks]

    def folder(self, out: PathLike) -> OutputFolder:
        identity = {"command": "generate", **self.recipe, "set_of_conditions_sha256": array_sha256(self.conditions)}
        return OutputFolder.checked(out, identity | {"family_source_sha256": self.family_source_sha256})

    def run(self, out: PathLike, workers: int | None) -> Dataset:
        about = {"space": self.space, "conditions": self.conditions, "recipe": self.recipe, "seed": self.recipe["seed"]}
        about |= {"origin": "simulated", "notes": self.notes}
        return write_on_pool(self.folder(out), self.plans, self.source, workers, Needs(uses_gpus=False), **about)


def _of_ground_states(recipe: Recipe, conditions: np.ndarray, tests: int) -> Generation:
    space = recipe.space
    plan(recipe.family.hamiltonian(conditions[0]), space.sites, recipe.experiment.solver)
    plans, source = _plan_shots(recipe, len(conditions), tests), partial(Simulator, recipe, conditions)
    return Generation(space, conditions, recipe.resolved(), plans, source, source_hash(type(recipe.family)))


def _of_quench(recipe: Quench, conditions: np.ndarray, tests: int) -> Generation:
    """A shard has all the times of a Hamiltonian, so that only one actor evolves under it; unless there is only one."""
    states = Trajectories(recipe, conditions)
    times = states.times_of(conditions[0])
    together = (conditions[: len(conditions) - tests, :-1] == conditions[0, :-1]).all(1).sum()
    blocks = int(together) * -(-recipe.experiment.shots // BLOCK_SHOTS) if len(times) < len(conditions) else 0
    plans, source = _plan_shots(states, len(conditions), tests, blocks), partial(Simulator, states, conditions)
    return Generation(recipe.space, conditions, recipe.resolved(), plans, source, source_hash(type(recipe.family)))


def _of_circuit(recipe: Circuit, conditions: np.ndarray, tests: int) -> Generation:
    recipe.program.gates(conditions[0])
    plans, shots = _plan_shots(recipe, len(conditions), tests), recipe.experiment.shots
    if not recipe.program.inputs:
        tested = int(shots * recipe.experiment.test_fraction)
        plans = plan_shards([shots - tested], [tested], recipe.space.sites, max(16, shots // BLOCK_SHOTS // 2000))
    return Generation(recipe.space, conditions, recipe.resolved(), plans, partial(Simulator, recipe, conditions))


def _plan_shots(recipe: StateSource, states: int, tests: int, least_blocks: int = 0) -> list[ShardPlan]:
    """Enough shards to keep the workers evenly busy, and no more than a few thousand."""
    shots, trained = recipe.experiment.shots, np.arange(states) < states - tests
    blocks_per_shard = max(least_blocks or 4, states * (1 + shots // 4096) // 2000)
    return plan_shards((shots * trained).tolist(), (shots * ~trained).tolist(), recipe.space.sites, blocks_per_shard)


def _of_maps(recipe: MapRecipe, given: Conditions | None) -> Generation:
    from qdist.bosons.simulator import MapSimulator

    conditions, tests = recipe.draw_conditions() if given is None else (recipe.rows_of(read_array(given)), 0)
    (levels, outside), times, trained = recipe.survey(conditions), recipe.times, len(conditions) - tests
    count, references = len(times.durations), range(len(times.references))
    pairs = [Block(condition=state, start=count * k, shots=count) for state in range(trained) for k in references]
    tested = [Block(condition=state, start=0, shots=len(times.tests)) for state in range(trained, len(conditions))]
    plans = in_shards("train", pairs, len(references)) + in_shards("test", tested, 8)
    notes = [f"up to {outside:.1%} of a state's mass lies outside the grid"]
    source = partial(MapSimulator, recipe, conditions, levels, trained)
    return Generation(recipe.space, conditions, recipe.resolved(), plans, source, notes=notes)
