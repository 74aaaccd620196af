"""A recipe for a quench: an initial state, a family's Hamiltonians, and the times at which to measure."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator, Field, NonNegativeFloat, field_validator

from qdist.errors import QdistError, unknown
from qdist.evolution import chains, exact
from qdist.evolution.accuracy import Accuracy
from qdist.evolution.generators import DECAY, DEPHASING, generators
from qdist.evolution.initial import as_one_chain, product_state
from qdist.mps.state import Mps
from qdist.schema.geometry import Condition
from qdist.schema.pauli import PauliSum
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings, check
from qdist.spins.families import Family, PauliTerms
from qdist.spins.ground_state import ground_state, plan
from qdist.spins.noise import Noise
from qdist.spins.recipe import MAX_CONDITIONS, Draws, Experiment, drawn, with_family
from qdist.spins.states import Evolved

TIME = "t"
MAX_TIMES = 10_000
MAX_PHASE = 10**6
"""The last time, times the sum of all weights and rates."""


def _listed(given: Any) -> Any:
    """One number, or LOW:HIGH:POINTS as `--sweep` has it, as a list."""
    if not isinstance(given, str):
        return np.ravel(given).tolist() if isinstance(given, np.ndarray | float | int) else given
    try:
        low, high, points = map(float, given.split(":"))
    except ValueError:
        raise ValueError("give a list such as [0, 0.5, 1], or LOW:HIGH:POINTS") from None
    if not 2 <= points <= MAX_TIMES or points % 1:
        raise ValueError(f"POINTS must be a whole number from 2 to {MAX_TIMES:,}")
    return [float(f"{time:.15g}") for time in np.linspace(low, high, int(points))]


Times = Annotated[tuple[NonNegativeFloat, ...], BeforeValidator(_listed), Field(max_length=MAX_TIMES)]
Rates = NonNegativeFloat | tuple[NonNegativeFloat, ...]


class QuenchNoise(Noise):
    dephasing: Rates = 0
    """1/T₂ during the evolution, for all sites or for each."""
    decay: Rates = 0
    """1/T₁, from 1 to 0."""

    @property
    def is_during(self) -> bool:
        return bool(np.any(self.dephasing) or np.any(self.decay))

    def dissipators(self, sites: int) -> list[np.ndarray] | None:
        for name, rates in (("dephasing", self.dephasing), ("decay", self.decay)):
            if isinstance(rates, tuple) and len(rates) != sites:
                raise QdistError(f"noise.{name} has {len(rates)} rates for {sites} sites; give one, or one for each.")
        rates_by_site = zip(np.broadcast_to(self.dephasing, sites), np.broadcast_to(self.decay, sites), strict=True)
        return [dephasing * DEPHASING + decay * DECAY for dephasing, decay in rates_by_site] if self.is_during else None


class InitialGround(Settings):
    ground: dict[str, float] | str
    """The conditions, by name or kind, that are different before the quench; or a Hamiltonian of its own."""


class QuenchDraws(Draws):
    train: int = Field(1, ge=0, le=MAX_CONDITIONS)
    test: int = Field(0, ge=0, le=MAX_CONDITIONS)


class QuenchKeys(Experiment, Accuracy):
    initial: str | InitialGround
    times: Times
    test_times: Times = ()
    """Further times of the training Hamiltonians, kept for testing."""
    conditions: QuenchDraws = QuenchDraws()
    noise: QuenchNoise = QuenchNoise()

    @field_validator("initial", mode="before")
    @classmethod
    def _is_of_one_kind(cls, given: Any) -> Any:
        return check(InitialGround, given, prefix="initial.") if isinstance(given, dict) else given


@dataclass(frozen=True)
class Quench:
    """Its conditions are the family's, and then the time."""

    experiment: QuenchKeys
    family: Family
    space: RecordSpace

    @classmethod
    def of(cls, given: Overrides, elsewhere: type[Settings] | None = None) -> "Quench":
        keys, family = with_family(QuenchKeys, given, elsewhere)
        geometry, times = family.geometry(), keys.times + keys.test_times
        if TIME in geometry.condition_names:
            raise QdistError(f"the family has a condition named {TIME}, which a quench needs for the time; rename it.")
        if not keys.times or len(set(times)) < len(times):
            raise QdistError("times needs at least one, and no time may come twice in it and test_times; mend them.")
        geometry = geometry.model_copy(update={"conditions": (*geometry.conditions, Condition.at(TIME))})
        return cls(keys, family, keys.space(geometry, ()))

    def resolved(self) -> dict[str, Any]:
        return self.experiment.model_dump(mode="json") | self.family.model_dump(mode="json")

    def draw_conditions(self) -> tuple[np.ndarray, int]:
        """The conditions (N, p + 1), and how many of them, the last ones, are for testing."""
        keys = self.experiment
        rows, tests = drawn(keys.conditions, self.family.geometry(), self.family.ranges, keys.seed)
        trained, all_times = rows[: len(rows) - tests], keys.times + keys.test_times
        if len(rows) * len(all_times) > MAX_CONDITIONS:
            raise QdistError(
                f"{len(rows):,} Hamiltonians at {len(all_times):,} times are past the limit of {MAX_CONDITIONS:,} "
                "states; ask for fewer."
            )
        grids = [(trained, keys.times), (trained, keys.test_times), (rows[len(trained) :], all_times)]
        conditions = np.array([[*row, time] for some, times in grids for row in some for time in sorted(times)])
        return conditions, len(conditions) - len(trained) * len(keys.times)

    def states(self, row: np.ndarray, times: np.ndarray) -> Iterator[Evolved]:
        """Under the Hamiltonian of the family's conditions `row`, at rising times.

        What cannot be done is refused by this call. The work begins when the first state is asked for.
        """
        keys, sites, hamiltonian = self.experiment, self.space.sites, self.family.hamiltonian(row)
        dissipators, durations = keys.noise.dissipators(sites), np.diff(times, prepend=0).tolist()
        if times[0] < 0:
            raise QdistError(f"{TIME}={times[0]:g} is before the quench; give times from 0 on.")
        if not (phase := times[-1] * (np.abs(hamiltonian.weights).sum() + np.abs(dissipators or 0).sum())) <= MAX_PHASE:
            raise QdistError(
                f"the last time, times the sum of all weights and rates, is {phase:.2g}, past the limit of "
                f"{MAX_PHASE:,}; check that they are in the same units."
            )
        initial, is_exact = self._initial(row), keys.is_exact(sites, keys.noise.is_during)
        parts = generators(hamiltonian, sites, dissipators) if dissipators or not is_exact else []
        tebd = chains.Tebd(parts, sites, keys)
        if not is_exact:
            tebd.steps(durations)

        def evolve() -> Iterator[Evolved]:
            if isinstance(initial, Mps):
                start, order = initial, list(range(sites))
            else:
                start, order = as_one_chain(ground_state(initial, sites, keys.solver))
            if not is_exact:
                start = chains.in_order(start, order, keys)
                yield from tebd.states(chains.as_pauli_values(start) if dissipators else start, durations)
            elif dissipators:
                values = exact.pauli_values(exact.vectors_of(start, order))
                yield from map(exact.evolved, exact.lindblad(values, parts, durations))
            else:
                yield from map(
                    exact.evolved, exact.schroedinger(exact.vectors_of(start, order), hamiltonian, durations)
                )

        return (replace(state, hamiltonian=hamiltonian) for state in evolve())

    def _initial(self, row: np.ndarray) -> Mps | PauliSum:
        """A product state, or the Hamiltonian whose ground state it is."""
        initial, sites = self.experiment.initial, self.space.sites
        if isinstance(initial, str):
            return product_state(initial, sites)
        if isinstance(initial.ground, str):
            before = PauliTerms(sites=sites, fixed=initial.ground).hamiltonian(np.zeros(0))
        else:
            row, conditions = row.copy(), self.space.geometry.conditions[:-1]
            for name, value in initial.ground.items():
                changed = np.array([name in (condition.name, condition.kind) for condition in conditions], bool)
                if not changed.any():
                    raise unknown("condition in initial.ground", name, {c.kind for c in conditions} or ["none"])
                row[changed] = value
            before = self.family.hamiltonian(row)
        plan(before, sites, self.experiment.solver)
        return before


class Trajectories:
    """The states of these conditions. Each Hamiltonian passes through all of its times from 0 on, whichever are asked
    for, so that a state does not depend on which actor makes it."""

    def __init__(self, recipe: Quench, conditions: np.ndarray) -> None:
        self.recipe, self.conditions = recipe, conditions
        self.experiment, self.space = recipe.experiment, recipe.space
        self._last: np.ndarray | None = None
        for row in conditions[np.unique([0, int(conditions[:, -1].argmin()), int(conditions[:, -1].argmax())])]:
            # For its refusals alone: nothing is evolved yet.
            recipe.states(row[:-1], self.times_of(row))

    def times_of(self, row: np.ndarray) -> np.ndarray:
        return np.unique(self.conditions[(self.conditions[:, :-1] == row[:-1]).all(1), -1])

    def state(self, condition: int, row: np.ndarray) -> Evolved:
        times, last = self.times_of(row), self._last
        if last is not None and (last[:-1] == row[:-1]).all() and last[-1] < row[-1]:
            times = times[times > last[-1]]
        else:
            self._states = self.recipe.states(row[:-1], times)
        self._last = row
        return next(islice(self._states, int((times < row[-1]).sum()), None))
