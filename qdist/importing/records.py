"""Describing, splitting and writing imported records."""

import hashlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.formats.base import BitOrder, Hints, Records
from qdist.formats.bases import Bases
from qdist.formats.calibration import read_calibration
from qdist.formats.histograms import thinned
from qdist.formats.objects import is_unordered
from qdist.formats.spool import Spool, chunks
from qdist.formats.toolkits import is_bare
from qdist.importing.gathering import gather
from qdist.importing.settings import ImportSettings
from qdist.importing.splitting import split_conditions, split_shots
from qdist.outputs import OutputFolder, PathLike
from qdist.progress import progress
from qdist.schema.layout import laid_out
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.settings import check, stated
from qdist.shards.dataset import Dataset
from qdist.shards.local_bases import KnownUnitaries, as_arrays
from qdist.shards.manifest import Block, Shard
from qdist.shards.writer import ShardPlan, plan_shards, write_dataset, write_shard
from qdist.storage import is_remote


def import_records(
    given: Any,
    files: list[Path],
    out: Path,
    chosen: ImportSettings,
    *,
    format: str | None,
    povm: str | None,
    conditions: Any,
    calibration: Any,
    bases: Any,
) -> Dataset:
    beside = () if is_remote(out) else out.parents  # /tmp may be memory
    spool = Spool(next((folder for folder in beside if folder.exists()), None))
    of_reading = chosen.model_dump(include={"columns", "one", "count", "bit_order", "vacancies", "creg"})
    of_reading["bases"] = None if bases is None else Bases.read(bases)
    hints = Hints(povm, chosen.alphabet, spool=spool, has_table=conditions is not None, **of_reading)
    name, data = gather(given, files, format, conditions, chosen, hints)
    if hints.bases:
        hints.bases.require_all_taken(name)
    _require_own_order(chosen.bit_order, name, says_none=is_unordered(given) or is_bare(calibration))
    data = _described(data, chosen, calibration)
    if chosen.test_fraction is not None and len(data.records) > 1:  # it overrules a split that the files carry
        data = split_conditions(data, chosen.test_fraction, chosen.split == "interleaved")
    elif chosen.test_fraction is not None:
        data = split_shots(data, chosen.test_fraction, chosen.seed, spool)
    always = chosen.model_dump(include={"test_fraction", "split", "seed", "alphabet"})
    return _write(data, out, {"format": name, **always, **chosen.model_dump(mode="json", exclude_defaults=True)})


def _require_own_order(order: BitOrder | None, format: str, *, says_none: bool) -> None:
    own = "qiskit" if format.lower() == "qiskit" else "left"
    if order not in (None, own) and not says_none:
        raise QdistError(
            f"bit_order={order} is for a bare dictionary of counts; the format {format} has qubit 0 on the "
            f"{'right' if own == 'qiskit' else 'left'}. Leave it out, or give a dictionary such as {{'XZ': counts}}."
        )


def _described(data: Records, chosen: ImportSettings, calibration: Any) -> Records:
    changes = stated(symmetries=chosen.symmetries)
    if chosen.geometry is not None or chosen.place or not data.is_laid_out:
        changes["geometry"] = laid_out(data.space.geometry, chosen.geometry, chosen.place)
    if calibration is not None:
        if data.space.readout:
            raise QdistError("these records carry a readout calibration already; leave --calibration out.")
        changes["readout"] = read_calibration(calibration, data.space.sites, chosen.one == 1, chosen.bit_order)
    data = replace(data, space=check(RecordSpace, dict(data.space) | changes))
    if data.origin == "measured" or chosen.symmetries:
        _check_symmetries(data)
    return data


def _check_symmetries(data: Records) -> None:
    if not data.space.symmetries:
        return
    from qdist.shadows.symmetry_check import check_symmetries, symmetry_estimator  # it brings Numba

    if estimator := symmetry_estimator(data.space):
        check_symmetries(estimator, map(chunks, data.records))


def _write(data: Records, out: PathLike, recipe: dict[str, Any]) -> Dataset:
    shots = np.array([len(records) for records in data.records])
    tests = 0 * shots if data.test_shots is None else data.test_shots
    plans = plan_shards((shots - tests).tolist(), tests.tolist(), data.space.sites, 64)
    fingerprint, notes = _survey(data)
    jobs = thinned([data.jobs_of(state) for state in range(len(shots))])
    folder = OutputFolder.checked(out, {"command": "import", **recipe, "data_sha256": fingerprint})

    known = None if data.unitaries is None else KnownUnitaries(data.unitaries)

    def draw(block: Block) -> tuple[np.ndarray | dict[str, np.ndarray], dict[str, np.ndarray]]:
        records = data.records[block.condition][block.start : block.start + block.shots]
        labels = {label: values[block.condition] for label, values in data.labels.items()}
        return as_arrays(records, known) if known else records, labels

    def write(missing: list[ShardPlan]) -> Iterator[Shard]:
        for plan in progress(missing, "import", "shard", delay=2):
            yield write_shard(folder.path, plan, data.conditions, draw)

    with folder.claimed() as path:
        about: dict[str, Any] = {"space": data.space, "conditions": data.conditions, "origin": data.origin}
        return write_dataset(path, plans, write, **about, recipe=recipe, seed=None, notes=notes, jobs=jobs)


def _survey(data: Records) -> tuple[str, list[str]]:
    """The records' fingerprint, and what to tell of them."""
    space, shots, missing = data.space, [len(records) for records in data.records], 0
    digest = hashlib.sha256(f"{space.model_dump_json()}{data.origin}{shots}".encode())
    digest.update(str(None if data.test_shots is None else data.test_shots.tolist()).encode())
    for records in (records for state in data.records for records in chunks(state)):
        digest.update(np.ascontiguousarray(records).data)
        missing += int(np.count_nonzero(records == MISSING))
    for array in (data.conditions, *data.labels.values()):
        digest.update(np.ascontiguousarray(array).data)
    notes = list(dict.fromkeys(data.notes))
    if data.losses:
        notes += data.losses.described(sum(shots))
    if data.unread:
        notes.append(f"not read as conditions (columns= chooses them): {', '.join(data.unread):.200}")
    if min(shots) < max(shots):
        notes.append(f"{min(shots):,} to {max(shots):,} shots a condition")
    if missing:
        notes.append(f"{missing:,} tokens ({missing / sum(shots) / space.sites:.2%}) are missing")
    if space.readout:
        notes.append(str(space.readout))
    return digest.hexdigest(), notes
