"""The .npz files of RandomMeas.jl: a unitary for each qubit in each setting, and the bits that were then read."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays, write_arrays
from qdist.formats.base import Format, Hints, Records, plain_geometry
from qdist.formats.stored import Stored, open_npz
from qdist.formats.unitaries import check_local_size, checked_unitaries
from qdist.schema.axes import axes_of_tokens, unitaries_along
from qdist.schema.povm import LOCAL, MISSING
from qdist.schema.space import RecordSpace
from qdist.shards.local_bases import KnownUnitaries, as_tokens

SETTINGS, RESULTS = "measurement_settings", "measurement_results"
_SIZES = ("NU", "NM", "N")


class RandomMeas(Format):
    def recognises(self, path: Path) -> bool:
        return path.suffix.lower() == ".npz" and holds_settings(read_arrays(path, names_only=True))

    def read(self, path: Path, hints: Hints) -> Records:
        if isinstance(results := open_npz(path, {RESULTS, SETTINGS}).get(RESULTS), Stored):
            check_local_size(int(np.prod(results.shape)), path)
        return from_settings(open_npz(path, set()), hints, path)

    def write(self, path: Path, records: Records) -> None:
        if not records.space.has_bits or len(records.records) > 1 or MISSING in (shots := records.records[0][:]):
            raise QdistError(
                "the format randommeas holds one state's shots in local or Pauli bases, with no qubit missing; use "
                "--format npz."
            )
        starts = np.flatnonzero(np.append(True, (shots[1:] // 2 != shots[:-1] // 2).any(1)))
        each = int(np.gcd.reduce([*starts, len(shots)]))  # a setting with more shots than the others is repeated
        known = records.unitaries
        unitaries = (
            unitaries_along(axes_of_tokens(shots[::each])) if known is None else KnownUnitaries(known).of(shots[::each])
        )
        results = 1 - (shots % 2).astype(np.int64).reshape(len(unitaries), each, -1)
        write_arrays(
            path, {SETTINGS: unitaries, RESULTS: results} | dict(zip(_SIZES, results.shape, strict=True)), compress=True
        )


def holds_settings(names: Any) -> bool:
    return bool({SETTINGS, RESULTS} & {str(name).lower() for name in names})


def from_settings(arrays: Mapping[str, Any], hints: Hints, path: object) -> Records:
    """`arrays` have names in lower case."""
    if absent := sorted({SETTINGS, RESULTS} - arrays.keys()):
        raise QdistError(f"{path} has no array {absent[0]!r}; save both the unitaries and the results.")
    if hints.povm and hints.povm.lower() != "haar":
        raise QdistError(f"{path} names its own bases; leave --povm out.")
    unitaries, results = arrays[SETTINGS], arrays[RESULTS]
    if unitaries.ndim == 3 and results.ndim == 2:  # one setting
        unitaries, results = unitaries[None], results[None]
    unitaries = checked_unitaries(unitaries, f"{path}: {SETTINGS}")
    results = results[:, None] if results.ndim == 2 else results  # one shot a setting
    if results.ndim != 3 or not results.size or (len(results), results.shape[2]) != unitaries.shape[:2]:
        raise QdistError(
            f"{path}: {RESULTS} has shape {arrays[RESULTS].shape}; for {len(unitaries)} settings of "
            f"{unitaries.shape[1]} qubits give ({len(unitaries)}, shots, {unitaries.shape[1]})."
        )
    for name, size in zip(_SIZES, results.shape, strict=True):
        if np.any(arrays.get(name.lower(), size) != size):
            raise QdistError(f"{path}: {name} is {arrays[name.lower()]}, and its arrays have {size}; check their axes.")
    bits = _bits(results, path) ^ (hints.one == -1)
    settings = np.repeat(np.arange(len(results)), results.shape[1])
    tokens = as_tokens({"records": bits.reshape(len(settings), -1), "unitaries": unitaries, "settings": settings})
    space = RecordSpace(vocabulary=LOCAL, geometry=plain_geometry(results.shape[2]))
    unread = tuple(name for name in arrays if name not in {SETTINGS, RESULTS, *map(str.lower, _SIZES)})
    return replace(Records(space, [tokens], np.zeros((1, 0))), unitaries=unitaries, unread=unread)


def _bits(results: np.ndarray, path: object) -> np.ndarray:
    """A 1 is the unitary's first row. Its second is a 0; or a 2, as Julia counts; or the eigenvalue −1."""
    others = np.unique(results[results != 1]) if results.dtype.kind in "fiub" else [results.flat[0]]
    if len(others) > 1 or (len(others) and others[0] not in (0, 2, -1)):
        raise QdistError(
            f"{path}: {RESULTS} holds {', '.join(map(str, others[:3]))} besides 1; give 1 for a unitary's first row "
            "and 0 for its second."
        )
    return results != 1
