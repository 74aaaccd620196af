"""The process's surroundings: its variables, cores and allocator."""

import ctypes
import os
import platform
import random
import signal
import sys
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from qdist.errors import QdistError


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
    """Variables that hold for a while only. So do any that an engine sets meanwhile, as most do on import."""
    before = dict(os.environ)
    os.environ.update(values)
    try:
        yield
    finally:
        for name in os.environ.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)


@contextmanager
def process_kept() -> Iterator[None]:
    """Around an engine's work: Ray and W&B take over a process's handlers, and never hand them back."""
    hook, on_terminate, drawn = sys.excepthook, signal.getsignal(signal.SIGTERM), random.getstate()
    try:
        with environment({}):
            yield
    finally:
        sys.excepthook = hook
        random.setstate(drawn)
        if on_terminate is not None and threading.current_thread() is threading.main_thread():
            signal.signal(signal.SIGTERM, on_terminate)


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def usable_threads() -> int:
    """As many as NumPy and torch take."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    return min(usable_cores(), int(asked) or 1) if asked.isdecimal() else usable_cores()


def tune_own_process() -> None:
    """For a command, a Ray actor or a rank. A process that merely imports qdist is left as it is."""
    # glibc hands large freed arrays back to the system, and each step then pays to fault their pages in again.
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold, libc = -1, -3, ctypes.CDLL(None)
        libc.mallopt(trim_threshold, 512 << 20)
        libc.mallopt(mmap_threshold, 32 << 20)
    # torch's threads would spin for milliseconds between operations, which makes two jobs on one machine crawl.
    os.environ.setdefault("GOMP_SPINCOUNT", "1000")
    sys.meta_path.insert(0, _NoTorchForWebdataset())


class _NoTorchForWebdataset:
    """That library spends a second importing torch, for classes that qdist does not use, unless torch is not found."""

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        library = sys.modules.get("webdataset")
        if name == "torch" and library and not hasattr(library, "TarWriter"):  # it is still being imported
            raise ModuleNotFoundError(name, name=name)


def stall_seconds() -> float:
    """How long an actor or a rank may be silent."""
    try:
        if (seconds := float(os.environ.get("QDIST_STALL_SECONDS", 120))) > 0:
            return seconds
    except ValueError:
        pass
    raise QdistError(f"QDIST_STALL_SECONDS={os.environ['QDIST_STALL_SECONDS']} is no time; give a positive number.")
