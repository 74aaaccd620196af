"""qdist's own exchange format: one .npz of plain arrays."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays, write_arrays
from qdist.formats.base import Format, Hints, Records, pauli_povm, plain_geometry
from qdist.formats.bookkeeping import sounds_like_bookkeeping
from qdist.formats.conditions import table_in
from qdist.formats.randommeas import holds_settings
from qdist.formats.rows import Rows
from qdist.formats.spool import Shots, Spooled, bases_in, check_size
from qdist.formats.stored import open_npz, pieces, shots_shape
from qdist.formats.unitaries import check_local_size, checked_unitaries
from qdist.schema.alphabet import Alphabet
from qdist.schema.conditions import ConditionTable
from qdist.schema.geometry import Geometry
from qdist.schema.povm import MISSING, Povm, make_povm
from qdist.schema.space import RecordSpace
from qdist.settings import check
from qdist.shards.local_bases import KnownUnitaries, as_arrays, as_tokens
from qdist.shards.manifest import LABELS, Origin

_KEYS = {"records", "shots", "povm", "alphabet", "geometry", "symmetries", "readout", "origin", *LABELS}
_KEYS |= {"splits", "test_shots", "jobs"}


class Npz(Format):
    endings = (".npz",)

    def recognises(self, path: Path) -> bool:
        names = set(map(str.lower, read_arrays(path, names_only=True))) if super().recognises(path) else {"bits"}
        return "bits" not in names and not holds_settings(names)

    def read(self, path: Path, hints: Hints) -> Records:
        return from_arrays(open_npz(path, {"records"}), hints, path)

    def write(self, path: Path, records: Records) -> None:
        write_arrays(path, self.arrays(records), compress="density" in records.labels)

    @staticmethod
    def arrays(records: Records) -> dict[str, Any]:
        space, shots = records.space, np.array([len(row) for row in records.records])
        tokens = np.full((len(shots), shots.max(), space.sites), MISSING, np.uint8)
        bases = _bases(records, shots) if space.has_local_bases else {}
        for padded, row in zip(tokens, records.records, strict=True):
            padded[: len(row)] = row[:] % 2 if bases else row[:]
        tests = 0 * shots if records.test_shots is None else records.test_shots
        arrays = {
            "records": tokens,
            **bases,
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
        jobs = [(state, start) for state in range(len(shots)) for start in records.jobs_of(state)[1:].tolist()]
        if jobs:
            arrays["jobs"] = np.array(jobs)
        return arrays


def _bases(records: Records, shots: np.ndarray) -> dict[str, np.ndarray]:
    """Of shots in local bases: the `unitaries` (S, L, 2, 2), and which of those `settings` (N, M) each shot had."""
    known = None if records.unitaries is None else KnownUnitaries(records.unitaries)
    arrays = as_arrays(np.concatenate([row[:] for row in records.records]), known)
    settings = np.zeros((len(shots), shots.max()), np.int64)
    settings[np.arange(shots.max()) < shots[:, None]] = arrays["settings"]
    return {"unitaries": arrays["unitaries"], "settings": settings}


def _in_local_bases(data: Records, arrays: Mapping[str, Any], path: object) -> Records:
    """From records that are bits."""
    if not {"unitaries", "settings"} <= arrays.keys():
        raise QdistError(f"{path}: shots in local bases need the arrays 'unitaries' and 'settings'; add them.")
    unitaries, shape = checked_unitaries(arrays["unitaries"], f"{path}: unitaries"), arrays["records"].shape
    check_local_size(int(np.prod(shape)), path)
    settings, bits = np.atleast_2d(arrays["settings"]), [own[:] for own in data.records]
    fits = arrays["settings"].shape == shape[:-1] and settings.dtype.kind in "iu" and unitaries.shape[1] == shape[-1]
    if not fits or settings.min() < 0 or settings.max() >= len(unitaries) or max(own.max() for own in bits) > 1:
        raise QdistError(
            f"{path}: with unitaries of shape (S, {shape[-1]}, 2, 2), records must be 0 or 1, and settings "
            f"{shape[:-1]} whole numbers from 0 to S − 1."
        )
    tokens = [
        as_tokens({"records": own, "unitaries": unitaries, "settings": numbers[: len(own)]})
        for own, numbers in zip(bits, settings, strict=True)
    ]
    return replace(data, records=tokens, unitaries=unitaries)


def from_arrays(arrays: Mapping[str, Any], hints: Hints, path: object) -> Records:
    if "records" not in arrays:
        raise QdistError(f"{path} has no array 'records' (only {', '.join(arrays):.80}); save the shots under it.")
    states, most, sites = shots_shape(arrays["records"], f"{path}: records")
    check_size(states * most, sites, path)
    counts, shots = (
        _counts(arrays, "shots", np.full(states, most), 1, path),
        [Spooled(hints.spool) for _ in range(states)],
    )
    table = named_conditions(arrays, states, path)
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
    space = _space(arrays, shots, table, hints, path)
    for state, own in enumerate(shots):
        for start, part in zip(own.starts, own.parts, strict=False):
            space.check_records(part[:][None], f"{path}: records", (state, start))
    origin: Any = str(arrays.get("origin", "measured"))
    if origin not in get_args(Origin):
        raise QdistError(f"{path}: origin is {origin!r:.40}; give one of {', '.join(get_args(Origin))}.")
    stated = space.geometry.conditions
    if "geometry" in arrays and not stated and table.columns:  # a geometry may give just the edges
        space = space.model_copy(update={"geometry": space.geometry.model_copy(update={"conditions": table.columns})})
    data = Records(
        space,
        shots,
        table.values_for(stated) if stated else table.values,
        _labels(arrays, states, sites, path),
        origin,
        _counts(arrays, "test_shots", counts, 0, path) if "test_shots" in arrays else None,
        jobs=_jobs(arrays["jobs"], counts, path) if "jobs" in arrays else None,
        is_laid_out="geometry" in arrays and bool(stated),
    )
    if space.has_local_bases:
        data, known = _in_local_bases(data, arrays, path), _KEYS | {"unitaries", "settings"}
        return with_other_arrays(data, arrays, known, hints, path)
    return with_other_arrays(data, arrays, _KEYS, hints, path)


def named_conditions(arrays: Mapping[str, Any], states: int, path: object) -> ConditionTable:
    source = f"{path}: conditions"
    if "conditions" not in arrays:
        return ConditionTable.of(np.zeros((states, 0)), source)
    table = table_in(arrays, source, flat_is_row=states == 1)
    if len(table.values) != states:
        raise QdistError(f"{source} has shape {arrays['conditions'].shape}; give ({states}, p), a row a state.")
    table.require_finite()
    return table


def with_other_arrays(data: Records, arrays: Mapping[str, Any], known: set[str], hints: Hints, path: object) -> Records:
    """Where a file has no `conditions`, an array with a value for each state may be one. One for each shot is not."""
    states, most = len(data.records), max(map(len, data.records))
    columns, unread = {}, []
    for name in (name for name in arrays if name not in {*known, "conditions", "condition_names"}):
        array = arrays[name]
        is_chosen = name.lower() in map(str.lower, hints.columns or ())
        if array.size == states and (is_chosen or (states > 1 and "conditions" not in arrays and not hints.has_table)):
            columns[name] = array
            continue
        unread.append(name)
        by_shot = array.shape[:2] == (states, most) or (states == 1 and array.shape[:1] == (most,))
        if by_shot and most > 1 and hints.columns is None and len(distinct := np.unique(array)) > 1:
            some = Rows.of({name: distinct[:100]}, name)
            if not sounds_like_bookkeeping(some, name):
                kept = ",".join(data.space.geometry.condition_names) or "none"
                raise QdistError(
                    f"{path}: the array {name!r:.40} has a value for each shot, which this format cannot hold; leave "
                    f"it out of the file, or give columns={kept:.80} to pass over it."
                )
    return replace(data, columns=Rows.of(columns, str(path)), unread=tuple(unread))


def _jobs(listed: np.ndarray, shots: np.ndarray, path: object) -> list[np.ndarray]:
    """From a row (state, first shot) for each job."""
    fits = listed.ndim == 2 and listed.shape[1] == 2 and listed.dtype.kind in "iu" and (listed >= 0).all()
    if not (fits and (listed[:, 0] < len(shots)).all() and (listed[:, 1] < shots[listed[:, 0]]).all()):
        raise QdistError(f"{path}: jobs must have a row (state, its job's first shot) for each job; or leave it out.")
    firsts = np.column_stack([np.arange(len(shots)), np.zeros(len(shots), int)])
    rows = np.unique(np.concatenate([listed.astype(int), firsts]), axis=0)
    return np.split(rows[:, 1], np.flatnonzero(np.diff(rows[:, 0])) + 1)


def _counts(arrays: Mapping[str, Any], name: str, most: np.ndarray, least: int, path: object) -> np.ndarray:
    counts = arrays.get(name, most)
    fits = counts.shape in (most.shape, ()) and counts.dtype.kind in "fiu"
    if not (fits and ((counts >= least) & (counts <= most) & (counts % 1 == 0)).all()):
        raise QdistError(f"{path}: {name} must be {len(most)} whole numbers from {least} to {most.max()}, one a state.")
    return np.broadcast_to(counts, most.shape).astype(np.int64)


def _space(
    arrays: Mapping[str, Any], shots: Sequence[Shots], table: ConditionTable, hints: Hints, path: object
) -> RecordSpace:
    sites, stated = shots[0][:1].shape[1], str(arrays["povm"]) if "povm" in arrays else None
    try:
        geometry = (
            check(Geometry, json.loads(str(arrays["geometry"])))
            if "geometry" in arrays
            else plain_geometry(sites, table.columns)
        )
        if geometry.sites != sites:
            raise QdistError(f"its geometry has {geometry.sites} sites and its records {sites}; leave geometry out.")
        vocabulary: Povm | Alphabet
        if "alphabet" in arrays:
            vocabulary = check(Alphabet, json.loads(str(arrays["alphabet"])))
        elif "unitaries" in arrays:
            vocabulary = _povm(hints.povm, "haar", shots)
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
