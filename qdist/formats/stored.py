"""Large arrays of an .npz file, read a piece at a time."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib import format as npy

from qdist.errors import QdistError
from qdist.files import array_faults, read_arrays
from qdist.formats.spool import CHUNK_TOKENS


@dataclass(frozen=True)
class Stored:
    path: Path
    name: str
    shape: tuple[int, ...]
    dtype: np.dtype

    @contextmanager
    def opened(self) -> Iterator[IO[bytes]]:
        with array_faults(self.path), zipfile.ZipFile(self.path) as archive, archive.open(f"{self.name}.npy") as stream:
            yield stream


def open_npz(path: Path, large: set[str]) -> dict[str, "np.ndarray | Stored"]:
    """The arrays by their names in lower case. Those named in `large` are left in the file."""
    names, stored = set(read_arrays(path, names_only=True)), {}
    for name in (name for name in names if name.lower() in large):
        with Stored(path, name, (), np.dtype(bool)).opened() as stream:
            shape, by_column, dtype = _header(stream)
        if not by_column and not dtype.hasobject:
            stored[name] = Stored(path, name, shape, dtype)
    return {name.lower(): array for name, array in (read_arrays(path, names - set(stored)) | stored).items()}


def _header(stream: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    return (npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0)(stream)


def shots_shape(array: "np.ndarray | Stored", source: str) -> tuple[int, int, int]:
    """(N, M, L)"""
    if len(array.shape) not in (2, 3) or 0 in array.shape or array.dtype.kind not in "fiub":
        raise QdistError(
            f"{source} has shape {array.shape} and type {array.dtype}; give whole numbers of shape (N, M, L) for N "
            "conditions, M shots and L sites, or (M, L) for one state."
        )
    states, shots, sites = (1, *array.shape)[-3:]
    return states, shots, sites


def pieces(array: "np.ndarray | Stored") -> Iterator[tuple[int, int, np.ndarray]]:
    """Of shots (N, M, L) or (M, L): each piece's condition, the number of its first shot, and its rows."""
    states, shots, sites = (1, *array.shape)[-3:]
    size = max(1, CHUNK_TOKENS // sites)
    places = ((state, start) for state in range(states) for start in range(0, shots, size))
    if isinstance(array, np.ndarray):
        whole = array if array.ndim == 3 else array[None]
        yield from ((state, start, whole[state, start : start + size]) for state, start in places)
        return
    with array.opened() as stream:
        _header(stream)
        for state, start in places:
            count = min(size, shots - start)
            content = stream.read(count * sites * array.dtype.itemsize)
            yield state, start, np.frombuffer(content, array.dtype).reshape(count, sites)
