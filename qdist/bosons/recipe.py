"""A recipe for Wigner maps: the oscillator, its bath, the initial states and the times."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from qdist.bosons.operators import KINDS, InitialState, evolution, hamiltonian_matrix, projectors, to_vectors
from qdist.bosons.wigner import mass_outside
from qdist.errors import QdistError
from qdist.schema.maps import Grid, MapSpace, Rates
from qdist.seeds import Stream, stream
from qdist.settings import Settings

FAMILY = "oscillator"
MAX_CUTOFF = 64
MAX_OUTSIDE = 0.2
MAX_STATE_BYTES = 2 << 30
TAIL = {"markov": 1e-9, "memory": 1e-6}
"""The population that may lie above the cutoff. A map's error is about a third of its square root."""


class States(Settings):
    """Drawn with α, or ξ, uniform in a disc; for Fock states with up to `radius`² photons."""

    train: int = Field(20, ge=0, le=10_000)
    test: int = Field(20, ge=0, le=10_000)
    kind: Literal["coherent", "cat", "odd-cat", "fock", "squeezed"] = "coherent"
    radius: float = Field(2, gt=0, le=100)
    named: tuple[str, ...] = ()
    """More test states, such as 'cat 1.2'. They come last, and the report lists each."""


class Times(Settings):
    """Each is a whole number of steps."""

    step: float = Field(0.05, gt=0)
    """Between references. Fiducial durations rise by twice this."""
    horizon: float = Field(1, gt=0)
    """The last reference, and the longest fiducial sequence."""
    test_step: float = Field(0.25, gt=0)
    test_horizon: float = Field(4, gt=0)

    @model_validator(mode="after")
    def _are_whole(self) -> Self:
        ratios = np.array(
            [self.horizon / self.step / 2, self.test_step / self.step, self.test_horizon / self.test_step]
        )
        if not np.allclose(ratios, ratios.round().clip(1, 1000)):
            raise ValueError(
                "horizon must be 1 to 1,000 times twice step, test_step so many times step, and test_horizon so many "
                "times test_step"
            )
        return self

    @property
    def durations(self) -> np.ndarray:
        return np.round(2 * self.step * np.arange(1, round(self.horizon / self.step / 2) + 1), 12)

    @property
    def references(self) -> np.ndarray:
        return np.round(self.step * np.arange(2 * len(self.durations) + 1), 12)

    @property
    def tests(self) -> np.ndarray:
        return np.round(self.test_step * np.arange(1, round(self.test_horizon / self.test_step) + 1), 12)


class Memory(Settings):
    frequency: float = Field(np.pi / 2, gt=0)
    """The paper's λ: both coordinates' frequency and width."""
    loss_levels: int = Field(4, ge=2, le=8)
    dephasing_levels: int = Field(6, ge=2, le=8)


class MapRecipe(Settings):
    family: Literal["oscillator"]
    hamiltonian: str
    rates: Rates = Field(min_length=1)
    """References evolve at the lowest."""
    dephasing: float = Field(0.05, ge=0)
    """As a share of the loss rate."""
    bath: Literal["markov", "memory"] = "markov"
    memory: Memory = Memory()
    cutoff: int = Field(30, ge=3, le=MAX_CUTOFF)
    grid: Grid = Grid()
    states: States = States()
    times: Times = Times()
    shots: int | None = Field(None, ge=1, le=10**12)
    seed: int = Field(0, ge=0)

    @property
    def space(self) -> MapSpace:
        return MapSpace(grid=self.grid, rates=self.rates, hamiltonian=self.hamiltonian, shots=self.shots)

    def resolved(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def draw_conditions(self) -> tuple[np.ndarray, int]:
        """A row (kind, real part, imaginary part) for each initial state, and how many, the last, are for testing."""
        states, rows = self.states, []
        for split, count in enumerate([states.train, states.test]):
            area, turn = stream(self.seed, Stream.CONDITIONS, split).random((count, 2)).T
            values = states.radius * np.sqrt(area) * np.exp(2j * np.pi * turn)
            values = np.floor(area * (np.floor(states.radius**2) + 1)) if states.kind == "fock" else values
            rows += [InitialState(states.kind, value) for value in values]
        if not (rows := rows + [InitialState.parse(name) for name in states.named]):
            raise QdistError("states.train and states.test are both 0; ask for at least one state.")
        return _table(rows), states.test + len(states.named)

    def rows_of(self, values: np.ndarray) -> np.ndarray:
        """Initial states of this recipe's kind, from complex values (N,) or their real and imaginary parts (N, 2)."""
        if values.dtype.kind not in "fiuc" or not values.size or values.shape[1:] not in ((), (1,), (2,)):
            raise QdistError(f"the conditions have shape {values.shape}; give α for each state, as (N,) or (N, 2).")
        alphas = values @ [1, 1j] if values.shape[1:] == (2,) else values.ravel()
        states = [InitialState.parse(f"{self.states.kind} {complex(alpha)}") for alpha in alphas]
        return _table(states)

    def survey(self, conditions: np.ndarray) -> tuple[list[int], float]:
        """The levels that each state needs, and the most mass outside the grid, from evolution without noise."""
        self._check_size()
        roomy = 2 * MAX_CUTOFF
        span = max(self.times.test_horizon, 1.5 * self.times.horizon)
        unitaries = evolution(
            hamiltonian_matrix(self.hamiltonian, roomy), np.linspace(-self.times.horizon / 2, span, 46)
        )
        unitaries, needed, outside = np.concatenate([unitaries, np.eye(roomy)[None]]), [], 0.0
        # Loss leads towards the vacuum, from which a drive may lead further out than from the state itself.
        for state in [*map(initial_state, conditions), InitialState("fock", 0)]:
            kets = unitaries @ state.ket(roomy)
            above = 1 - np.square(np.abs(kets)).cumsum(1)
            needed.append(max(3, int((above.max(0) > TAIL[self.bath]).sum()) + 1))
            if needed[-1] <= self.cutoff:
                beyond = mass_outside(to_vectors(projectors(kets[:, : self.cutoff])), self.grid).max()
                outside = max(outside, beyond)
                if beyond > MAX_OUTSIDE:
                    raise QdistError(
                        f"{beyond:.0%} of the state '{state}' comes to lie outside the grid, past the limit of "
                        f"{MAX_OUTSIDE:.0%}; widen grid.q and grid.p."
                    )
        if max(needed) > self.cutoff:
            raise too_few_levels(self.cutoff, max(needed))
        return [max(levels, needed[-1]) for levels in needed[:-1]], float(outside)

    def _check_size(self) -> None:
        pairs = max(len(self.times.references) * len(self.times.durations), len(self.times.tests))
        joint = (
            (self.cutoff * self.memory.loss_levels * self.memory.dephasing_levels) ** 2 * 8 * (self.bath == "memory")
        )
        size = max(4 * pairs * len(self.rates) * int(np.prod(self.grid.shape)), 4 * len(self.times.references) * joint)
        if size > MAX_STATE_BYTES:
            raise QdistError(
                f"one state needs {size / 2**30:.1f} GB, past the limit of {MAX_STATE_BYTES >> 30}; "
                "use a coarser grid, fewer times or fewer levels."
            )


def _table(states: list[InitialState]) -> np.ndarray:
    return np.array([(KINDS.index(state.kind), state.value.real, state.value.imag) for state in states])


def initial_state(row: np.ndarray) -> InitialState:
    return InitialState(KINDS[int(row[0])], complex(row[1], row[2]))


def too_few_levels(cutoff: int, needed: int) -> QdistError:
    remedy = f"set cutoff={needed}" if needed <= MAX_CUTOFF else f"the limit is {MAX_CUTOFF}, so choose smaller states"
    return QdistError(f"cutoff={cutoff} is too small: these states need {needed} Fock levels or more; {remedy}.")
