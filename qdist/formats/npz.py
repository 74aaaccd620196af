"""qdist's own exchange format: one .npz of plain arrays."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays, write_arrays
from qdist.formats.base import Format, Hints, Records, bases_in, pauli_povm, plain_geometry
from qdist.formats.spool import Shots, Spooled, check_size
from qdist.formats.stored import open_npz, pieces, shots_shape
from qdist.schema.alphabet import Alphabet
from qdist.schema.geometry import Geometry
from qdist.schema.povm import MISSING, Povm, make_povm
from qdist.schema.space import RecordSpace
from qdist.settings import check
from qdist.shards.manifest import LABELS, Origin


class Npz(Format):
    endings = (".npz",)

    def recognises(self, path: Path) -> bool:
        return super().recognises(path) and "bits" not in map(str.lower, read_arrays(path, names_only=True))

    def read(self, path: Path, hints: Hints) -> Records:
        return from_arrays(open_npz(path, {"records"}), hints, path)

    def write(self, path: Path, records: Records) -> None:
        space, shots = records.space, np.array([len(row) for row in records.records])
        tokens = np.full((len(shots), shots.max(), space.sites), MISSING, np.uint8)
        for padded, row in zip(tokens, records.records, strict=True):
            padded[: len(row)] = row[:]
        tests = 0 * shots if records.test_shots is None else records.test_shots
        arrays = {
            "records": tokens,
            **({"shots": shots} if shots.min() < shots.max() else {}),
            "conditions": records.conditions,
            **records.labels,
            "alphabet" if space.alphabet else "povm": space.vocabulary.model_dump_json(),
            "condition_names": np.array(space.geometry.condition_names, str),
            "geometry": space.geometry.model_dump_json(),
            "symmetries": np.array(space.symmetries, str),
            "splits": np.select([tests == 0, tests == shots], ["train", "test"], "both"),
            "test_shots": tests,
            "origin": records.origin,
            **({"readout": space.readout.model_dump_json()} if space.readout else {}),
        }
        write_arrays(path, arrays, compress="density" in records.labels)


def from_arrays(arrays: Mapping[str, Any], hints: Hints, path: object) -> Records:
    if "records" not in arrays:
        raise QdistError(f"{path} has no array 'records' (only {', '.join(arrays):.80}); save the shots under it.")
    states, most, sites = shots_shape(arrays["records"], f"{path}: records")
    check_size(states * most, sites, path)
    counts, shots = (
        _counts(arrays, "shots", np.full(states, most), 1, path),
        [Spooled(hints.spool) for _ in range(states)],
    )
    conditions, names = named_conditions(arrays, states, path)
    basis = make_povm(hints.povm, sites) if hints.povm and hints.one else None
    if hints.one and not (basis and basis.basis):
        raise QdistError("one= is for plain 0s and 1s in a fixed basis; name that too, as in --povm Z.")
    for state, start, rows in pieces(arrays["records"]):
        rows = rows[: max(0, counts[state] - start)]  # whatever pads the shorter rows is not data
        rows = np.where(np.isnan(rows), MISSING, rows) if rows.dtype.kind == "f" else rows
        tokens = rows.clip(0, 1 if basis else 127).astype(np.uint8) if basis or rows.dtype != np.uint8 else rows
        for row, site in np.argwhere((tokens != rows) & (rows != MISSING))[:1] if tokens is not rows else ():
            raise QdistError(
                f"{path}: records has the token {rows[row, site]:g} at index {(state, start + int(row), int(site))}; "
                f"give {'0 or 1' if basis else 'small whole numbers from 0'}, or {MISSING} where one is missing."
            )
        tokens = np.where(rows == MISSING, np.uint8(MISSING), tokens)
        shots[state].append(hints.tokens(basis.axes(sites).astype(np.uint8) - 1, tokens) if basis else tokens)
    space = _space(arrays, shots, names, hints, path)
    for state, own in enumerate(shots):
        for start, part in zip(own.starts, own.parts, strict=False):
            space.check_records(part[:][None], f"{path}: records", (state, start))
    origin: Any = str(arrays.get("origin", "measured"))
    if origin not in get_args(Origin):
        raise QdistError(f"{path}: origin is {origin!r:.40}; give one of {', '.join(get_args(Origin))}.")
    return Records(
        space,
        shots,
        space.check_conditions(conditions, f"{path}: conditions"),
        _labels(arrays, states, sites, path),
        origin,
        _counts(arrays, "test_shots", counts, 0, path) if "test_shots" in arrays else None,
    )


def named_conditions(arrays: Mapping[str, Any], states: int, path: object) -> tuple[np.ndarray, list[str]]:
    conditions = arrays.get("conditions", np.zeros((states, 0)))
    if conditions.ndim < 2:
        conditions = conditions.reshape((1, -1) if states == 1 else (-1, 1))
    if conditions.ndim != 2 or len(conditions) != states:
        raise QdistError(f"{path}: conditions has shape {conditions.shape}; give ({states}, p), a row a state.")
    columns = conditions.shape[1]
    names = np.ravel(arrays.get("condition_names", [f"x{column}" for column in range(columns)])).astype(str).tolist()
    if len(names) != columns or len(set(names)) < columns:
        raise QdistError(f"{path}: condition_names must be {columns} different names, one a column of conditions.")
    return conditions, names


def _counts(arrays: Mapping[str, Any], name: str, most: np.ndarray, least: int, path: object) -> np.ndarray:
    counts = arrays.get(name, most)
    fits = counts.shape in (most.shape, ()) and counts.dtype.kind in "fiu"
    if not (fits and ((counts >= least) & (counts <= most) & (counts % 1 == 0)).all()):
        raise QdistError(f"{path}: {name} must be {len(most)} whole numbers from {least} to {most.max()}, one a state.")
    return np.broadcast_to(counts, most.shape).astype(np.int64)


def _space(
    arrays: Mapping[str, Any], shots: Sequence[Shots], names: list[str], hints: Hints, path: object
) -> RecordSpace:
    sites, stated = shots[0][:1].shape[1], str(arrays["povm"]) if "povm" in arrays else None
    try:
        geometry = (
            check(Geometry, json.loads(str(arrays["geometry"])))
            if "geometry" in arrays
            else plain_geometry(sites, names)
        )
        if geometry.sites != sites:
            raise QdistError(f"its geometry has {geometry.sites} sites and its records {sites}; leave geometry out.")
        vocabulary: Povm | Alphabet
        if "alphabet" in arrays:
            vocabulary = check(Alphabet, json.loads(str(arrays["alphabet"])))
        elif hints.space and not (stated or hints.povm):
            vocabulary = hints.space.vocabulary
        else:
            vocabulary = _povm(hints.povm, stated, shots)
        symmetries = np.ravel(arrays.get("symmetries", [])).tolist()
        readout = json.loads(str(arrays.get("readout", "null")))
        return check(
            RecordSpace, {"vocabulary": vocabulary, "geometry": geometry, "symmetries": symmetries, "readout": readout}
        )
    except (json.JSONDecodeError, AttributeError) as error:
        raise QdistError(
            f"{path}: povm, alphabet and geometry must be JSON as `qdist export` writes it, or absent."
        ) from error
    except QdistError as error:
        raise QdistError(f"{path}: {error}") from None


def _povm(given: str | None, stated: str | None, shots: Sequence[Shots]) -> Povm:
    sites = shots[0][:1].shape[1]
    if stated is not None:
        povm = check(Povm, json.loads(stated)) if stated.startswith("{") else make_povm(stated, sites)
        if given is not None and make_povm(given, sites) != povm:
            raise QdistError(f"the file says its POVM is {povm}, not {given}; leave --povm out.")
        return povm
    if given is not None:
        return make_povm(given, sites)
    if not (seen := bases_in(shots))[2].any():
        raise QdistError(
            "the tokens 4 and 5 never occur, so these may not be Pauli-6 shots; say what they are with --povm pauli6 "
            "or --povm tetrahedral or, for plain 0s and 1s, a basis and the eigenvalue of a 1: --povm Z one=-1."
        )
    return pauli_povm(shots, seen)


def _labels(arrays: Mapping[str, Any], states: int, sites: int, path: object) -> dict[str, np.ndarray]:
    shapes = dict(zip(LABELS, [(), (sites, sites), (sites, sites), (sites, sites, 4, 4)], strict=True))
    labels = {}
    for name in (name for name in LABELS if name in arrays):
        values, shape = arrays[name], (states, *shapes[name])
        kinds = "fiuc" if name == "density" else "fiu"
        if values.dtype.kind not in kinds or values.shape not in (shape, shape[1:] if states == 1 else shape):
            raise QdistError(
                f"{path}: {name} has shape {values.shape}; give numbers of shape {shape}, or leave it out."
            )
        labels[name] = values.reshape(shape).astype(np.complex64 if name == "density" else np.float64)
    return labels
