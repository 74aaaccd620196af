"""What a file format gives and takes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from qdist.errors import QdistError
from qdist.formats.bases import Bases
from qdist.formats.losses import Losses
from qdist.formats.rows import Rows
from qdist.formats.spool import Shots, Spool, bases_in
from qdist.progress import progress
from qdist.schema.conditions import ConditionTable, conditions_of
from qdist.schema.geometry import Condition, Geometry, chain_edges
from qdist.schema.povm import MISSING, Povm, make_povm
from qdist.schema.space import RecordSpace
from qdist.shards.manifest import Origin

BitOrder = Literal["qiskit", "left"]
Vacancies = Literal["drop", "keep"]
MOVED_ATOMS = "the atoms' positions differ from task to task; the geometry is that of the first"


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
    jobs: Sequence[np.ndarray] | None = None
    """For each condition, the number of the first shot of each job."""
    columns: Rows | None = None
    """What else the file says of each of the N, as text. Some of it may be conditions."""
    unread: tuple[str, ...] = ()
    """The names of columns that were left out."""
    pools: bool = False
    """Whether those of the N that end with equal conditions are one state."""
    files: np.ndarray | None = None
    """(N,): which of several files each came from."""
    is_laid_out: bool = False
    """Whether the file says where each condition lies, so that their names need not."""
    unitaries: np.ndarray | None = None
    """(S, L, 2, 2): of shots in local bases, each setting as it was given."""
    has_parameters: bool = False
    """Whether the columns are a program's parameters, so that each one that varies is a condition."""
    programs: Sequence[str] | None = None
    """For each of the N, a label. Those that differ in it are not one state, even if no condition says so."""
    qubits: tuple[int, ...] | None = None
    """The machine's number of each site, where that is not its own."""
    losses: Losses | None = None
    """Of a format that can drop shots."""

    def jobs_of(self, state: int) -> np.ndarray:
        return np.zeros(1, int) if self.jobs is None else self.jobs[state]

    def with_geometry(self, geometry: Geometry) -> "Records":
        return replace(self, space=self.space.model_copy(update={"geometry": geometry}))

    def written_conditions(self) -> list[list[float | str]]:
        """Each state's values for a table, with their units."""
        units = [condition.unit for condition in self.space.geometry.conditions]
        rows = self.conditions.tolist()
        return [[f"{x!r} {unit}" if unit else x for x, unit in zip(row, units, strict=True)] for row in rows]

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
    count: str | None = None
    """The column that counts the shots, or `none`."""
    bit_order: BitOrder | None = None
    """Of a bare dictionary of counts."""
    has_table: bool = False
    """Whether the conditions come from outside the file."""
    vacancies: Vacancies = "drop"
    bases: Bases | None = None
    creg: str | None = None
    """The classical register to read."""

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
        return concatenate([self.read(path, hints) for path in progress(paths, "read", "file", delay=2)], paths)

    def write(self, path: Path, records: Records) -> None:
        raise QdistError("this format can be imported but not exported; use --format npz.")


def plain_geometry(sites: int, conditions: Sequence[Condition] = ()) -> Geometry:
    return Geometry(sites=sites, edges=chain_edges(sites), conditions=tuple(conditions))


def pauli_povm(shots: Sequence[Shots], seen: np.ndarray) -> Povm:
    """A fixed basis where the shots keep to one."""
    fixed = (seen.sum(0) == 1).all() and sum(map(len, shots)) > 20
    return make_povm("".join("XYZ"[basis] for basis in seen.argmax(0)) if fixed else "pauli6", seen.shape[1])


def pauli_records(shots: Sequence[Shots], hints: Hints, table: ConditionTable | None = None) -> Records:
    """From a format that names each shot's bases."""
    seen = bases_in(shots)
    sites, povm = seen.shape[1], pauli_povm(shots, seen)
    if hints.povm or (hints.space and hints.space.is_pauli and hints.space.sites == sites):
        povm = hints.space.povm if hints.space and not hints.povm else make_povm(str(hints.povm), sites)
        if not povm.is_pauli or (povm.basis and (seen & (np.arange(1, 4)[:, None] != povm.axes(sites))).any()):
            raise QdistError(f"these are shots in the bases that the file names, not in the {povm}; leave --povm out.")
    table = table or ConditionTable.of(np.zeros((len(shots), 0)), "")
    return Records(RecordSpace(vocabulary=povm, geometry=plain_geometry(sites, table.columns)), shots, table.values)


def concatenate(parts: Sequence[Records], paths: Sequence[object]) -> Records:
    """The conditions of several files, one after another. Their columns are matched by name."""
    space = parts[0].space
    if all(part.space.is_pauli for part in parts) and len({part.space.povm for part in parts}) > 1:
        space = space.model_copy(update={"vocabulary": make_povm("pauli6", space.sites)})  # a file for each basis
    for part, path in zip(parts, paths, strict=True):
        if part.qubits != parts[0].qubits:
            raise QdistError(f"{path} and {paths[0]} measured different qubits; import them apart.")
    conditions = [_conditions_like(part, space, path, paths[0]) for part, path in zip(parts, paths, strict=True)]
    shared = [name for name in parts[0].labels if all(name in part.labels for part in parts)]
    splits = [np.zeros(len(p.records), int) if p.test_shots is None else p.test_shots for p in parts]
    sizes, unread = [len(part.records) for part in parts], dict.fromkeys(n for part in parts for n in part.unread)
    columns = Rows.stacked([p.columns or Rows({}, _place(path)) for p, path in zip(parts, paths, strict=True)], sizes)
    # In a file of one row, an index or a relative frequency does not show as one, but it does in the others.
    one_each = [p.columns for p in parts if p.columns and len(p.records) > 1]
    kept = [name for name in columns.columns if name not in unread or any(name in own.columns for own in one_each)]
    known = [part.unitaries for part in parts if part.unitaries is not None]
    programs = [label for part in parts for label in part.programs or [""] * len(part.records)]
    losses = [part.losses for part in parts if part.losses]
    moved = [MOVED_ATOMS] * (len({part.space.geometry.positions for part in parts}) > 1)
    return Records(
        space,
        [records for part in parts for records in part.records],
        np.concatenate(conditions),
        {name: np.concatenate([part.labels[name] for part in parts]) for name in shared},
        "model" if any(part.origin == "model" for part in parts) else parts[0].origin,
        np.concatenate(splits),
        notes=(*(note for part in parts for note in part.notes), *moved),
        jobs=[part.jobs_of(state) for part in parts for state in range(len(part.records))],
        columns=columns.only(kept),
        unread=tuple(unread),
        pools=parts[0].pools,
        files=np.repeat(np.arange(len(parts)), sizes),
        is_laid_out=parts[0].is_laid_out,
        unitaries=np.concatenate(known) if known else None,
        has_parameters=all(part.has_parameters for part in parts),
        programs=programs if any(part.programs for part in parts) else None,
        losses=sum(losses, Losses()) if losses else None,
    )


def _place(path: object) -> Callable[[int], str]:
    return lambda _: str(path)


def _conditions_like(part: Records, space: RecordSpace, path: object, first: object) -> np.ndarray:
    """A file's conditions in the order of `space`, with which it must agree in all else."""
    own, wanted = part.space.geometry, space.geometry
    vocabulary = space.vocabulary if space.is_pauli and part.space.is_pauli else part.space.vocabulary
    geometry = own.model_copy(update={"conditions": wanted.conditions})
    if own.positions and wanted.positions:
        geometry = geometry.model_copy(update={"positions": wanted.positions, "edges": wanted.edges})
    alike = part.space.model_copy(update={"geometry": geometry, "vocabulary": vocabulary}) == space
    if not alike or len(own.conditions) != len(wanted.conditions):
        raise QdistError(f"{path} and {first} differ in sites, POVM or conditions; import them apart.")
    return conditions_of(own, part.conditions, path).values_for(wanted.conditions)
