"""Shots of a Rydberg array: a picture of the traps before the run, and one after it.

A 1 in the first says that an atom was loaded. A 1 in the second is an atom in the ground state, which is Z = +1; a
Rydberg atom is pushed out of its trap, and shows as a 0.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from qdist.errors import QdistError, some_of
from qdist.files import sha256_of
from qdist.formats.base import MOVED_ATOMS, Hints, Records, Vacancies, pauli_records
from qdist.formats.losses import Losses, with_status
from qdist.formats.nodes import Fields, Node, columns_of
from qdist.formats.rows import Rows
from qdist.formats.spool import Shots, check_size
from qdist.schema.neighbours import geometry_at
from qdist.schema.povm import MISSING

MICRONS_IN_A_METRE = 1e6
_Z = 2
_VACANCY = "with a vacancy before the run"

Picture = tuple[object, object, object]
"""Of one shot: its status if it failed and else None, and the traps' bits before and after."""


@dataclass(frozen=True)
class Register:
    """The traps of a task."""

    filling: np.ndarray
    """(T,): whether each was to hold an atom."""
    positions: np.ndarray | None
    """(T, 2), in µm."""
    copies: np.ndarray
    """(C, T / C): the traps of each copy of the system, in the order of its sites."""

    @classmethod
    def read(cls, lattice: Node, microns: float) -> "Register":
        """From its `sites`, in a unit of so many µm, and `filling`."""
        positions = (lattice.get("sites").numbers(-1, 2) * microns).round(6)
        filling = lattice.get("filling").indices(len(positions)) > 0
        return cls(filling, positions, np.arange(len(positions))[None])

    @classmethod
    def seen_in(cls, pre_sequences: Sequence[object], task: Node) -> "Register":
        """Where the program is unknown, the traps that ever held an atom."""
        loaded = Node(pre_sequences, str(task), "the pre-sequence").bits(None)
        return cls(loaded.any(0), None, np.arange(loaded.shape[1])[None])

    @property
    def is_site(self) -> np.ndarray:
        """(T / C,): the traps of a copy that hold its atoms."""
        return self.filling[self.copies[0]]

    @property
    def site_positions(self) -> np.ndarray | None:
        """(L, 2), of the first copy."""
        return None if self.positions is None else self.positions[self.copies[0]][self.is_site]


@dataclass(frozen=True)
class AtomTask:
    """The shots of one program that can be used."""

    where: str
    register: Register
    shots: Shots
    dropped: Counter[str]
    """How many others there were, for each reason."""
    parameters: Fields
    program: str
    """Equal for tasks that prepare one state."""

    @classmethod
    def of(
        cls,
        task: Node,
        pictures: Sequence[Picture],
        register: Register,
        hints: Hints,
        parameters: Fields,
        pulses: object,
    ) -> "AtomTask":
        tokens, dropped = _sorted_shots(task, pictures, register, hints.vacancies)
        positions = register.site_positions
        shape = [] if positions is None else [(positions - positions[0]).round(3) + 0.0]
        return cls(str(task), register, hints.spool.keep(tokens), dropped, parameters, sha256_of(repr(pulses), *shape))


@dataclass(frozen=True)
class FailedTask:
    reason: str


def _sorted_shots(
    task: Node, pictures: Sequence[Picture], register: Register, vacancies: Vacancies
) -> tuple[np.ndarray, Counter[str]]:
    """The tokens (M, L) of all copies, and how many shots were dropped for each reason."""
    (copies, each), traps, is_site = register.copies.shape, len(register.filling), register.is_site
    check_size(len(pictures) * copies, int(is_site.sum()), task)
    failures = Counter(with_status(status) for status, _, _ in pictures if status is not None)
    dropped = Counter({reason: count * copies for reason, count in failures.items()})
    before, after = (
        Node([shot[side] for shot in pictures if shot[0] is None], str(task), f"the {name}-sequence")
        .bits(traps)[:, register.copies]
        .reshape(-1, each)
        for side, name in ((1, "pre"), (2, "post"))
    )
    is_loaded = before[:, is_site] == 1
    has_vacancy = ~is_loaded.all(1) if vacancies == "drop" else ~is_loaded.any(1)
    has_stray = before[:, ~is_site].any(1) & ~has_vacancy
    dropped[_VACANCY] = int(has_vacancy.sum())
    dropped["with an atom in a trap that was to be empty"] = int(has_stray.sum())
    tokens = np.where(is_loaded, 2 * _Z + 1 - after[:, is_site], np.uint8(MISSING))
    return tokens[~(has_vacancy | has_stray)], +dropped


def from_tasks(all_tasks: Sequence[AtomTask | FailedTask], hints: Hints, source: object) -> Records:
    """A state for each task that has shots. The parameters that were swept are its conditions."""
    if hints.one is not None:
        raise QdistError(f"{source} says what its bits mean, and Z = +1 is an atom's ground state; leave one= out.")
    tasks = [task for task in all_tasks if isinstance(task, AtomTask) and len(task.shots)]
    losses = _losses(all_tasks)
    if not tasks:
        is_vacant = _VACANCY in losses.shots and hints.vacancies == "drop"
        remedy = "give vacancies=keep to use the other atoms" if is_vacant else "fetch the results, and save them again"
        raise QdistError(f"{source} has no usable shot ({'; '.join(losses.described(0))}); {remedy}.")
    first, sites = tasks[0], int(tasks[0].register.is_site.sum())
    for task in tasks:
        if (own := int(task.register.is_site.sum())) != sites:
            raise QdistError(f"{task.where} has {own} atoms, and {first.where} has {sites}; save each size apart.")
    data = pauli_records(
        [task.shots for task in tasks], hints if hints.space else replace(hints, povm=hints.povm or "Z")
    )
    if (positions := first.register.site_positions) is not None:
        data = data.with_geometry(geometry_at(positions, first.where))
    columns = columns_of([task.parameters for task in tasks])
    return replace(
        data,
        columns=Rows(columns, [task.where for task in tasks].__getitem__),
        has_parameters=True,
        programs=[task.program for task in tasks],
        notes=tuple(_described(tasks, len(data.space.geometry.edges))),
        losses=losses,
        pools=True,
        is_laid_out=True,
    )


def _losses(tasks: Sequence[AtomTask | FailedTask]) -> Losses:
    run = [task for task in tasks if isinstance(task, AtomTask)]
    failed = Counter(task.reason for task in tasks if isinstance(task, FailedTask))
    failed["with no usable shot"] += sum(not len(task.shots) for task in run)
    return Losses(sum((task.dropped for task in run), Counter[str]()), +failed)


def _described(tasks: Sequence[AtomTask], edges: int) -> list[str]:
    register, notes = tasks[0].register, ["Z = +1 is an atom's ground state, and Z = −1 its Rydberg state"]
    if (positions := register.site_positions) is None:
        notes.append("the atoms' positions are not in the result; unless they form a chain, give geometry=")
    elif edges:
        notes.append(f"the atoms' positions give {edges:,} pairs of neighbours")
    others = [task.register.site_positions for task in tasks]
    if positions is not None and any(own is not None and not np.allclose(own, positions) for own in others):
        notes.append(MOVED_ATOMS)
    if len(register.copies) > 1:
        notes.append(f"{len(register.copies)} copies ran side by side, and each gives a shot")
    if empty := np.flatnonzero(~register.is_site).tolist():
        notes.append(f"traps that were left empty are no sites, and later ones move up: {some_of(empty)}")
    return notes
