"""Shots of gate circuits, each measured in one Pauli basis."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from qdist.errors import QdistError
from qdist.formats.base import BitOrder, Hints, Records, pauli_records
from qdist.formats.losses import Losses
from qdist.formats.nodes import Fields, columns_of
from qdist.formats.rows import Rows
from qdist.formats.spool import Shots, Spooled, check_size, chunks
from qdist.formats.strings import axes_of
from qdist.schema.povm import MISSING

MAX_CIRCUITS = 200_000


@dataclass(frozen=True)
class Circuit:
    where: str
    bits: Shots
    """(M, W), with the first qubit first."""
    basis: str | None = None
    """If the result names it; in the vendor's order of qubits."""
    fields: Fields = field(default_factory=dict)
    failure: str | None = None
    """Why it has no shots."""
    notes: tuple[str, ...] = ()

    @classmethod
    def failed(cls, where: object, reason: str) -> "Circuit":
        return cls(str(where), np.zeros((0, 0), np.uint8), failure=reason)


@dataclass(frozen=True)
class Repeated:
    """Each of some outcomes as often as it was counted."""

    outcomes: np.ndarray
    ends: np.ndarray
    """The running sum of their counts."""

    def __len__(self) -> int:
        return int(self.ends[-1]) if len(self.ends) else 0

    def __getitem__(self, rows: slice) -> np.ndarray:
        return self.outcomes[self.ends.searchsorted(np.arange(*rows.indices(len(self))), "right")]


def check_circuits(count: int, source: object) -> None:
    if count > MAX_CIRCUITS:
        raise QdistError(f"{source} has over {MAX_CIRCUITS:,} circuits; save it in parts.")


def from_circuits(circuits: Sequence[Circuit], hints: Hints, source: object, order: BitOrder) -> Records:
    """A part for each circuit. Their fields are left for `settled` to judge."""
    check_circuits(len(circuits), source)
    named = _named_bases(circuits, hints, source, order)
    bases = [basis or "Z" for basis in named]
    failures = Counter(circuit.failure or "with no shot" for circuit in circuits if not len(circuit.bits))
    losses = Losses(tasks=failures, noun="circuits")
    used = [number for number, circuit in enumerate(circuits) if len(circuit.bits)]
    if not used:
        raise QdistError(f"{source} holds no shot ({losses.described(0)[-1]}); run the circuits again.")
    axes = [_axes(circuits[number], bases[number], order) for number in used]
    for number, own in zip(used, axes, strict=True):
        if len(own) != len(axes[0]):
            raise QdistError(
                f"{circuits[number].where} has {len(own)} qubits, and {circuits[used[0]].where} has {len(axes[0])}; "
                "save each size apart."
            )
    check_size(sum(len(circuit.bits) for circuit in circuits), len(axes[0]), source)
    shots = [_tokens(circuits[number].bits, own, hints) for number, own in zip(used, axes, strict=True)]
    notes = [note for number in used for note in circuits[number].notes]
    if not any(named):
        notes.append("no basis is named, so the bits are read as Z; if the circuits turned the qubits, give --bases")
    repeats = _repeats(circuits, named)
    columns = columns_of([circuits[number].fields for number in used])
    return replace(
        pauli_records(shots, hints if any(named) or hints.space else replace(hints, povm="Z")),
        columns=Rows(columns, [circuits[number].where for number in used].__getitem__, frozenset(columns)),
        programs=[repeats[number] for number in used],
        notes=tuple(dict.fromkeys(notes)),
        losses=losses,
        pools=True,
    )


def _named_bases(circuits: Sequence[Circuit], hints: Hints, source: object, order: BitOrder) -> list[str | None]:
    """Each circuit's, in the vendor's order: from the result, from --bases, or else from --povm."""
    given: Sequence[str | None] = hints.bases.take(len(circuits), source) if hints.bases else [None] * len(circuits)
    fixed = hints.povm if hints.povm and set(hints.povm.upper()) <= set("XYZ") else None
    fixed = fixed and (fixed[::-1] if order == "qiskit" else fixed)  # --povm always has qubit 0 on the left
    bases = []
    for circuit, stated in zip(circuits, given, strict=True):
        own, stated = (basis and basis.replace(" ", "").upper() for basis in (circuit.basis, stated))
        if own and stated and own != stated and set(own) != {stated}:
            raise QdistError(f"{circuit.where} has the basis {own:.50}, and --bases {stated:.50}; leave --bases out.")
        bases.append(own or stated or fixed)
    for circuit, basis in zip(circuits, bases, strict=True):
        if not basis and len(circuit.bits) and (hints.povm or any(bases)):
            raise QdistError(f"{circuit.where} names no basis; give one for each circuit with --bases.")
    return bases


def _axes(circuit: Circuit, basis: str, order: BitOrder) -> np.ndarray:
    """(L,). A circuit has a bit for each qubit of its basis, or for each that was measured."""
    width = circuit.bits[:1].shape[1]
    check_size(0, width, circuit.where)
    axes = axes_of([basis], len(basis) if len(basis) > 1 else width, lambda _: circuit.where)[0]
    if width not in (len(axes), np.count_nonzero(axes != MISSING)):
        raise QdistError(
            f"{circuit.where} has {width} bits, and its basis {basis:.50} has {len(axes)} letters; give a letter for "
            f"each bit{', or name the classical register to read with creg=' * (order == 'qiskit')}."
        )
    return axes[::-1] if order == "qiskit" else axes


def _tokens(bits: Shots, axes: np.ndarray, hints: Hints) -> Shots:
    shots = Spooled(hints.spool)
    for some in chunks(bits):
        if some.shape[1] < len(axes):
            measured, some = some, np.zeros((len(some), len(axes)), np.uint8)
            some[:, axes != MISSING] = measured
        shots.append(hints.tokens(axes, some))
    return shots


def _repeats(circuits: Sequence[Circuit], bases: Sequence[str | None]) -> list[str]:
    """How often each circuit's basis and fields have come before. A result does not say if its circuits differ.

    A basis that comes again may belong to the next point of a sweep. Only bases that were drawn at random, of which
    some come more often than others, are known to be of one state.
    """
    seen, numbers = Counter[object](), []
    for circuit, basis in zip(circuits, bases, strict=True):
        key = (basis, *sorted(circuit.fields.items()))
        numbers.append(str(seen[key]))
        seen[key] += 1
    known = set(bases) - {None}
    if None in bases and len(known) > 1 and set(numbers) != {"0"}:
        return list(map(str, range(len(circuits))))  # a failed circuit of unknown basis hides which belong together
    are_random = len(known) >= 3 and len(set(seen.values())) > 1
    return ["0"] * len(circuits) if are_random else numbers
