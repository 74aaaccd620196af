"""Where datasets and runs lie: on a disk or, through fsspec, in object storage."""

import os
import shutil
import sys
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qdist.errors import QdistError, first_line

LOCK = ".lock"
STAMP = "job.json"
"""Says which job owns a folder."""
LEASE_SECONDS = 20.0
_SCHEMES = ("s3", "gs", "gcs", "az", "abfs")
_OVER_SSH = " With a hostfile, AWS_* variables reach the ranks only through a file .deepspeed_env."


class Busy(QdistError):
    """A living job holds the folder."""


def is_path(given: Any) -> bool:
    """Or a URL's object, which acts as one."""
    return isinstance(given, str | os.PathLike) or hasattr(given, "fs")


def locate(source: Any) -> Path:
    """A path, or for a URL an object that acts as one."""
    if not is_path(source):
        raise QdistError(
            f"a {type(source).__name__} does not belong here; give a path, or the dataset or run that is asked for. "
            "qdist.import_data makes a dataset of records."
        )
    scheme, is_url, _ = str(source).partition("://")
    if not is_url:
        return Path(source).expanduser().absolute()
    if scheme not in _SCHEMES or "::" in str(source):
        raise QdistError(f"{source} is a URL that qdist cannot use; give a path, or one of {', '.join(_SCHEMES)}.")
    from upath import UPath

    path: Any = UPath(str(source).rstrip("/"), use_listings_cache=False)  # other processes write there too
    try:
        if not (path.exists() or path.fs.exists(path.drive)):
            raise FileNotFoundError("no such bucket is visible")
    except Exception as error:  # each store's library has errors of its own
        raise QdistError(
            f"cannot reach {source} ({first_line(error)}); check the bucket and the credentials, and that its fsspec "
            f"package, such as s3fs, is installed.{_OVER_SSH if {'SSH_CLIENT', 'RANK'} <= set(os.environ) else ''}"
        ) from error
    return path


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def make_folder(path: Path) -> None:
    if not is_remote(path):  # an object store has none
        path.mkdir(parents=True, exist_ok=True)


def remove_folder(path: Any) -> None:
    with suppress(FileNotFoundError):
        path.fs.rm(path.path, recursive=True) if is_remote(path) else shutil.rmtree(path)


def move(path: Any, target: Any) -> None:
    path.fs.mv(path.path, target.path, recursive=True) if is_remote(path) else path.rename(target)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Hold a folder against other jobs. A dead job's lock holds nothing."""
    busy = Busy(f"another job is writing to {folder}; wait for it, or choose another --out.")
    make_folder(folder)
    if is_remote(folder):
        with _leased(folder / LOCK, busy):
            yield
        return
    lock = FileLock(folder / LOCK, timeout=0)  # the system frees it when its holder dies
    try:
        lock.acquire()
    except Timeout:
        raise busy from None
    try:
        yield
    finally:
        (folder / LOCK).unlink(missing_ok=True)
        lock.release()


@contextmanager
def _leased(path: Any, busy: QdistError) -> Iterator[None]:
    """The holder rewrites the object while it lives. One that stays the same for a whole lease is taken over."""

    def create(target: Any) -> bool:
        try:
            target.fs.pipe_file(target.path, uuid.uuid4().hex.encode(), mode="create")
        except FileExistsError:
            return False
        return True

    if not create(path):
        print(f"{path} exists; waiting up to {LEASE_SECONDS:g} s to see if its job is alive", file=sys.stderr)
        seen = path.read_bytes()
        for _ in range(20):
            time.sleep(LEASE_SECONDS / 20)
            if not path.exists() or path.read_bytes() != seen:
                raise busy
        heir = path.with_name(f"{LOCK}.{seen[:32].hex()}")  # of two jobs that waited, one gets to make this
        if not create(heir):
            raise busy
        path.write_bytes(os.urandom(16))
    ended = threading.Event()

    def renew() -> None:
        while not ended.wait(LEASE_SECONDS / 10):
            with suppress(OSError):
                path.write_bytes(os.urandom(16))

    renewing = threading.Thread(target=renew, daemon=True)
    renewing.start()
    try:
        yield
    finally:
        ended.set()
        renewing.join()
        path.fs.rm(path.fs.glob(f"{path.path}*"))
