"""qdist's own exchange format: one .npz of plain arrays."""

import json
from pathlib import Path
from typing import Any, get_args

import numpy as np

from qdist.errors import QdistError
from qdist.files import read_arrays, write_arrays
from qdist.formats.base import Format, Hints, Records
from qdist.schema.alphabet import Alphabet
from qdist.schema.geometry import Condition, Geometry, chain_edges
from qdist.schema.povm import MISSING, Povm, make_povm
from qdist.schema.space import RecordSpace
from qdist.settings import check
from qdist.shards.manifest import LABELS, Origin


class Npz(Format):
    endings = (".npz",)

    def read(self, path: Path, hints: Hints) -> Records:
        arrays = {name.lower(): array for name, array in read_arrays(path).items()}
        if "records" not in arrays:
            raise QdistError(f"{path} has no array 'records' (only {', '.join(arrays):.80}); save the shots under it.")
        tokens = arrays["records"][None] if arrays["records"].ndim == 2 else arrays["records"]
        if tokens.ndim != 3 or not tokens.size or tokens.dtype.kind not in "fiub":
            raise QdistError(
                f"{path}: records has shape {arrays['records'].shape} and type {tokens.dtype}; give whole numbers "
                "of shape (N, M, L) for N conditions, M shots and L sites, or (M, L) for one state."
            )
        states, most, sites = tokens.shape
        shots = _counts(arrays, "shots", np.full(states, most), 1, path)
        if (shots < most).any():  # whatever pads the shorter rows is not data
            tokens = np.where(np.arange(most)[:, None] < shots[:, None, None], tokens, np.uint8(MISSING))
        conditions = arrays.get("conditions", np.zeros((states, 0)))
        if conditions.ndim < 2:
            conditions = conditions.reshape((1, -1) if states == 1 else (-1, 1))
        if conditions.ndim != 2 or len(conditions) != states:
            raise QdistError(f"{path}: conditions has shape {conditions.shape}; give ({states}, p), a row a state.")
        space = _space(arrays, tokens, conditions.shape[1], hints, path)
        tokens = space.check_records(tokens, f"{path}: records")
        origin: Any = str(arrays.get("origin", "measured"))
        if origin not in get_args(Origin):
            raise QdistError(f"{path}: origin is {origin!r:.40}; give one of {', '.join(get_args(Origin))}.")
        return Records(
            space,
            [row[:count] for row, count in zip(tokens, shots, strict=True)],
            space.check_conditions(conditions, f"{path}: conditions"),
            _labels(arrays, states, sites, path),
            origin,
            _counts(arrays, "test_shots", shots, 0, path) if "test_shots" in arrays else None,
        )

    def write(self, path: Path, records: Records) -> None:
        space, shots = records.space, np.array([len(row) for row in records.records])
        tokens = np.full((len(shots), shots.max(), space.sites), MISSING, np.uint8)
        for padded, row in zip(tokens, records.records, strict=True):
            padded[: len(row)] = row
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
        }
        write_arrays(path, arrays, compress="density" in records.labels)


def _counts(arrays: dict[str, np.ndarray], name: str, most: np.ndarray, least: int, path: Path) -> np.ndarray:
    counts = arrays.get(name, most)
    fits = counts.shape in (most.shape, ()) and counts.dtype.kind in "fiu"
    if not (fits and ((counts >= least) & (counts <= most) & (counts % 1 == 0)).all()):
        raise QdistError(f"{path}: {name} must be {len(most)} whole numbers from {least} to {most.max()}, one a state.")
    return np.broadcast_to(counts, most.shape).astype(np.int64)


def _space(arrays: dict[str, np.ndarray], tokens: np.ndarray, columns: int, hints: Hints, path: Path) -> RecordSpace:
    sites = tokens.shape[-1]
    names = np.ravel(arrays.get("condition_names", [f"x{column}" for column in range(columns)])).astype(str).tolist()
    if len(names) != columns or len(set(names)) < columns:
        raise QdistError(f"{path}: condition_names must be {columns} different names, one a column of conditions.")
    stated = str(arrays["povm"]) if "povm" in arrays else None
    try:
        plain = {"sites": sites, "edges": chain_edges(sites), "conditions": [Condition(name=n, kind=n) for n in names]}
        geometry = check(Geometry, json.loads(str(arrays["geometry"])) if "geometry" in arrays else plain)
        if geometry.sites != sites:
            raise QdistError(f"its geometry has {geometry.sites} sites and its records {sites}; leave geometry out.")
        vocabulary: Povm | Alphabet
        if "alphabet" in arrays:
            vocabulary = check(Alphabet, json.loads(str(arrays["alphabet"])))
        elif hints.space and not (stated or hints.povm):
            vocabulary = hints.space.vocabulary
        else:
            vocabulary = _povm(hints.povm, stated, tokens)
        symmetries = np.ravel(arrays.get("symmetries", [])).tolist()
        return check(RecordSpace, {"vocabulary": vocabulary, "geometry": geometry, "symmetries": symmetries})
    except (json.JSONDecodeError, AttributeError) as error:
        raise QdistError(
            f"{path}: povm, alphabet and geometry must be JSON as `qdist export` writes it, or absent."
        ) from error
    except QdistError as error:
        raise QdistError(f"{path}: {error}") from None


def _povm(given: str | None, stated: str | None, tokens: np.ndarray) -> Povm:
    sites = tokens.shape[-1]
    if stated is not None:
        povm = check(Povm, json.loads(stated)) if stated.startswith("{") else make_povm(stated, sites)
        if given is not None and make_povm(given, sites) != povm:
            raise QdistError(f"the file says its POVM is {povm}, not {given}; leave --povm out.")
        return povm
    if given is not None:
        return make_povm(given, sites)
    occurs = np.array([((tokens == 2 * basis) | (tokens == 2 * basis + 1)).any((0, 1)) for basis in range(3)])
    if not occurs[2].any():
        raise QdistError(
            "the tokens 4 and 5 never occur, so these may not be Pauli-6 shots; say what they are with "
            "--povm pauli6, --povm tetrahedral, or a fixed basis such as --povm Z."
        )
    fixed = (occurs.sum(0) == 1).all() and tokens[..., 0].size > 20
    return make_povm("".join("XYZ"[basis] for basis in occurs.argmax(0)) if fixed else "pauli6", sites)


def _labels(arrays: dict[str, np.ndarray], states: int, sites: int, path: Path) -> dict[str, np.ndarray]:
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
