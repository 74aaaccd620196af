"""Shots and exact labels of a recipe's states."""

import os

import numpy as np

from qdist.errors import QdistError
from qdist.mps.sampling import MpsSampler
from qdist.schema import pairs
from qdist.seeds import Stream, stream
from qdist.spins.ground_state import ground_state
from qdist.spins.recipe import Recipe


class Simulator:
    """It keeps the last state solved, since a state's blocks of shots come one after another."""

    def __init__(self, recipe: Recipe, conditions: np.ndarray) -> None:
        self.recipe, self.conditions = recipe, conditions
        self._solved: int | None = None
        self.device = None
        if os.environ.get("CUDA_VISIBLE_DEVICES"):  # Ray names an actor's GPU there; only then is torch worth loading
            from qdist.devices import default_device

            self.device = default_device()

    def shots(self, condition: int, start: int, count: int) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        """Records (count, L) of one condition from its shot `start` on, and the labels of its state."""
        if condition != self._solved:
            self._solve(condition)
        rng = stream(self.recipe.experiment.seed, Stream.SHOTS, condition, start)
        records = np.empty((count, self.recipe.space.sites), np.uint8)
        for sites, sampler in self._samplers:
            records[:, sites] = sampler(count, rng)
        return records, self._labels

    def _solve(self, condition: int) -> None:
        experiment, space = self.recipe.experiment, self.recipe.space
        hamiltonian = self.recipe.family.hamiltonian(self.conditions[condition])
        try:
            state = ground_state(hamiltonian, space.sites, experiment.solver)
        except QdistError as error:
            raise QdistError(f"condition {condition}: {error}") from None
        effects = experiment.noise.effects(space.povm, space.sites)
        self._samplers = [(sites, MpsSampler(part.state, effects[sites], self.device)) for sites, part in state.parts]
        damping = experiment.noise.damping()
        paulis = state.pair_paulis() * np.outer(damping, damping)
        energy = state.energy
        if experiment.noise.depolarising:
            energy = sum(w * damping[1] ** len(string) * state.expectation(string) for w, string in hamiltonian.terms)
        self._labels = {
            "energy": np.array(energy),
            "correlation": pairs.correlation(paulis),
            "renyi2": -np.log(pairs.purity(paulis)),
            "density": pairs.density_matrices(paulis).astype(np.complex64),
        }
        self._solved = condition
