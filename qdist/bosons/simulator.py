"""A recipe's maps, one initial state at a time."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from qdist.bosons.markov import Bath, MarkovBath
from qdist.bosons.memory import Coordinate, MemoryBath
from qdist.bosons.operators import dissipator, evolution, hamiltonian_matrix, lowering, projectors, to_vectors
from qdist.bosons.protocol import fiducial, trajectory
from qdist.bosons.recipe import TAIL, MapRecipe, initial_state, too_few_levels
from qdist.bosons.wigner import wigner_maps
from qdist.schema.maps import with_shot_noise
from qdist.seeds import Stream, stream

_LONGEST_STEP = 0.05
Arrays = dict[str, np.ndarray]


class MapSimulator:
    def __init__(self, recipe: MapRecipe, conditions: np.ndarray, levels: Sequence[int], trained: int) -> None:
        """`levels` are from `MapRecipe.survey`. The first `trained` states give pairs, and the others test maps."""
        self.recipe, self.conditions, self.levels, self.trained = recipe, conditions, levels, trained
        self.baths = lru_cache(maxsize=6)(self._baths)
        self._last: tuple[int, np.ndarray, np.ndarray] | None = None

    def shots(self, condition: int, start: int, count: int) -> tuple[Arrays, Arrays]:
        """One block, and its labels: a reference with all its fiducial maps, or a test state at all its times."""
        recipe, times = self.recipe, self.recipe.times
        if not self._last or self._last[0] != condition:
            references, noisy = (wigner_maps(part, recipe.grid) for part in self.solve(condition))
            self._last = condition, references, noisy
        _, references, noisy = self._last
        rng = stream(recipe.seed, Stream.SHOTS, condition, start)

        def measured(maps: np.ndarray) -> np.ndarray:
            return with_shot_noise(maps, recipe.shots, rng) if recipe.shots else maps

        if condition < self.trained:
            block = {"reference": measured(references[start // count]), "noisy": measured(noisy[start // count])}
            return block | {"tau": times.durations, "time": np.full(count, times.references[start // count])}, {}
        kets = evolution(hamiltonian_matrix(recipe.hamiltonian, recipe.cutoff), times.tests) @ self._ket(condition)
        ideal = wigner_maps(to_vectors(projectors(kets)).astype(np.float32), recipe.grid)
        return {"noisy": measured(noisy[0]), "tau": times.tests, "time": times.tests}, {"ideal": ideal, "ket": kets}

    def levels_of(self, condition: int) -> int:
        """A step costs N³ or N⁴, so a state gets only the levels that it uses; in fours, to share propagators."""
        needed = self.levels[condition]
        return min(needed if self.recipe.bath == "memory" else (needed + 5) // 4 * 4, self.recipe.cutoff)

    def solve(self, condition: int) -> tuple[np.ndarray, np.ndarray]:
        """The references (K, N²) and noisy states (K, T, R, N²). A test state has one reference: itself."""
        recipe, levels = self.recipe, self.levels_of(condition)
        while True:
            references, noisy = self._evolve(condition, levels)
            populations = noisy[..., :: levels + 1].reshape(-1, levels).max(0)
            if (top := populations[-2:].max()) <= 30 * TAIL[recipe.bath] + 1e-7:
                return references, noisy
            if levels == recipe.cutoff:
                fall = np.clip(np.sqrt(top / populations[-4:][:2].max()), 0.01, 0.8)
                raise too_few_levels(levels, levels + int(np.ceil(np.log(TAIL[recipe.bath] / top) / np.log(fall))))
            levels = min(levels + 2, recipe.cutoff)

    def _evolve(self, condition: int, levels: int) -> tuple[np.ndarray, np.ndarray]:
        baths, times = self.baths(levels), self.recipe.times
        start = baths[0].lift(to_vectors(projectors(self._ket(condition)[None, :levels])))
        if condition >= self.trained:
            stride = round(times.test_step / times.step)
            paths = [trajectory(bath, start, times.step, len(times.tests), stride)[1:] for bath in baths]
            noisy = np.stack([baths[0].reduce(np.concatenate(path)) for path in paths], 1)
            return baths[0].reduce(start), noisy[None]
        # The bath's state carries over into the fiducial sequence, as a real one's would.
        references = np.concatenate(trajectory(baths[0], start, times.step, len(times.references) - 1))
        at_once = max(1, (64 << 20) // (references[0].nbytes * len(times.durations)))
        parts = [
            np.stack([fiducial(bath, some, 2 * times.step, len(times.durations)) for bath in baths], 2)
            for some in np.split(references, range(at_once, len(references), at_once))
        ]
        return baths[0].reduce(references), np.concatenate(parts)

    def _ket(self, condition: int) -> np.ndarray:
        return initial_state(self.conditions[condition]).ket(self.recipe.cutoff)

    def _baths(self, levels: int) -> list[Bath]:
        recipe, a = self.recipe, lowering(levels)
        hamiltonian, memory = hamiltonian_matrix(recipe.hamiltonian, levels), recipe.memory
        if recipe.bath == "markov":
            noise = dissipator(a) + recipe.dephasing * dissipator(a.T @ a)
            return [MarkovBath(hamiltonian, rate * noise) for rate in recipe.rates]

        def coordinate(rate: float, size: int) -> Coordinate:
            return Coordinate(memory.frequency, memory.frequency, np.sqrt(rate * memory.frequency / 2), size)

        return [
            MemoryBath(
                hamiltonian,
                coordinate(rate, memory.loss_levels),
                coordinate(rate * recipe.dephasing, memory.dephasing_levels).on_number(levels),
                _LONGEST_STEP,
            )
            for rate in recipe.rates
        ]
