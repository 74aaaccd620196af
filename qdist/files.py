"""Files that appear whole or not at all, and arrays that load without pickle."""

import gzip
import os
import uuid
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from typing import Any, BinaryIO

import numpy as np

from qdist.errors import QdistError, first_line

PARTIAL = ".partial"
MAX_TEXT = 1 << 28


@contextmanager
def atomic(path: Path) -> Iterator[BinaryIO]:
    """Write under another ending, and rename once every byte is on the disk."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f"{path.name}.{uuid.uuid4().hex[:8]}{PARTIAL}")
    try:
        with partial.open("wb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_file(path: Path, content: str | bytes) -> None:
    with atomic(path) as stream:
        stream.write(content.encode() if isinstance(content, str) else content)


def write_arrays(path: Path, arrays: dict[str, Any], *, compress: bool = False) -> None:
    with atomic(path) as stream:
        (np.savez_compressed if compress else np.savez)(stream, allow_pickle=False, **arrays)


def read_arrays(path: Path, only: set[str] | None = None) -> dict[str, np.ndarray]:
    """The arrays of an .npz by name, or that of an .npy under the name ''."""
    try:
        loaded = np.load(path, allow_pickle=False)
        if isinstance(loaded, np.ndarray):
            return {"": loaded}
        with loaded:
            return {key: np.asarray(loaded[key]) for key in loaded.files if only is None or key in only}
    except FileNotFoundError:
        raise QdistError(f"{path} does not exist; check the path.") from None
    except (ValueError, OSError, EOFError, MemoryError, TokenError, zipfile.BadZipFile, zlib.error) as error:
        reason = "it holds Python objects or text" if "pickle" in str(error) else first_line(error)
        raise QdistError(
            f"{path} is not a readable NumPy file ({reason}); save numeric arrays with np.save or np.savez."
        ) from error


def read_text(path: Path) -> str:
    """UTF-8 text, unpacked first if the name ends with .gz."""
    try:
        with (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rt", encoding="utf-8-sig") as stream:
            text = stream.read(MAX_TEXT + 1)
    except FileNotFoundError:
        raise QdistError(f"{path} does not exist; check the path.") from None
    except UnicodeDecodeError:
        raise QdistError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise QdistError(f"{path} is not a whole gzip file ({first_line(error)}); copy it again.") from None
    if len(text) > MAX_TEXT:
        raise QdistError(f"{path} is past the limit of {MAX_TEXT:,} characters for a text file; split it.")
    return text
