"""Results of Amazon Braket's gate and analog tasks, as its service stores them or as they are in Python.

The files spell their fields in camel case, and the objects in snake case.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError, some_of
from qdist.files import read_json
from qdist.formats.atoms import MICRONS_IN_A_METRE, AtomTask, FailedTask, Picture, Register, from_tasks
from qdist.formats.base import Format, Hints, Records
from qdist.formats.circuits import Circuit, Repeated, from_circuits
from qdist.formats.losses import with_status
from qdist.formats.nodes import Fields, Node, json_kind, leaves, part_of
from qdist.formats.spool import Shots, check_size

_ANALOG, _GATE = "analog_hamiltonian_simulation_task_result", "gate_model_task_result"
_PRAGMA = re.compile(r"^[ \t]*#pragma +braket +result +(?:expectation|variance|sample) +(.*)", re.MULTILINE)
_FACTOR = re.compile(r"([xyzi]) *(?:all|\( *(?:\w+\[(\d{1,9})\]|\$(\d{1,9})) *\))")


class Braket(Format):
    def recognises(self, path: Path) -> bool:
        return json_kind(path) == "braket"

    def read(self, path: Path, hints: Hints) -> Records:
        return from_braket(read_json(path), hints, path)


def is_braket(given: Any) -> bool:
    return part_of(given, "taskMetadata", "task_metadata", "measuredQubits") is not None


def from_braket(given: Any, hints: Hints, source: object) -> Records:
    """From one task's result, or a list of them, in which a task that failed is None."""
    whole = Node.of(given, source)
    results = whole.each("task") if isinstance(given, list | tuple) else [whole]
    kinds = {_kind(result) for result in results if result}
    if len(kinds) > 1:
        raise QdistError(f"{source} has both analog and gate tasks; import them apart.")
    if kinds == {_ANALOG}:
        return from_tasks([_analog_task(result, hints) for result in results], hints, source)
    circuits = [_circuit(result) if result else Circuit.failed(result, "with no result") for result in results]
    if not hints.bases and any(circuit.basis for circuit in circuits):  # with no observable, Braket measures Z
        circuits = [own if own.basis or own.failure else replace(own, basis="Z") for own in circuits]
    data = replace(from_circuits(circuits, hints, source, "left"), has_parameters=True)
    measured = {
        tuple(sorted(_qubits(result))): result for result, own in zip(results, circuits, strict=True) if len(own.bits)
    }
    if len(measured) > 1:
        first, second, *_ = measured.values()
        raise QdistError(f"{first} and {second} measured different qubits; import them apart.")
    qubits = next(iter(measured))
    if qubits[-1] < len(qubits) or len(qubits) < data.space.sites:  # a basis with I says where they lie
        return data
    note = f"the sites 0 to {len(qubits) - 1} are the machine's qubits {some_of(qubits)}"
    return replace(data, qubits=qubits, notes=(*data.notes, note))


def _kind(result: Node) -> str:
    header = str(result.at("braketSchemaHeader.name").value or "")
    if header and header.rpartition(".")[2] in (_ANALOG, _GATE):
        return header.rpartition(".")[2]
    if header or result.get("entries"):
        what = f"a {header:.80}" if header else "a program set's result"
        raise QdistError(f"{result} is {what}; give the result of one gate or analog task, or a list of such.")
    shots = result.get("measurements").value
    if isinstance(shots, list) and shots and not isinstance(shots[0], list):
        return _ANALOG
    return _ANALOG if _action(result).get("setup") else _GATE


def _action(result: Node) -> Node:
    return result.get("additionalMetadata", "additional_metadata").get("action")


def _failure(result: Node) -> str:
    status = result.get("taskMetadata", "task_metadata").get("status").value
    return "with no shot" if status in (None, "COMPLETED") else with_status(status)


def _analog_task(result: Node, hints: Hints) -> AtomTask | FailedTask:
    if not (shots := result.get("measurements")) or not shots.listed():
        return FailedTask(_failure(result) if result else "with no result")
    pictures: list[Picture] = []
    for shot in shots.listed():
        status = part_of(part_of(shot, "shotMetadata") or shot, "shotStatus", "status") or "missing"
        bits = part_of(shot, "shotResult") or shot
        before, after = part_of(bits, "preSequence", "pre_sequence"), part_of(bits, "postSequence", "post_sequence")
        pictures.append((None if status == "Success" else status, before, after))
    if not (action := _action(result)):  # the local simulator leaves the program out
        if not (loaded := [before for failure, before, _ in pictures if failure is None]):
            return FailedTask("with no usable shot")
        return AtomTask.of(result, pictures, Register.seen_in(loaded, result), hints, {}, str(result))
    register, drive = Register.read(action.at("setup.ahs_register"), MICRONS_IN_A_METRE), action.get("hamiltonian")
    return AtomTask.of(result, pictures, register, hints, {} if hints.has_table else _duration(drive), drive.value)


def _duration(hamiltonian: Node) -> Fields:
    """A program has no named parameters, and its length is what is most often swept."""
    if not (drives := hamiltonian.get("drivingFields").each("driving field")):
        return {}
    seconds = drives[0].at("amplitude.time_series.times").numbers(-1)[-1]
    return {("duration",): f"{seconds * 1e6:.12g} us"}


def _qubits(result: Node) -> list[int]:
    """The qubit of each column of the measurements."""
    listed = result.get("measuredQubits", "measured_qubits")
    qubits = listed.indices(-1).tolist()
    if len(set(qubits)) < len(qubits):
        raise QdistError(f"{listed} has a qubit twice; measure each once, at the end of the circuit.")
    return qubits


def _circuit(result: Node) -> Circuit:
    shots, chances = result.get("measurements"), result.get("measurementProbabilities")
    if not shots and not chances:
        return Circuit.failed(result, _failure(result))
    qubits, notes = _qubits(result), tuple[str, ...]()
    check_size(0, len(qubits), result)
    ascending = np.argsort(qubits)
    bits: Shots
    if shots:
        bits = shots.bits(len(qubits))[:, ascending]
    else:
        outcomes, counts = _counted(chances, result.get("taskMetadata").get("shots"), len(qubits))
        bits = Repeated(outcomes[:, ascending], counts.round().astype(np.int64).cumsum())
        if np.abs(counts - counts.round()).max() > 0.01:
            notes = ("the machine gave probabilities that are no counts of its shots; they are rounded to such",)
    inputs = dict(leaves(_action(result).get("inputs").mapping()))
    return Circuit(str(result), bits, _basis(result, sorted(qubits)), inputs, notes=notes)


def _counted(chances: Node, shots: Node, qubits: int) -> tuple[np.ndarray, np.ndarray]:
    """The outcomes (K, L) and their counts, from a machine that gives only probabilities."""
    shares = replace(chances, value=list(chances.mapping().values())).numbers(-1)
    if shares.min() < 0 or abs(shares.sum() - 1) > 0.01:
        raise chances.fault("probabilities that sum to 1")
    total = int(shots.indices())
    check_size(total, qubits, shots)
    return replace(chances, value=[list(str(key)) for key in chances.mapping()]).bits(qubits), shares * total


def _basis(result: Node, qubits: list[int]) -> str | None:
    """Braket turns each qubit into the eigenbasis of the observable that was asked for on it."""
    letters: dict[int, str] = {}
    for name, target in _observed(result):
        if name not in ("x", "y", "z", "i"):
            raise QdistError(
                f"{result} was measured in the eigenbasis of {name!s:.40}, which is no Pauli basis; ask for X, Y or Z."
            )
        if name != "i":
            letters |= dict.fromkeys(qubits if target is None else [target], name.upper())
    if strays := sorted(letters.keys() - set(qubits)):
        raise QdistError(f"{result} has an observable on qubit {strays[0]}, which it did not measure; check the file.")
    return "".join(letters.get(qubit, "Z") for qubit in qubits) if letters else None


def _observed(result: Node) -> Iterator[tuple[Any, int | None]]:
    """Each factor of each observable, with its qubit or None for all.

    The local simulator renumbers the qubits, and only its result types have the new numbers.
    """
    lists = result.get("resultTypes", "result_types"), _action(result).get("results")
    if listed := next((node for node in lists if node and node.listed()), None):
        for entry in listed.each("result type"):
            asked = entry if entry.get("observable") else entry.get("type")
            names, targets = asked.get("observable"), asked.get("targets")
            if names:
                places = targets.indices(-1).tolist() if targets.value else [None]
                yield from zip((n if isinstance(n, str) else "a matrix" for n in names.listed()), places, strict=False)
        return
    for observable in _PRAGMA.findall(str(_action(result).get("source").value)):
        for factor in map(str.strip, observable.split("@")):
            match = _FACTOR.fullmatch(factor)
            number = match and (match[2] or match[3])
            yield match[1] if match else factor, int(number) if number else None
