"""A recipe for a circuit: an OpenQASM program on |0…0⟩, whose inputs are the conditions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from os import PathLike, fspath
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import Field, field_validator

from qdist.evolution import chains, exact
from qdist.evolution.accuracy import Accuracy
from qdist.evolution.initial import product_state
from qdist.evolution.qasm import Program
from qdist.files import read_text, sha256_of
from qdist.mps.gated_chain import splits_in
from qdist.mps.gates import Gate, fused, routed, transfer_matrix
from qdist.schema.geometry import Condition, Geometry
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings, check
from qdist.spins.noise import Noise, Probability
from qdist.spins.recipe import Draws, Measuring, check_together, drawn
from qdist.spins.states import Evolved


class CircuitNoise(Noise):
    gates: Probability | tuple[Probability, Probability] = 0
    """Depolarises each qubit of a gate after it. As a pair: after gates on one qubit, and on more."""

    @property
    def is_during(self) -> bool:
        return bool(np.any(self.gates))

    def channel(self, gate: Gate) -> Gate:
        """The gate and its noise, on Pauli values."""
        kept = 1 - np.broadcast_to(self.gates, 2)[int(len(gate.sites) > 1)]
        damping = reduce(np.kron, [np.array([1, kept, kept, kept])] * len(gate.sites))
        return Gate(gate.sites, damping[:, None] * transfer_matrix(gate.matrix, gate.matrix.conj().T))


class CircuitKeys(Measuring, Accuracy):
    circuit: str
    """The path of a file, or the program itself."""
    conditions: Draws = Draws()
    test_fraction: float = Field(0.1, ge=0, lt=1)
    """Of the shots of a circuit that has no inputs, and so only one state."""
    noise: CircuitNoise = CircuitNoise()

    @field_validator("circuit", mode="before")
    @classmethod
    def _as_text(cls, given: Any) -> Any:
        return fspath(given) if isinstance(given, PathLike) else given


def is_program(circuit: str) -> bool:
    return ";" in circuit or "\n" in circuit


@dataclass(frozen=True)
class Circuit:
    experiment: CircuitKeys
    program: Program
    sha256: str
    space: RecordSpace

    @classmethod
    def of(cls, given: Overrides, elsewhere: type[Settings] | None = None) -> "Circuit":
        check_together(given, CircuitKeys, elsewhere)
        keys = check(CircuitKeys, given)
        source = "the circuit" if is_program(keys.circuit) else keys.circuit
        text = keys.circuit if is_program(keys.circuit) else read_text(Path(keys.circuit).expanduser())
        program = Program.read(text, source)
        keys.is_exact(program.sites, keys.noise.is_during)
        edges: Any = tuple(sorted({pair for sites in program.supports for pair in combinations(sorted(sites), 2)}))
        geometry = Geometry(sites=program.sites, edges=edges, conditions=tuple(map(Condition.at, program.inputs)))
        return cls(keys, program, sha256_of(text), keys.space(geometry, ()))

    def resolved(self) -> dict[str, Any]:
        """The circuit counts by its text, wherever its file lies."""
        return self.experiment.model_dump(mode="json", exclude={"circuit"}) | {"circuit_sha256": self.sha256}

    def draw_conditions(self) -> tuple[np.ndarray, int]:
        ranges = dict.fromkeys(self.program.inputs, (0, 2 * np.pi))
        return drawn(self.experiment.conditions, self.space.geometry, ranges, self.experiment.seed)

    def state(self, condition: int, row: np.ndarray) -> Evolved:
        keys, sites, is_noisy = self.experiment, self.space.sites, self.experiment.noise.is_during
        start, gates = product_state("0", sites), self.program.gates(row)
        gates = fused(map(keys.noise.channel, gates) if is_noisy else gates)
        if keys.is_exact(sites, is_noisy):
            array = exact.vectors_of(start, range(sites))
            array = exact.pauli_values(array) if is_noisy else array
            for gate in gates:
                array = gate.on(array)
            return exact.evolved(np.ascontiguousarray(array))
        gates = fused(routed(gates, range(sites), 4 if is_noisy else 2))
        if not is_noisy:
            return chains.evolved(next(chains.after(start, [gates], keys.pure_cutoff(splits_in(gates)), keys.max_bond)))

        def run(attempt: int, is_rough: bool) -> Iterator[Evolved]:
            cutoff = keys.noisy_cutoff(attempt, is_rough)
            return map(chains.evolved, chains.after(chains.as_pauli_values(start), [gates], cutoff, keys.max_bond))

        return next(keys.converged(run))
