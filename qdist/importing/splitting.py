"""Which imported records are the test split."""

from dataclasses import replace

import numpy as np

from qdist.errors import QdistError
from qdist.formats.base import Records
from qdist.formats.spool import Spool, Spooled, chunks
from qdist.schema.space import RecordSpace
from qdist.seeds import Stream, stream

_MOST_UNITS = 1 << 20


def split_conditions(data: Records, fraction: float, interleaved: bool) -> Records:
    shots = np.array([len(records) for records in data.records])
    tests = _share(fraction, len(shots), "conditions")
    chosen = np.arange(len(shots) - tests, len(shots))
    if interleaved:
        chosen = ((np.arange(tests) + 0.5) * len(shots) / max(tests, 1)).astype(int)
    return replace(data, test_shots=shots * np.isin(np.arange(len(shots)), chosen))


def split_shots(data: Records, fraction: float, seed: int, spool: Spool) -> Records:
    """One state's shots, split at random. Copies of a sequence stay together, as do shots of one setting."""
    shots, (known, many) = data.records[0], _units(data)
    if many:  # too many to list, and enough for chance to give the fraction
        weights = stream(seed, Stream.SPLIT).integers(1 << 63, size=data.space.sites + 1, dtype=np.uint64) | np.uint64(
            1
        )
    else:
        tested = known[stream(seed, Stream.SPLIT).permutation(len(known))[: _share(fraction, len(known), "settings")]]
    ordered, trained, job_starts, jobs = Spooled(spool, data.space.token_type), 0, data.jobs_of(0), []
    for side in (False, True):
        trained, start, last_job = len(ordered), 0, -1
        for records in chunks(shots):
            keys = _keys(records, start, data.space)
            chosen = np.flatnonzero((_uniform(keys, weights) < fraction if many else np.isin(keys, tested)) == side)
            job_of = np.append(last_job, job_starts.searchsorted(start + chosen, "right"))
            jobs.append(len(ordered) + np.flatnonzero(np.diff(job_of)))
            ordered.append(records[chosen])
            start, last_job = start + len(records), job_of[-1]
    kept_jobs = [np.concatenate(jobs)] if len(job_starts) > 1 else None
    return replace(data, records=[ordered], test_shots=np.array([len(shots) - trained]), jobs=kept_jobs)


def _keys(records: np.ndarray, start: int, space: RecordSpace) -> np.ndarray:
    """Bytes for each shot that are equal where shots must stay together."""
    if not (space.alphabet or space.povm.name in ("pauli6", "local")):
        return (start + np.arange(len(records))).astype(">u8").view("S8")
    rows = np.ascontiguousarray(records if space.alphabet else records // 2)
    return rows.view(f"S{space.sites * rows.itemsize}")[:, 0]


def _units(data: Records) -> tuple[np.ndarray, bool]:
    """The distinct keys, in order; and whether there are more."""
    known, start = _keys(data.records[0][:1], 0, data.space), 0
    for records in chunks(data.records[0]):
        known, start = np.union1d(known, _keys(records, start, data.space)), start + len(records)
        if len(known) > _MOST_UNITS or known.nbytes > 32 * _MOST_UNITS:
            return known, True
    return known, False


def _uniform(keys: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """A number in [0, 1) for each key, by a multiply-and-shift hash."""
    symbols = keys.view(np.uint8).reshape(len(keys), -1)
    mixed = symbols.astype(np.uint64) @ np.resize(weights, symbols.shape[1])
    return ((mixed ^ (mixed >> np.uint64(32))) * weights[-1]) / 2.0**64


def _share(fraction: float, total: int, what: str) -> int:
    count = round(fraction * total)
    if 0 < fraction < 1 and not 0 < count < total:
        raise QdistError(f"--test-fraction {fraction} of {total} {what} leaves a split empty; choose another.")
    return count
