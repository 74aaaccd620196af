"""Walking a vendor's result, whether it is JSON or the vendor's own objects."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_start, sha256_of
from qdist.formats.base import Format

_REMEDY = "save the result again with the library that made it"
_LARGEST = 1e15
_DEEPEST = 8
_LONGEST_LIST = 3000
_VENDORS = {
    "bloqade": r'\[?\{"bloqade\.',
    "braket": r'\[?\{"(braketSchemaHeader|additionalMetadata|taskMetadata|measuredQubits|measurementProbabilities)"'
    r'|\[?\{"measurements":\[[\[{]',
}

Fields = dict[tuple[str, ...], str]
"""Numbers and words as text, by the keys that lead to them."""


def json_kind(path: Path) -> str | None:
    """The format of a JSON file, by its start. Any other .json counts as Qiskit's, whose reader says what is wrong."""
    is_json = path.name.lower().removesuffix(".gz").endswith(".json") and path.is_file()
    if not is_json and not Format.is_text(path):
        return None
    start = "".join(read_start(path).split())
    if vendor := next((name for name, pattern in _VENDORS.items() if re.match(pattern, start)), None):
        return vendor
    if not is_json:
        return None
    return "mitiq" if start.startswith("[[") else "qiskit"


def part_of(value: Any, *names: str) -> Any:
    """The first of these keys or attributes that it has, or None."""
    for name in names:
        found = value.get(name) if isinstance(value, dict) else getattr(value, name, None)
        if found is not None and not callable(found):
            return found
    return None


def _unwrapped(value: Any) -> Any:
    """Without the tag by which Bloqade or Qiskit name an object's class."""
    if isinstance(value, dict) and len(value) == 1 and str(next(iter(value))).startswith("bloqade."):
        return next(iter(value.values()))
    return value["__value__"] if isinstance(value, dict) and {"__type__", "__value__"} <= value.keys() else value


@dataclass(frozen=True)
class Node:
    """A part of a result, and where it lies. Its `value` is None if it is absent."""

    value: Any
    source: str
    path: str = ""

    @classmethod
    def of(cls, value: Any, source: object) -> "Node":
        return cls(_unwrapped(value), str(source))

    def __bool__(self) -> bool:
        return self.value is not None

    def __str__(self) -> str:
        return f"{self.source}, {self.path}" if self.path else self.source

    def get(self, *names: str) -> "Node":
        """Its part with one of these names, which are spellings of one thing."""
        return Node(_unwrapped(part_of(self.value, *names)), self.source, f"{self.path}.{names[0]}".lstrip("."))

    def at(self, path: str) -> "Node":
        """Its part along names with dots between them."""
        name, _, rest = path.partition(".")
        return self.get(name).at(rest) if rest else self.get(name)

    def fault(self, expected: str) -> QdistError:
        return QdistError(f"{self} {'must be' if self else 'is missing, and should hold'} {expected}; {_REMEDY}.")

    def listed(self) -> Sequence[Any]:
        if not isinstance(self.value, list | tuple):
            raise self.fault("a list")
        return self.value

    def each(self, noun: str) -> list["Node"]:
        """The members of a list, which messages then call by this noun and their number."""
        return [Node.of(value, f"{self.source}, {noun} {number}") for number, value in enumerate(self.listed())]

    def mapping(self) -> Mapping[Any, Any]:
        """An absent one is empty."""
        if self and not isinstance(self.value, Mapping):
            raise self.fault("names with their values")
        return self.value or {}

    def numbers(self, *shape: int) -> np.ndarray:
        """Finite numbers in this shape, where a size of −1 may be any. Decimals may be written as text."""
        try:
            array = np.array(self.value, float)
        except (ValueError, TypeError, OverflowError):
            array = np.array(np.nan)
        fits = array.ndim == len(shape) and all(size in (-1, own) for size, own in zip(shape, array.shape, strict=True))
        if not fits or not array.size or not (np.abs(array) <= _LARGEST).all():
            sizes = " × ".join("n" if size < 0 else str(size) for size in shape)
            raise self.fault("a number" if not shape else "all numbers" if sizes == "n" else f"{sizes} numbers")
        return array

    def indices(self, *shape: int) -> np.ndarray:
        """The same, for whole numbers from 0."""
        array = self.numbers(*shape)
        if (array % 1).any() or array.min() < 0:
            raise self.fault("whole and not negative")
        return array.astype(np.int64)

    def bits(self, width: int | None) -> np.ndarray:
        """(M, width), from a row of 0s and 1s for each shot. They may be written as text."""
        rows = self.value if isinstance(self.value, np.ndarray) and self.value.ndim == 2 else self.listed()
        array: np.ndarray
        try:
            width = len(rows[0]) if width is None else width
            if all(type(row) is list and len(row) == width and type(row[0]) is int for row in rows):
                array = np.frombuffer(b"".join(map(bytes, rows)), np.uint8).reshape(-1, width)  # faster than np.array
            else:
                array = np.asarray(rows, float)
        except (ValueError, TypeError, IndexError, OverflowError):
            array = np.zeros(())
        if array.shape != (len(rows), width) or ((array != 0) & (array != 1)).any():
            raise self.fault(f"{width or 'some'} bits, each 0 or 1, for every shot")
        return array.astype(np.uint8, copy=False)


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], str]]:
    """The numbers and words in nested fields, as text."""
    if isinstance(value, Mapping) and len(path) < _DEEPEST:
        for key, inner in value.items():
            yield from leaves(inner, (*path, str(key)))
    elif isinstance(value, list | tuple | np.ndarray) and np.iterable(value) and len(path) < _DEEPEST:
        if len(value) > _LONGEST_LIST:
            yield path, f"a list with the fingerprint {sha256_of(str(list(value)))[:8]}"
            return
        for number, inner in enumerate(value):
            yield from leaves(inner, (*path, f"[{number}]"))
    else:
        yield path, "" if value is None else str(value).strip()


def short_names(paths: Sequence[tuple[str, ...]], taken: Sequence[str] = ()) -> dict[tuple[str, ...], str]:
    """theta for metadata.theta, and angles[0] for the first of a list, unless that would give two fields one name."""
    full = {path: ".".join(path).replace(".[", "[") for path in paths}
    last = {path: next((key for key in reversed(path) if not key.startswith("[")), path[0]) for path in paths}
    short = {path: full[path][full[path].rindex(last[path]) :] for path in paths}
    uses = Counter([*short.values(), *taken])
    names = {path: short[path] if uses[short[path]] == 1 else full[path] for path in paths}
    return {path: f"entry.{name}" if name.lower() in taken else name for path, name in names.items()}


def columns_of(entries: Sequence[Fields]) -> dict[str, Sequence[str]]:
    """A column for each field, with a cell for each entry."""
    names = short_names(list(dict.fromkeys(path for fields in entries for path in fields)))
    return {name: [fields.get(path, "") for fields in entries] for path, name in names.items()}
