"""A recipe: which states to simulate, and how to measure them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from pydantic import Field, create_model

from qdist.errors import QdistError, unknown
from qdist.extensions import look_up
from qdist.mps.state import Mps
from qdist.schema.geometry import Geometry
from qdist.schema.povm import make_povm
from qdist.schema.space import RecordSpace
from qdist.schema.symmetries import Symmetry
from qdist.seeds import Stream, stream
from qdist.settings import Overrides, Settings, check, in_case, merge
from qdist.spins.families import FAMILIES, Family
from qdist.spins.ground_state import Solver, ground_state
from qdist.spins.noise import Noise
from qdist.spins.states import Given, Ground, SimulatedState

MAX_CONDITIONS = 100_000
Ranges = dict[str, tuple[float, float] | float]


class Draws(Settings):
    """How many conditions are drawn, each value uniformly from its kind's range. One number fixes a kind."""

    train: int = Field(100, ge=0, le=MAX_CONDITIONS)
    test: int = Field(20, ge=0, le=MAX_CONDITIONS)
    ranges: Ranges = {}  # noqa: RUF012 (pydantic copies it)
    test_ranges: Ranges = {}  # noqa: RUF012


class Measuring(Settings):
    shots: int = Field(1000, ge=1)
    povm: str | list[Any] = "pauli6"
    shots_per_setting: int = Field(1, ge=1, exclude_if=lambda shots: shots == 1)
    """With `povm: haar`: how many shots in a row share their random bases."""
    noise: Noise = Noise()
    seed: int = Field(0, ge=0)

    def space(self, geometry: Geometry, symmetries: tuple[Symmetry, ...]) -> RecordSpace:
        """Of the shots of states that have these symmetries."""
        povm = make_povm(self.povm, geometry.sites)
        if self.shots_per_setting > 1 and not povm.is_local:
            raise QdistError(f"shots_per_setting is for povm=haar, not {povm}; set that, or leave it out.")
        surviving, readout = self.noise.surviving(symmetries, povm), self.noise.known_readout(povm, geometry.sites)
        return RecordSpace(vocabulary=povm, geometry=geometry, symmetries=surviving, readout=readout)


class Experiment(Measuring):
    """The keys that every recipe has; its family adds its own."""

    family: str
    conditions: Draws = Draws()
    solver: Solver = "auto"


class StateSource(Protocol):
    @property
    def experiment(self) -> Measuring: ...

    @property
    def space(self) -> RecordSpace: ...

    def state(self, condition: int, row: np.ndarray) -> SimulatedState: ...


@dataclass(frozen=True)
class GivenStates:
    """In place of a family: the user's own matrix product states, one for each row of conditions."""

    experiment: Measuring
    states: Sequence[Mps]
    space: RecordSpace

    def state(self, condition: int, row: np.ndarray) -> SimulatedState:
        return Given(self.states[condition])


@dataclass(frozen=True)
class Recipe:
    experiment: Experiment
    family: Family
    space: RecordSpace

    @classmethod
    def of(cls, *layers: Overrides | None, elsewhere: type[Settings] | None = None) -> "Recipe":
        """`elsewhere` has the command's other settings, which a misspelt key may have meant."""
        experiment, family = with_family(Experiment, merge(*layers), elsewhere)
        return cls(experiment, family, experiment.space(family.geometry(), family.symmetries()))

    def state(self, condition: int, row: np.ndarray) -> SimulatedState:
        hamiltonian = self.family.hamiltonian(row)
        return Ground(hamiltonian, ground_state(hamiltonian, self.space.sites, self.experiment.solver))

    def resolved(self) -> dict[str, Any]:
        return self.experiment.model_dump(mode="json") | self.family.model_dump(mode="json")

    def draw_conditions(self) -> tuple[np.ndarray, int]:
        """The conditions (N, p), and how many of them, the last ones, are for testing."""
        return drawn(self.experiment.conditions, self.space.geometry, self.family.ranges, self.experiment.seed)


def check_together(given: Overrides, *kinds: type[Settings] | None) -> None:
    """Against the keys of all these kinds at once, so that a misspelt one is matched to the nearest of any."""
    bases: Any = tuple(filter(None, kinds))
    check(create_model("Recipe", __base__=bases), given)


def family_named(given: Overrides) -> type[Family]:
    if not isinstance(given.get("family"), str):
        raise QdistError(
            f"the recipe names no family; add `family:` with one of {', '.join(FAMILIES)}, oscillator; or `circuit:`."
        )
    return look_up("family", given["family"], FAMILIES, Family)


def with_family[E: Experiment](keys: type[E], given: Overrides, elsewhere: type[Settings] | None) -> tuple[E, Family]:
    """A recipe's own keys, and its family with those that are the family's."""
    kind = family_named(given)
    check_together(given, keys, kind, elsewhere)
    given = in_case(kind, in_case(keys, given))
    experiment = check(keys, {key: v for key, v in given.items() if key in keys.model_fields})
    return experiment, check(kind, {key: v for key, v in given.items() if key in kind.model_fields})


def drawn(draws: Draws, geometry: Geometry, defaults: Mapping[str, Any], seed: int) -> tuple[np.ndarray, int]:
    """Conditions (N, p), and how many of them, the last ones, are for testing. `defaults` are ranges, by kind."""
    kinds = [condition.kind for condition in geometry.conditions]
    spelt = {kind.lower(): kind for kind in kinds}
    usual, tested = (
        {k if k in kinds else spelt.get(k.lower(), k): span for k, span in given.items()}
        for given in (draws.ranges, draws.test_ranges)
    )
    for kind in (*usual, *tested):
        if kind not in kinds:
            raise unknown("kind of condition", kind, set(kinds))
    if not kinds:
        return np.zeros((1, 0)), 0
    if not draws.train + draws.test:
        raise QdistError("conditions.train and conditions.test are both 0; ask for at least one state.")
    rows = []
    for split, (count, changed) in enumerate([(draws.train, {}), (draws.test, tested)]):
        ranges = {**defaults, **usual, **changed}
        for kind in set(kinds) - set(ranges):
            raise QdistError(f"the condition {kind!r} has no range; add conditions.ranges.{kind}=[low,high].")
        low, high = np.array([np.broadcast_to(ranges[kind], 2) for kind in kinds], float).T
        # A stream for each split keeps the test states the same however many are trained on.
        rows.append(low + (high - low) * stream(seed, Stream.CONDITIONS, split).random((count, len(kinds))))
    return np.concatenate(rows), draws.test
