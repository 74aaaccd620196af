"""What Qiskit and Mitiq give, as JSON or as their own Python objects."""

import json
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_json, write_file
from qdist.formats.base import BitOrder, Format, Hints, Records
from qdist.formats.counts import from_rows
from qdist.formats.nodes import Fields, json_kind, leaves, short_names
from qdist.formats.qiskit_results import are_counts, from_counts, from_result, is_result
from qdist.formats.rows import Rows
from qdist.formats.spool import chunks
from qdist.formats.strings import UNMEASURED, counted, spread_out, strings_of


def is_bare(counts: Any) -> bool:
    """Whether it is a dictionary of counts, or of those by basis, and no entry with a field `counts`."""
    return isinstance(counts, Mapping) and "counts" not in {str(key).lower() for key in counts}


def order_of(counts: Iterable[Any], hints: Hints, label: str = "basis") -> BitOrder:
    """Of dictionaries of counts. Qiskit's own class of them says whose order it has."""
    modules = {type(one).__module__.partition(".")[0] for one in counts}
    order = hints.bit_order or ("qiskit" if modules == {"qiskit"} else None)
    if order is None:
        raise QdistError(
            f'a dictionary of counts does not say where qubit 0 is; give bit_order="qiskit" if it is on the right of '
            f'each {label} and key, or bit_order="left".'
        )
    return order


def bare_counts(counts: Mapping[Any, Any], source: object, hints: Hints, label: str = "basis") -> Iterator[Rows]:
    """From {"XZ": {"01": 37}} or, with a basis in the hints, {"01": 37}."""
    by_basis = all(isinstance(value, Mapping) for value in counts.values())
    order = order_of(counts.values() if by_basis else [counts], hints, label)
    if not by_basis:
        if not hints.povm:
            raise QdistError(
                f'{source} does not say its {label}; give it as {{"ZZ": counts}}, or import with povm="Z".'
            )
        counts = {hints.povm[::-1] if order == "qiskit" else hints.povm: counts}
    return qiskit_rows(counts, source, label, order)


def qiskit_rows(entries: Any, source: object, label: str = "basis", order: BitOrder = "qiskit") -> Iterator[Rows]:
    """From a list of {label: "XYZ", "counts": {"010": 37}}, or a mapping of the one to the other.

    In Qiskit's order qubit 0 is on the right of every string. It comes out on the left.
    """
    if isinstance(entries, Mapping):
        entries = [{label: key, "counts": counts} for key, counts in entries.items()] if is_bare(entries) else [entries]
    if not isinstance(entries, Sequence) or not entries:
        raise QdistError(f'{source} must be a list like [{{"{label}": "…", "counts": {{"010": 37}}}}].')
    jobs = [_Job.of(entry, label, f"{source}, entry {number}") for number, entry in enumerate(entries)]
    # Keys that are numbers have no length. One that is too large for the measured qubits alone shows that all count.
    has_all_qubits = any(job.has_wide_number() for job in jobs)
    step, sizes = -1 if order == "qiskit" else 1, [len(job.counts) for job in jobs]
    owners, keys = np.repeat(np.arange(len(jobs)), sizes), [key for job in jobs for key in job.counts]
    paths = list(dict.fromkeys(path for job in jobs for path in job.fields))
    names = short_names(paths, (label, "outcome", "count"))
    columns: dict[str, Sequence[str]] = {
        names[path]: np.repeat(np.array([job.fields.get(path, "") for job in jobs], object), sizes).tolist()
        for path in paths
    }
    columns[label] = [setting for job in jobs for setting in [job.setting[::step]] * len(job.counts)]
    columns["outcome"] = [job.outcome(key, has_all_qubits)[::step] for job in jobs for key in job.counts]
    columns["count"] = [str(count) for job in jobs for count in job.counts.values()]
    places = [job.where for job in jobs]
    nested = frozenset(names[path] for path in paths if len(path) > 1)
    if keys:
        yield Rows(columns, lambda row: f"{places[owners[row]]}, key {keys[row]!r:.50}", nested, owners)


@dataclass(frozen=True)
class _Job:
    """One entry of counts."""

    setting: str
    counts: Mapping[Any, Any]
    fields: Fields
    """All else in it, by the keys that lead there."""
    where: str

    @classmethod
    def of(cls, given: Any, label: str, where: str) -> "_Job":
        items = given.items() if isinstance(given, Mapping) else ()
        entry = {str(k).lower() if str(k).lower() in (label, "counts", "shots") else str(k): v for k, v in items}
        if not (isinstance(entry.get(label), str) and isinstance(entry.get("counts"), Mapping)):
            raise QdistError(f'{where}: it needs "{label}", a string, and "counts", as Qiskit gives them.')
        setting, counts = entry.pop(label).replace(" ", ""), entry.pop("counts")
        entry.pop("shots", None)
        return cls(setting, counts, dict(leaves(entry)), where)

    @cached_property
    def measured(self) -> list[bool]:
        return [letter not in UNMEASURED for letter in self.setting.upper()]

    def has_wide_number(self) -> bool:
        return not all(self.measured) and any((_number(key) or 0) >> sum(self.measured) for key in self.counts)

    def outcome(self, key: Any, has_all_qubits: bool) -> str:
        """With a character for each qubit, in the key's own order."""
        sites, number = len(self.setting), _number(key)
        bits = str(key).replace(" ", "") if number is None else f"{number:0{sites}b}"
        if len(bits) == sites and (number is None or has_all_qubits or all(self.measured)):
            return bits
        width = sum(self.measured)
        if number is None and len(bits) == width:
            return spread_out(bits, self.measured)
        if sites == 1:  # one letter stands for all qubits
            return bits
        if len(bits) != sites:
            or_measured = f", or one for each of the {width} that were measured" if width < sites else ""
            raise QdistError(
                f"{self.where}: the key {key!r:.50} has {len(bits)} bits; give one for each of the {sites} qubits of "
                f"{self.setting:.50}{or_measured}."
            )
        if "".join(compress(bits, self.measured)) != f"{number:0{width}b}":
            raise QdistError(
                f"{self.where}: the key {key!r:.50} may have a bit for each qubit of {self.setting:.50}, or only for "
                "those that were measured; write the keys as strings of bits."
            )
        return bits


def _number(key: Any) -> int | None:
    """The value of a key that is an integer, or written as 0x… or 0b…."""
    if not isinstance(key, str):
        return int(key) if isinstance(key, int | np.integer) and key >= 0 else None
    text = key.replace(" ", "").lower()
    return int(text, 0) if re.fullmatch("0x[0-9a-f]+|0b[01]+", text) else None


class Qiskit(Format):
    def recognises(self, path: Path) -> bool:
        return json_kind(path) == "qiskit"

    def read(self, path: Path, hints: Hints) -> Records:
        if is_result(content := read_json(path)):
            return from_result(content, hints, path)
        if are_counts(content):
            return from_counts(content, hints, path)
        return from_rows(qiskit_rows(content, path), hints, path)

    def write(self, path: Path, records: Records) -> None:
        records.require_pauli("qiskit", named_states=True)
        entries, names = [], records.space.geometry.condition_names
        for state, (shots, values) in enumerate(zip(records.records, records.written_conditions(), strict=True)):
            jobs = (shots[start:stop] for start, stop in pairwise([*records.jobs_of(state), len(shots)]))
            for basis, runs in (group for job in jobs for group in groupby(counted(job), lambda run: run[0])):
                counts: dict[str, int] = {}
                for _, outcome, count in runs:
                    counts[outcome[::-1]] = counts.get(outcome[::-1], 0) + count
                entries.append({"basis": basis[::-1], "counts": counts, **dict(zip(names, values, strict=True))})
        write_file(path, json.dumps(entries))


def mitiq_rows(pair: Any, source: object) -> Iterator[Rows]:
    lists = (
        [part for part in pair if not isinstance(part, str) and hasattr(part, "__len__")]
        if isinstance(pair, Sequence)
        else []
    )
    if len(lists) != 2 or len(pair) != 2 or not 0 < len(lists[0]) == len(lists[1]):
        raise QdistError(f"{source} must be two lists of one length: the bit strings, and then the Pauli strings.")
    outcomes, bases = ([str(cell) for cell in part] for part in lists)
    for shot, (given, basis) in enumerate(zip(lists[0], bases, strict=True)):
        if isinstance(given, str) and len(given) < len(basis.replace(" ", "")):
            raise QdistError(f"{source}, shot {shot}: {given!r:.50} is too short; give a bit for each of {basis:.50}.")
    yield Rows({"outcome": outcomes, "basis": bases}, lambda row: f"{source}, shot {row}")


class Mitiq(Format):
    def recognises(self, path: Path) -> bool:
        return json_kind(path) == "mitiq"

    def read(self, path: Path, hints: Hints) -> Records:
        return from_rows(mitiq_rows(read_json(path), path), hints, path)

    def write(self, path: Path, records: Records) -> None:
        records.require_pauli("mitiq", one_state=True)
        parts = list(map(strings_of, chunks(records.records[0])))
        write_file(path, json.dumps([[cell for part in parts for cell in part[side]] for side in (1, 0)]))
