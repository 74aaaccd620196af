"""Shots on their way in, kept in a temporary file so that a large import needs little memory."""

import os
import tempfile
import weakref
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import IO, Protocol

import numpy as np

from qdist.errors import QdistError
from qdist.schema.geometry import MAX_SITES
from qdist.shards.writer import MAX_SHOTS

MAX_TOKENS = 16 << 30
CHUNK_TOKENS = 4 << 20


class Shots(Protocol):
    """Records (M, L) that can be sliced: an array, or `Spooled`."""

    def __len__(self) -> int: ...

    def __getitem__(self, rows: slice, /) -> np.ndarray: ...


def chunks(shots: Shots) -> Iterator[np.ndarray]:
    size = max(1, CHUNK_TOKENS // shots[:1].shape[1])
    return (shots[start : start + size] for start in range(0, len(shots), size))


def bases_in(shots: Sequence[Shots]) -> np.ndarray:
    """Whether each site (L,) is ever measured in X, Y and Z (3, L)."""
    seen = np.zeros((3, shots[0][:1].shape[1]), bool)
    for records in (records for state in shots for records in chunks(state)):
        seen |= [(records // 2 == basis).any(0) for basis in range(3)]
        if seen.all():
            break
    return seen


def check_size(shots: int, sites: int, source: object) -> None:
    if not 1 <= sites <= MAX_SITES:
        raise QdistError(f"{source} has {sites:,} sites; the limit is 1 to {MAX_SITES:,}.")
    if shots > MAX_SHOTS or shots * sites > MAX_TOKENS:
        raise QdistError(
            f"{source} unpacks to {shots:,} shots of {sites} sites, past the limits of {MAX_SHOTS:,} shots and "
            f"{MAX_TOKENS >> 30} GB; import a part of it."
        )


class Joined:
    """Several runs of shots as one."""

    def __init__(self, parts: Sequence[Shots] = ()) -> None:
        self.parts, self.starts = list(parts), [0, *accumulate(map(len, parts))]

    def __len__(self) -> int:
        return self.starts[-1]

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(len(self))
        first = min(bisect_right(self.starts, start), len(self.parts)) - 1
        numbers = range(first, max(first + 1, bisect_left(self.starts, stop)))
        return np.concatenate([self.parts[n][max(0, start - self.starts[n]) : stop - self.starts[n]] for n in numbers])


class Spool:
    """One file for a whole import. It is made when first written to, and goes with the last of its shots."""

    def __init__(self, folder: Path | None = None) -> None:
        self.folder, self.size = folder, 0

    @cached_property
    def file(self) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=self.folder)  # noqa: SIM115
        weakref.finalize(self, file.close)
        return file

    def keep(self, records: np.ndarray, dtype: type = np.uint8) -> Shots:
        kept = _Piece(self, self.size, np.dtype(dtype), *records.shape)
        self.size += self.file.write(np.ascontiguousarray(records, dtype).tobytes())
        self.file.flush()
        return kept


@dataclass(frozen=True, slots=True)
class _Piece:
    spool: Spool
    offset: int
    dtype: np.dtype
    shots: int
    sites: int

    def __len__(self) -> int:
        return self.shots

    def __getitem__(self, rows: slice) -> np.ndarray:
        start, stop, _ = rows.indices(self.shots)
        size = self.sites * self.dtype.itemsize
        content = os.pread(self.spool.file.fileno(), (stop - start) * size, self.offset + start * size)
        return np.frombuffer(content, self.dtype).reshape(-1, self.sites)


class Spooled(Joined):
    def __init__(self, spool: Spool, dtype: type = np.uint8) -> None:
        super().__init__()
        self.spool, self.dtype = spool, dtype

    def append(self, records: np.ndarray) -> None:
        self.parts.append(self.spool.keep(records, self.dtype))
        self.starts.append(len(self) + len(records))
