"""The process's surroundings: its variables, cores and allocator."""

import ctypes
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from qdist.errors import QdistError


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Variables that hold for a while only, so that a notebook is left as it was found."""
    before = {name: os.environ.get(name) for name in values}
    os.environ.update(values)
    try:
        yield
    finally:
        for name, value in before.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_threads() -> int:
    """As many as NumPy and torch take."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cores(), int(asked) or 1) if asked.isdecimal() else usable_cores()


def keep_freed_memory() -> None:
    """glibc hands large freed arrays back to the system, and each step then pays to fault their pages in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 512 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)


def stall_seconds() -> float:
    """How long an actor or a rank may be silent."""
    try:
        if (seconds := float(os.environ.get("QDIST_STALL_SECONDS", 120))) > 0:
            return seconds
    except ValueError:
        pass
    raise QdistError(f"QDIST_STALL_SECONDS={os.environ['QDIST_STALL_SECONDS']} is no time; give a positive number.")
