"""Qiskit's own results: that of a `SamplerV2`, a backend's `Result`, and what `get_counts` gives.

All hold a shot as a number whose lowest bit is classical bit 0, and a later register has the higher bits.
"""

import base64
import io
import math
import re
import zlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from tokenize import TokenError
from typing import Any

import numpy as np

from qdist.errors import QdistError, unknown
from qdist.files import MAX_TEXT
from qdist.formats.base import BitOrder, Hints, Records
from qdist.formats.circuits import Circuit, Repeated, check_circuits, from_circuits
from qdist.formats.losses import with_status
from qdist.formats.nodes import Node, leaves
from qdist.formats.spool import Shots, check_size

_OF_ALL_QUBITS = "meas"
"""The register that `measure_all` adds."""
_LONGEST_HEADER = 4096
_MOST_BITS = 1 << 16
_CLASSIFIED = 2
"""The `meas_level` at which a shot is bits."""


@dataclass(frozen=True)
class _Unpacked:
    """The bits (M, W) of some registers, each given as big-endian bytes (M, B) with the places of its bits."""

    registers: Sequence[tuple[Shots, slice]]

    def __len__(self) -> int:
        return len(self.registers[0][0])

    def __getitem__(self, rows: slice) -> np.ndarray:
        return np.hstack([np.unpackbits(own[rows][:, ::-1], 1, bitorder="little")[:, at] for own, at in self.registers])


def is_result(given: Any) -> bool:
    """Whether it is a result of either kind or a part of one, or a list that starts with such."""
    first = Node.of(given[0] if isinstance(given, list | tuple) and given else given, "")
    if isinstance(first.value, Mapping) and "counts" in map(str.lower, map(str, first.value)):
        return False
    is_pub = first.get("data") and first.get("metadata") and not hasattr(first.value, "columns")
    return bool(first.get("pub_results", "_pub_results", "num_bits") or is_pub or _is_backend_result(first))


def _is_backend_result(node: Node) -> bool:
    return bool(node.get("results") and node.get("success", "backend_name", "job_id"))


def from_result(given: Any, hints: Hints, source: object) -> Records:
    whole, circuits, arrays = Node.of(given, source), list[Circuit](), _Arrays()
    for result in whole.each("result") if isinstance(given, list | tuple) else [whole]:
        if _is_backend_result(result):
            circuits += [_experiment(one, hints) for one in result.get("results").each("circuit")]
            continue
        listed = result.get("pub_results", "_pub_results")
        for pub in listed.each("PUB") if listed else [result]:
            circuits += _pub(pub, hints, arrays)
            check_circuits(len(circuits), source)
    return from_circuits(circuits, hints, source, "qiskit")


def are_counts(given: Any) -> bool:
    """Whether it is what `get_counts` gives: outcomes with their counts, or a list of those."""
    first = given[0] if isinstance(given, list | tuple) and given else given
    keys = list(first) if isinstance(first, Mapping) else []
    return bool(keys) and all(re.fullmatch(r"[01][01 ]*|0x[0-9a-f]+", str(key)) for key in keys[:10])


def from_counts(given: Any, hints: Hints, source: object, order: BitOrder = "qiskit") -> Records:
    if not hints.bases and not hints.povm:
        raise QdistError(
            f"{source} has counts and no bases; list them, one a line with qubit 0 on the "
            f"{'right' if order == 'qiskit' else 'left'}, in a file for --bases, or give one for all as in --povm Z."
        )
    whole, circuits = Node.of(given, source), []
    for counts in whole.each("circuit") if isinstance(given, list | tuple) else [whole]:
        keys = [str(key).replace(" ", "") for key in counts.mapping()]
        if odd := [key for key in keys if len(key) != len(keys[0]) or key.strip("01")]:
            raise QdistError(f"{counts} has the key {odd[0]!r:.50}; give a 0 or 1 for every bit, as get_counts() does.")
        width = len(keys[0]) if keys else 1
        check_size(0, width, counts)
        places = slice(width) if order == "qiskit" else slice(width - 1, None, -1)
        circuits.append(Circuit(str(counts), _Unpacked([(_counted(counts, width), places)])))
    return from_circuits(circuits, hints, source, order)


def _described(where: object, bits: Shots, metadata: Node, notes: tuple[str, ...]) -> Circuit:
    """With the basis and the fields that the user put in the circuit's metadata."""
    entries = dict(metadata.mapping())
    basis = entries.pop(next((key for key in entries if str(key).lower() == "basis"), None), None)
    if not isinstance(basis, str | None):
        raise QdistError(f"{where}: the basis is {basis!r:.50}; give a string such as XZZ, with qubit 0 on the right.")
    return Circuit(str(where), bits, basis, dict(leaves(entries)), notes=notes)


def _chosen(names: Sequence[str], hints: Hints, where: Node) -> tuple[Sequence[str], tuple[str, ...]]:
    """The classical registers to read, and what to say of that."""
    if hints.creg is not None:
        if hints.creg not in names:
            raise QdistError(f"{where}: {unknown('register', hints.creg, names)}")
        return [hints.creg], ()
    if len(names) == 1:
        return names, ()
    if _OF_ALL_QUBITS in names:
        return [_OF_ALL_QUBITS], (f"of the registers {', '.join(names):.100}, only meas is read (creg= chooses)",)
    return names, (f"the sites are the bits of the registers {', '.join(names):.100} in turn (creg= chooses one)",)


def _experiment(result: Node, hints: Hints) -> Circuit:
    """One circuit of a backend's `Result`."""
    header, counts, memory = result.get("header"), result.at("data.counts"), result.at("data.memory")
    if result.get("success").value is False:
        failed = Circuit.failed(result, with_status(result.get("status").value or "failed"))
        return replace(_described(result, failed.bits, header.get("metadata"), ()), failure=failed.failure)
    if result.get("meas_level").value not in (None, _CLASSIFIED) or not (counts or memory):
        raise QdistError(f"{result} holds no bits; end the circuit with measurements, and run it with meas_level=2.")
    places, width = dict[str, slice](), 0
    for register in header.get("creg_sizes").each("register") if header.get("creg_sizes") else []:
        if len(pair := register.listed()) != 2:
            raise register.fault("a name and a size")
        places[str(pair[0])] = slice(width, width := width + int(replace(register, value=pair[1]).indices()))
    slots = int(header.get("memory_slots").indices()) if header.get("memory_slots") or not width else width
    if not 0 < slots <= _MOST_BITS:
        raise header.get("memory_slots").fault(f"from 1 to {_MOST_BITS:,}")
    if slots != width:  # bits outside any register
        places = {"all": slice(slots)}
    packed = _packed(memory.listed(), slots, memory) if memory else _counted(counts, slots)
    names, notes = _chosen(list(places), hints, result)
    return _described(result, _Unpacked([(packed, places[name]) for name in names]), header.get("metadata"), notes)


def _counted(counts: Node, width: int) -> Shots:
    if not (found := counts.mapping()):
        return np.zeros((0, 1), np.uint8)
    times = replace(counts, value=list(found.values())).numbers(-1)
    if (times % 1).any() or times.min() < 0:
        raise QdistError(f"{counts} has counts that are no whole numbers of shots; give them as they were measured.")
    check_size(int(times.sum()), 1, counts)
    return Repeated(_packed(list(found), width, counts), times.astype(np.int64).cumsum())


def _packed(outcomes: Sequence[Any], width: int, where: Node) -> np.ndarray:
    """(M, B), from outcomes in hexadecimal or as strings of bits."""
    size, rows = -(-width // 8), []
    if len(outcomes) * size > MAX_TEXT:
        raise _too_large(where)
    for outcome in outcomes:
        text = str(outcome).replace(" ", "")
        try:
            number = int(text, 16) if text.startswith("0x") else int(text, 2) if len(text) == width else -1
        except ValueError:
            number = -1
        if number >> width:
            raise QdistError(f"{where} has the outcome {text!r:.50}; give {width} bits, or their value as 0x….")
        rows.append(number.to_bytes(size))
    return np.frombuffer(b"".join(rows), np.uint8).reshape(-1, size)


def _pub(pub: Node, hints: Hints, arrays: "_Arrays") -> Iterator[Circuit]:
    """A circuit for each set of parameter values of a primitive unified bloc; or that of a lone `BitArray`."""
    data = pub.get("data")
    if pub.get("num_bits"):
        registers = {"bits": pub}
    elif isinstance(data.value, Mapping):
        names = data.get("field_names").listed()
        registers = {str(name): data.get("fields").get(str(name)) for name in names}
        for node in registers.values():
            if not node:
                raise node.fault("a register's bits")
    elif hasattr(data.value, "items"):
        registers = {name: replace(data, value=value) for name, value in data.value.items()}
    else:
        raise data.fault("a sampler's bit arrays")
    if not (registers := {name: node for name, node in registers.items() if node.get("num_bits")}):
        raise QdistError(f"{pub} holds no bits, as with an estimator's result; measure the circuit with a SamplerV2.")
    chosen, notes = _chosen(list(registers), hints, pub)
    widths = [int(registers[name].get("num_bits").indices()) for name in chosen]
    packed = [arrays.read(registers[name].get("array")) for name in chosen]
    for array, width in zip(packed, widths, strict=True):
        if array.ndim < 2 or array.shape != (*packed[0].shape[:-1], -(-width // 8)):
            raise data.fault("bit arrays with equally many shots, of num_bits each")
    check_circuits(math.prod(sweep := packed[0].shape[:-2]), pub)
    described = _described(pub, packed[0], pub.at("metadata.circuit_metadata"), notes)
    for index in np.ndindex(sweep):
        bits = _Unpacked([(array[index], slice(width)) for array, width in zip(packed, widths, strict=True)])
        yield replace(described, where=f"{pub}, parameters {list(index)}" if index else str(pub), bits=bits)


@dataclass
class _Arrays:
    """Unpacks the arrays of one file, up to a limit for all together."""

    room: int = MAX_TEXT

    def read(self, node: Node) -> np.ndarray:
        """`RuntimeEncoder` writes an array as an .npy file, compressed and in base64."""
        if isinstance(node.value, np.ndarray) and node.value.dtype == np.uint8:
            return node.value
        try:
            compressed = base64.b64decode(node.value)
            start = io.BytesIO(zlib.decompressobj().decompress(compressed, _LONGEST_HEADER))
            np.lib.format.read_magic(start)
            shape, is_fortran, dtype = np.lib.format.read_array_header_1_0(start)
            if dtype != np.uint8 or min(shape) < 0:
                raise ValueError(dtype)
            self.room -= (size := math.prod(shape))
            if self.room < 0:
                raise _too_large(node)
            content = (stream := zlib.decompressobj()).decompress(compressed, start.tell() + size + 1)
            if not stream.eof:  # only there is the checksum tested
                raise ValueError(size)
            return np.frombuffer(content, np.uint8, offset=start.tell()).reshape(
                shape, order="F" if is_fortran else "C"
            )
        except (ValueError, TypeError, SyntaxError, TokenError, zlib.error):
            raise node.fault("an array of bytes, as RuntimeEncoder writes it") from None


def _too_large(where: Node) -> QdistError:
    return QdistError(f"{where} unpacks past the limit of {MAX_TEXT >> 20} MB of packed bits; save it in parts.")
