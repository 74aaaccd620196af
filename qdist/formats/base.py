"""What a file format gives and takes."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

import numpy as np

from qdist.errors import QdistError
from qdist.formats.spool import Joined, Shots, Spool, chunks
from qdist.schema.geometry import Condition, Geometry, chain_edges
from qdist.schema.povm import MISSING, Povm, make_povm
from qdist.schema.space import RecordSpace
from qdist.shards.manifest import Origin


@dataclass(frozen=True)
class Records:
    """A whole dataset on its way in or out."""

    space: RecordSpace
    records: Sequence[Shots]
    """For each of N conditions, its shots (M, L)."""
    conditions: np.ndarray
    """(N, p)"""
    labels: dict[str, np.ndarray] = field(default_factory=dict)
    origin: Origin = "measured"
    test_shots: np.ndarray | None = None
    """(N,): how many of each condition's shots, the last ones, are in the test split."""
    names: list[str] | None = None
    """Of the records, where the file names them."""
    notes: tuple[str, ...] = ()

    def require_pauli(self, name: str, *, one_state: bool = False, named_states: bool = False) -> None:
        """Refuse to write what a format cannot hold."""
        states = len(self.records)
        if not self.space.is_pauli:
            raise QdistError(f"the format {name} holds Pauli shots, not {self.space.vocabulary}; use --format npz.")
        if (one_state and states > 1) or (named_states and len(np.unique(self.conditions, axis=0)) < states):
            raise QdistError(f"the format {name} cannot keep these {states} states apart; use --format npz.")


@dataclass(frozen=True)
class Hints:
    """What is known of a file from outside it."""

    povm: str | None = None
    letters: str | None = None
    space: RecordSpace | None = None
    """That of the run which is to score the records."""
    columns: Sequence[str] | None = None
    """The conditions to read, by name."""
    one: int | None = None
    """The eigenvalue that a bit 1 stands for."""
    spool: Spool = field(default_factory=Spool)
    """Where large readers put the shots."""

    def tokens(self, axes: np.ndarray, bits: np.ndarray) -> np.ndarray:
        lost = (axes == MISSING) | (bits == MISSING)
        return np.where(lost, np.uint8(MISSING), 2 * axes + (bits ^ np.uint8(self.one == 1)))


class Format(ABC):
    """Subclass it, and name the class as `--format module:Class`."""

    endings: ClassVar[tuple[str, ...]] = ()

    def recognises(self, path: Path) -> bool:
        return path.name.lower().removesuffix(".gz").endswith(self.endings)

    @staticmethod
    def is_text(path: Path) -> bool:
        return path.is_file() and Path(path.name.lower().removesuffix(".gz")).suffix in ("", ".txt", ".dat")

    @abstractmethod
    def read(self, path: Path, hints: Hints) -> Records: ...

    def read_all(self, paths: Sequence[Path], hints: Hints) -> Records:
        return concatenate([self.read(path, hints) for path in paths], paths)

    def write(self, path: Path, records: Records) -> None:
        raise QdistError("this format can be imported but not exported; use --format npz.")


def plain_geometry(sites: int, names: Sequence[str]) -> Geometry:
    """A chain, with conditions that each touch all of it."""
    return Geometry(sites=sites, edges=chain_edges(sites), conditions=tuple(Condition(name=n, kind=n) for n in names))


def bases_in(shots: Sequence[Shots]) -> np.ndarray:
    """Whether each site (L,) is ever measured in X, Y and Z (3, L)."""
    seen = np.zeros((3, shots[0][:1].shape[1]), bool)
    for records in (records for state in shots for records in chunks(state)):
        if (seen := seen | [(records // 2 == basis).any(0) for basis in range(3)]).all():
            break
    return seen


def pauli_povm(shots: Sequence[Shots], seen: np.ndarray) -> Povm:
    """A fixed basis where the shots keep to one."""
    fixed = (seen.sum(0) == 1).all() and sum(map(len, shots)) > 20
    return make_povm("".join("XYZ"[basis] for basis in seen.argmax(0)) if fixed else "pauli6", seen.shape[1])


def pauli_records(shots: Sequence[Shots], conditions: np.ndarray, names: Sequence[str], hints: Hints) -> Records:
    """From a format that names each shot's bases."""
    seen = bases_in(shots)
    sites, povm = seen.shape[1], pauli_povm(shots, seen)
    if hints.povm or (hints.space and hints.space.is_pauli and hints.space.sites == sites):
        povm = hints.space.povm if hints.space and not hints.povm else make_povm(str(hints.povm), sites)
        if not povm.is_pauli or (povm.basis and (seen & (np.arange(1, 4)[:, None] != povm.axes(sites))).any()):
            raise QdistError(f"these are shots in the bases that the file names, not in the {povm}; leave --povm out.")
    space = RecordSpace(vocabulary=povm, geometry=plain_geometry(sites, names))
    return Records(space, shots, space.check_conditions(conditions, "the conditions"))


def with_conditions(data: Records, values: np.ndarray, names: Sequence[str]) -> Records:
    """More columns (N, k), after those that it has."""
    geometry = data.space.geometry
    for name in set(names) & set(geometry.condition_names):
        raise QdistError(f"the condition {name!r} is both in a file and in the table; leave it out of one.")
    added = plain_geometry(1, names)
    values = data.space.model_copy(update={"geometry": added}).check_conditions(values, "the conditions")
    geometry = geometry.model_copy(update={"conditions": geometry.conditions + added.conditions})
    return replace(
        data,
        space=data.space.model_copy(update={"geometry": geometry}),
        conditions=np.hstack([data.conditions, values]),
    )


def pooled(data: Records) -> Records:
    """With the shots of equal conditions as one state's."""
    members: dict[tuple[float, ...], list[int]] = {}
    for state, row in enumerate(data.conditions.tolist()):
        members.setdefault(tuple(row), []).append(state)
    if len(members) == len(data.records):
        return data
    shots = [Joined([data.records[state] for state in states]) for states in members.values()]
    return Records(data.space, shots, np.array(list(members)), origin=data.origin, notes=data.notes)


def concatenate(parts: Sequence[Records], paths: Sequence[object]) -> Records:
    """The conditions of several files, one after another. Their columns are matched by name."""
    space, names, conditions = parts[0].space, parts[0].space.geometry.condition_names, []
    if all(part.space.is_pauli for part in parts) and len({part.space.povm for part in parts}) > 1:
        space = space.model_copy(update={"vocabulary": make_povm("pauli6", space.sites)})  # a file for each basis
    for part, path in zip(parts, paths, strict=True):
        own = part.space.geometry
        ordered = own.model_copy(
            update={
                "conditions": tuple(sorted(own.conditions, key=lambda c: (c.name not in names) or names.index(c.name)))
            }
        )
        vocabulary = space.vocabulary if space.is_pauli and part.space.is_pauli else part.space.vocabulary
        if part.space.model_copy(update={"geometry": ordered, "vocabulary": vocabulary}) != space:
            raise QdistError(f"{path} and {paths[0]} differ in sites, POVM or conditions; import them apart.")
        conditions.append(part.conditions[:, [own.condition_names.index(name) for name in names]])
    shared = [name for name in parts[0].labels if all(name in part.labels for part in parts)]
    splits = [np.zeros(len(p.records), int) if p.test_shots is None else p.test_shots for p in parts]
    return Records(
        space,
        [records for part in parts for records in part.records],
        np.concatenate(conditions),
        {name: np.concatenate([part.labels[name] for part in parts]) for name in shared},
        "model" if any(part.origin == "model" for part in parts) else parts[0].origin,
        np.concatenate(splits),
        notes=tuple(note for part in parts for note in part.notes),
    )
