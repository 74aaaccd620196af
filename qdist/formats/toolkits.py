"""What Qiskit and Mitiq give, as JSON or as their own Python objects."""

import json
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

from qdist.errors import QdistError
from qdist.files import read_json, read_start, write_file
from qdist.formats.base import Format, Hints, Records
from qdist.formats.spool import chunks
from qdist.formats.strings import counted, from_rows, strings_of
from qdist.formats.tables import Rows


def _is_json(path: Path, *, of_lists: bool) -> bool:
    """Any other .json counts as Qiskit's, whose reader then says what is wrong with it."""
    if not path.name.lower().removesuffix(".gz").endswith(".json") or not path.is_file():
        return False
    return "".join(read_start(path).split()).startswith("[[") == of_lists


def qiskit_rows(entries: Any, source: object, label: str = "basis") -> Iterator[Rows]:
    """From a list of {label: "XYZ", "counts": {"010": 37}}, or a mapping of the one to the other.

    Qubit 0 is on the right of every string, and comes out on the left.
    """
    if isinstance(entries, Mapping):
        single = "counts" in {str(key).lower() for key in entries}
        entries = [entries] if single else [{label: key, "counts": counts} for key, counts in entries.items()]
    if not isinstance(entries, Sequence) or not entries:
        raise QdistError(f'{source} must be a list like [{{"{label}": "…", "counts": {{"010": 37}}}}].')
    table: list[dict[str, str]] = []
    places = []
    for number, given in enumerate(entries):
        entry = (
            {k.lower() if k.lower() in (label, "counts") else k: v for k, v in given.items()}
            if isinstance(given, Mapping)
            else {}
        )
        if not (isinstance(entry.get(label), str) and isinstance(entry.get("counts"), Mapping)):
            raise QdistError(
                f'{source}, entry {number}: it needs "{label}", a string, and "counts", as Qiskit gives them.'
            )
        setting, counts = entry.pop(label).replace(" ", ""), entry.pop("counts")
        others = {key: str(value) for key, value in entry.items() if key.lower() != "shots"}
        for key, count in counts.items():
            places.append(f"{source}, entry {number}, key {key!r:.50} (read from the right)")
            outcome = _binary(key).zfill(len(setting))
            table.append(others | {label: setting[::-1], "outcome": outcome[::-1], "count": str(count)})
    names = dict.fromkeys(name for row in table for name in row)
    if table:
        yield Rows({name: [row.get(name, "") for row in table] for name in names}, places.__getitem__)


def _binary(key: Any) -> str:
    text = str(key).replace(" ", "").lower()
    try:
        return f"{key:b}" if isinstance(key, int) else f"{int(text, 0):b}" if text[:2] in ("0x", "0b") else text
    except ValueError:
        return f"!{text}"  # refused with its place, as any bad outcome is


class Qiskit(Format):
    def recognises(self, path: Path) -> bool:
        return _is_json(path, of_lists=False)

    def read(self, path: Path, hints: Hints) -> Records:
        return from_rows(qiskit_rows(read_json(path), path), hints, path)

    def write(self, path: Path, records: Records) -> None:
        records.require_pauli("qiskit", named_states=True)
        entries, names = [], records.space.geometry.condition_names
        for shots, values in zip(records.records, records.conditions.tolist(), strict=True):
            for basis, runs in groupby(counted(shots), lambda run: run[0]):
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
    yield Rows({"outcome": outcomes, "basis": bases}, lambda row: f"{source}, shot {row}")


class Mitiq(Format):
    def recognises(self, path: Path) -> bool:
        return _is_json(path, of_lists=True)

    def read(self, path: Path, hints: Hints) -> Records:
        return from_rows(mitiq_rows(read_json(path), path), hints, path)

    def write(self, path: Path, records: Records) -> None:
        records.require_pauli("mitiq", one_state=True)
        parts = list(map(strings_of, chunks(records.records[0])))
        write_file(path, json.dumps([[cell for part in parts for cell in part[side]] for side in (1, 0)]))
