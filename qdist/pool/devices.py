"""Sharing one machine's devices among the trials that run on it."""

import os
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from qdist.environment import environment, stall_seconds, usable_cores
from qdist.errors import QdistError

LONGEST_WAIT = 500  # times the patience for a stall: another trial's whole training


def machine_lock(name: str) -> FileLock:
    return FileLock(Path(tempfile.gettempdir(), f"qdist-{os.getuid()}-{name}.lock"))


@contextmanager
def own_devices(count: int) -> Iterator[None]:
    """GPUs or else cores that no other trial on this machine has. Ranks meet in a folder, on no fixed port."""
    import torch

    gpus = torch.cuda.device_count()
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    names = [visible[n] if visible[0] else str(n) for n in range(gpus)] or list(map(str, range(usable_cores())))
    if count > len(names):
        raise QdistError(f"ranks={count} needs more than this machine's {len(names)} devices; lower it.")
    deadline, threads = time.monotonic() + LONGEST_WAIT * stall_seconds(), torch.get_num_threads()
    while time.monotonic() < deadline:
        with ExitStack() as held:
            mine: list[str] = []
            for name in names:
                try:
                    if len(mine) < count:
                        held.enter_context(machine_lock(f"{'gpu' if gpus else 'core'}-{name}").acquire(0))
                        mine.append(name)
                except Timeout:
                    continue
            if len(mine) == count:
                held.callback(torch.set_num_threads, threads)
                torch.set_num_threads(1)
                with environment({"CUDA_VISIBLE_DEVICES": ",".join(mine)} if gpus else {"OMP_NUM_THREADS": "1"}):
                    yield
                return
        time.sleep(1)
    raise QdistError("other trials have held all of this machine's devices for too long; run fewer agents.")
