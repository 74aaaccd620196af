"""Environment variables that hold for a while only, so that a notebook is left as it was found."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from qdist.errors import QdistError


@contextmanager
def environment(values: Mapping[str, str]) -> Iterator[None]:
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


def stall_seconds() -> float:
    """How long an actor or a rank may be silent."""
    try:
        if (seconds := float(os.environ.get("QDIST_STALL_SECONDS", 120))) > 0:
            return seconds
    except ValueError:
        pass
    raise QdistError(f"QDIST_STALL_SECONDS={os.environ['QDIST_STALL_SECONDS']} is no time; give a positive number.")
