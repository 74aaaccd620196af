"""Files that appear whole or not at all, and arrays that load without pickle."""

import csv
import gzip
import hashlib
import io
import json
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tokenize import TokenError
from typing import IO, Any, BinaryIO

import numpy as np

from qdist.errors import QdistError, first_line
from qdist.storage import is_remote

PARTIAL = ".partial"
MAX_TEXT = 1 << 28
MAX_JSON_PARTS = 1 << 24
MAX_LINE = 1 << 20
MAX_ARRAYS = 4 << 30
_FORMULA = frozenset("=+-@")


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Write under another ending, and rename once every byte is on the disk."""
    if is_remote(path):  # an object appears whole by itself, but only if it is sent whole
        yield (buffer := io.BytesIO())
        path.write_bytes(buffer.getvalue())
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    unfinished = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with unfinished.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        unfinished.replace(path)
    except OSError as error:
        error.filename = error.filename or str(path)  # a full disk names none
        raise
    finally:
        unfinished.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with atomic(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def write_arrays(path: Path, arrays: dict[str, Any], *, compress: bool = False) -> None:
    with atomic(path) as stream:
        (np.savez_compressed if compress else np.savez)(stream, allow_pickle=False, **arrays)


def sha256_of(*parts: str | np.ndarray) -> str:
    digest = hashlib.sha256()
    for part in parts:
        digest.update(part.encode() if isinstance(part, str) else np.ascontiguousarray(part).data)
    return digest.hexdigest()


@contextmanager
def array_faults(path: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise QdistError(f"{path} does not exist; check the path.") from None
    except (ValueError, OSError, EOFError, KeyError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        reason = "it holds Python objects or text" if "pickle" in str(error) else first_line(error)
        raise QdistError(
            f"{path} is not a readable NumPy file ({reason}); save numeric arrays with np.save or np.savez."
        ) from error


def read_arrays(path: Path, only: set[str] | None = None, *, names_only: bool = False) -> dict[str, np.ndarray]:
    """The arrays of an .npz by name, or that of an .npy under the name ''."""
    with array_faults(path):
        loaded = (
            np.load(io.BytesIO(path.read_bytes()), allow_pickle=False) if is_remote(path) else np.load(path, "r", False)
        )
        if isinstance(loaded, np.ndarray):
            _check_unpacked(path, loaded.nbytes)
            return {"": np.array(loaded)}
        with loaded:
            if names_only:
                return dict.fromkeys(loaded.files, np.zeros(0))
            wanted = [key for key in loaded.files if only is None or key in only]
            _check_unpacked(path, sum(m.file_size for m in loaded.zip.infolist() if m.filename[:-4] in wanted))
            return {key: np.asarray(loaded[key]) for key in wanted}


def _check_unpacked(path: Path, size: int) -> None:
    if size > MAX_ARRAYS:
        raise QdistError(f"{path} unpacks to {size / 2**30:.1f} GB, past the limit of {MAX_ARRAYS >> 30}; split it.")


@contextmanager
def _text(path: Path) -> Iterator[IO[str]]:
    """UTF-8 text, unpacked first if the name ends with .gz."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as stream:
            yield stream
    except FileNotFoundError:
        raise QdistError(f"{path} does not exist; check the path.") from None
    except UnicodeDecodeError:
        raise QdistError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise QdistError(f"{path} is not a whole gzip file ({first_line(error)}); copy it again.") from None


def read_text(path: Path) -> str:
    with _text(path) as stream:
        if path.stat().st_size > MAX_TEXT or len(text := stream.read(MAX_TEXT + 1)) > MAX_TEXT:
            raise QdistError(f"{path} is past the limit of {MAX_TEXT:,} characters for a file of its kind; split it.")
    return text


def read_start(path: Path) -> str:
    with _text(path) as stream:
        return stream.read(4096)


def text_lines(path: Path) -> Iterator[str]:
    """One at a time, for a file of any size."""
    return chain.from_iterable(_runs_of_lines(path))


def _runs_of_lines(path: Path) -> Iterator[list[str]]:
    with _text(path) as stream:
        number = 0
        while lines := io.StringIO(stream.read(1 << 15) + stream.readline(MAX_LINE)).readlines():
            number += len(lines)
            if len(lines[-1]) >= MAX_LINE:
                yield lines[:-1]
                raise QdistError(f"{path}, line {number} is longer than {MAX_LINE:,} characters; check its format.")
            yield lines


def read_json(path: Path) -> Any:
    def no_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(found := dict(pairs)) < len(pairs):
            raise QdistError(f"{path} has a key twice in one object, and one would be lost; merge them.")
        return found

    text = read_text(path)
    if text.count("[") + text.count("{") > MAX_JSON_PARTS:  # each takes some 30 times its size in memory
        raise QdistError(f"{path} is past the limit of {MAX_JSON_PARTS:,} lists and objects in JSON; split it.")
    try:
        return json.loads(text, object_pairs_hook=no_repeats)
    except (ValueError, RecursionError) as error:
        where = f", line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
        raise QdistError(
            f"{path}{where} is not JSON ({getattr(error, 'msg', 'too deep')}); mend or remove it."
        ) from None


def write_csv(path: Path, rows: Iterable[Sequence[Any]]) -> None:
    with atomic(path) as stream:
        text = io.TextIOWrapper(stream, "utf-8", newline="")
        try:
            csv.writer(text, lineterminator="\n").writerows(map(_no_formula, rows))
        finally:
            text.detach()


def _no_formula(row: Sequence[Any]) -> list[Any]:
    """A spreadsheet would run text that starts so."""
    return [f"'{cell}" if isinstance(cell, str) and cell.lstrip()[:1] in _FORMULA else cell for cell in row]
