"""From an OpenQASM program and the values of its inputs to gates on numbered qubits."""

from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from qdist.errors import QdistError, unknown
from qdist.evolution.qasm_syntax import Expression, Operand, Statement, fault, parse
from qdist.evolution.standard_gates import GATES, controlled
from qdist.mps.gates import MAX_GATE_SITES, Gate
from qdist.schema.geometry import MAX_SITES

MAX_CHARACTERS = 10**7
MAX_STATEMENTS = 500_000
"""Once loops and defined gates are written out."""
_CONSTANTS = {"pi": np.pi, "π": np.pi, "tau": 2 * np.pi, "τ": 2 * np.pi, "euler": np.e}
Qubits = Mapping[str, Sequence[int]]
Numbers = dict[str, float]


@dataclass(frozen=True)
class Program:
    source: str
    statements: tuple[Statement, ...]
    inputs: tuple[str, ...]
    sites: int
    supports: frozenset[tuple[int, ...]]
    """The qubits that each gate acts on."""

    @classmethod
    def read(cls, text: str, source: str) -> "Program":
        if len(text) > MAX_CHARACTERS:
            raise QdistError(f"{source} is past the limit of {MAX_CHARACTERS:,} characters for a circuit; shorten it.")
        statements = parse(text, source)
        inputs = tuple(statement.name for statement in statements if statement.kind == "input")
        # With NaN for each input, no index or loop can depend on one.
        expansion = _Expansion(source, dict.fromkeys(inputs, np.nan))
        supports = frozenset(gate.sites for gate in expansion.gates(statements))
        if not expansion.sites:
            raise QdistError(f"{source} declares no qubits; add `qreg q[2];` or `qubit[2] q;`.")
        return cls(source, statements, inputs, expansion.sites, supports)

    def gates(self, values: np.ndarray) -> list[Gate]:
        return _Expansion(self.source, dict(zip(self.inputs, values, strict=True))).gates(self.statements)


@dataclass
class _Expansion:
    source: str
    inputs: Numbers
    sites: int = 0
    line: int = 0
    count: int = 0
    numbers: Numbers = field(default_factory=lambda: dict(_CONSTANTS))
    registers: dict[str, Sequence[int]] = field(default_factory=dict)
    definitions: dict[str, Statement] = field(default_factory=dict)

    def gates(self, statements: Sequence[Statement]) -> list[Gate]:
        gates, used, measured = [], set[int](), set[int]()
        try:
            for kind, gate in self._run(statements, self.numbers, self.registers):
                if kind == "reset" and used.intersection(gate.sites):
                    raise self._fault("a reset after a gate cannot be simulated; use a fresh qubit")
                if kind == "measure":
                    measured.update(gate.sites)
                elif kind == "call" and gate.sites:
                    if late := measured.intersection(gate.sites):
                        raise self._fault(f"qubit {min(late)} has been measured; measure only after its last gate")
                    used.update(gate.sites)
                    gates.append(gate)
        except RecursionError:
            raise self._fault("this is nested too deeply, or a gate uses itself; simplify it") from None
        return gates

    def _fault(self, problem: str) -> QdistError:
        return fault(self.source, self.line, problem)

    def _unknown(self, kind: str, name: str, known: Sequence[str], otherwise: str) -> QdistError:
        return self._fault(str(unknown(kind, name[:40], known or ["none"], otherwise)).removesuffix("."))

    def _count(self) -> None:
        self.count += 1
        if self.count > MAX_STATEMENTS:
            raise self._fault(f"written out, the circuit is past the limit of {MAX_STATEMENTS:,} steps; shorten it")

    def _run(self, statements: Sequence[Statement], numbers: Numbers, qubits: Qubits) -> Iterator[tuple[str, Gate]]:
        """Each call, measurement and reset, with its kind."""
        for statement in statements:
            self.line = statement.line
            self._count()
            if statement.kind == "for":
                first, step, last = (self._whole(value, numbers) for value in statement.values)
                if not step:
                    raise self._fault("this loop has a step of 0; mend it")
                for value in range(first, last + (1 if step > 0 else -1), step):
                    self._count()
                    yield from self._run(statement.body, numbers | {statement.name: value}, qubits)
            elif statement.kind == "call":
                yield from (("call", gate) for gate in self._call(statement, numbers, qubits))
            elif statement.kind in ("measure", "reset") and qubits is self.registers:
                for operand in statement.operands:
                    yield statement.kind, Gate(tuple(self._qubits(operand, numbers, qubits)), np.zeros(0))
            elif numbers is self.numbers:
                self._declare(statement)
            else:
                raise self._fault(f"`{statement.kind}` cannot stand inside a gate or a loop; move it out")

    def _declare(self, statement: Statement) -> None:
        name = statement.name or statement.operands[0].name
        tables: dict[str, Container[str]] = {"gate": self.definitions, "qubit": self.registers}
        if name in tables.get(statement.kind, self.numbers):
            raise self._fault(f"{name!r:.40} is declared twice; rename one")
        if statement.kind == "gate":
            self.definitions[name] = statement
        elif statement.kind == "input":
            self.numbers[name] = self.inputs[name]
        elif statement.kind == "const":
            self.numbers[name] = self._value(statement.values[0], self.numbers)
        else:
            index = statement.operands[0].index
            size = 1 if index is None else self._whole(index, self.numbers)
            if size < 1 or self.sites + size > MAX_SITES:
                raise self._fault(f"a register needs a qubit, and a circuit may have {MAX_SITES:,}; mend its size")
            self.registers[name] = range(self.sites, self.sites + size)
            self.sites += size

    def _call(self, call: Statement, numbers: Numbers, qubits: Qubits) -> Iterator[Gate]:
        definition, standard = self.definitions.get(call.name), GATES.get(call.name.lower())
        if definition:
            wanted = len(definition.values), len(definition.operands)
        elif standard:
            wanted = standard.angles, standard.qubits
        else:
            raise self._unknown("gate", call.name, [*self.definitions, *GATES], ", or define it")
        controls = [int(modifier == "ctrl") for modifier in call.modifiers if modifier != "inv"]
        if (len(call.values), len(call.operands) - len(controls)) != wanted:
            raise self._fault(
                f"{call.name} takes {wanted[0]} angles and {wanted[1] + len(controls)} qubits, not {len(call.values)} "
                f"and {len(call.operands)}; mend it"
            )
        angles = [self._value(value, numbers) for value in call.values]
        if not np.isfinite(angles).all() and not np.isnan(list(self.inputs.values())).any():
            raise self._fault(f"an angle of {call.name} is not finite; mend it, or the range of its input")
        for sites in self._broadcast(call, numbers, qubits):
            self._count()
            targets = sites[len(controls) :]
            if definition:
                own = {qubit.name: [site] for qubit, site in zip(definition.operands, targets, strict=True)}
                scope = self.numbers | dict(zip(map(str, definition.values), angles, strict=True))
                gates = [gate for _, gate in self._run(definition.body, scope, own)]
            elif standard:
                gates = [Gate(targets, standard.matrix(*np.nan_to_num(angles, posinf=0, neginf=0)))]
            self.line = call.line
            if call.modifiers.count("inv") % 2:
                gates = [replace(gate, matrix=gate.matrix.conj().T) for gate in gates[::-1]]
            yield from (self._controlled(gate, sites[: len(controls)], controls) for gate in gates)

    def _controlled(self, gate: Gate, sites: tuple[int, ...], controls: Sequence[int]) -> Gate:
        if len(sites) + len(gate.sites) > MAX_GATE_SITES:
            raise self._fault(f"a gate may act on {MAX_GATE_SITES} qubits; decompose this one")
        matrix = gate.matrix
        for on in controls[::-1]:
            matrix = controlled(matrix, on)
        return Gate(sites + gate.sites, matrix)

    def _broadcast(self, call: Statement, numbers: Numbers, qubits: Qubits) -> Iterator[tuple[int, ...]]:
        """A whole register stands for each of its qubits in turn."""
        operands = [self._qubits(operand, numbers, qubits) for operand in call.operands]
        if len(sizes := set(map(len, operands)) - {1}) > 1:
            raise self._fault(f"{call.name} is given registers of {sorted(sizes)} qubits; give them one size")
        for place in range(max(sizes, default=1)):
            sites = tuple(operand[place % len(operand)] for operand in operands)
            if len(set(sites)) < len(sites):
                raise self._fault(f"{call.name} is given one qubit twice; give different ones")
            yield sites

    def _qubits(self, operand: Operand, numbers: Numbers, qubits: Qubits) -> Sequence[int]:
        is_physical = operand.name == "$" and qubits is self.registers and not self.registers
        if operand.name not in qubits and not is_physical:
            raise self._unknown("register", operand.name, list(qubits), ", or declare it")
        register = range(MAX_SITES) if is_physical else qubits[operand.name]
        if operand.index is None:
            return register
        if not (0 if is_physical else -len(register)) <= (index := self._whole(operand.index, numbers)) < len(register):
            raise self._fault(f"{operand.name}[{index}] is past that register's {len(register)} qubits; count from 0")
        self.sites = max(self.sites, register[index] + 1)
        return [register[index]]

    def _whole(self, expression: Expression, numbers: Numbers) -> int:
        if not float(value := self._value(expression, numbers)).is_integer() or abs(value) > 2**53:
            raise self._fault(
                "an index, a size or a loop's bound must be a whole number that no input changes; mend it"
            )
        return int(value)

    def _value(self, expression: Expression, numbers: Numbers) -> float:
        if isinstance(expression, str):
            if expression not in numbers:
                raise self._unknown("name", expression, list(numbers), ", or declare it with `input float`")
            return np.float64(numbers[expression])
        if not isinstance(expression, tuple):
            return expression
        function, *arguments = expression
        self._count()
        with np.errstate(all="ignore"):
            return function(*(self._value(argument, numbers) for argument in arguments))
