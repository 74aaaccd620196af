"""Naming a rank that has stopped, since the others would wait for it in a collective that no signal reaches."""

import os
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import torch.distributed as dist

from qdist.environment import stall_seconds


@contextmanager
def watched(store: dist.Store, rank: int, size: int, tell: Callable[[str], None]) -> Iterator[None]:
    """Each rank counts up in the store, and watches the next one's count. If that stops, it `tell`s and ends."""
    patience, other, ended = stall_seconds(), (rank + 1) % size, threading.Event()
    store.set(f"qdist/name/{rank}", f"rank {rank} (pid {os.getpid()} on {socket.gethostname()})")
    names = {number: store.get(f"qdist/name/{number}").decode() for number in (0, other)}
    quiet = {"store": 0, "other": 0}  # in ticks, so that a machine that slept blames nobody

    def beat() -> None:
        count = 0
        with suppress(RuntimeError):  # the store has gone, and the collectives will say so
            while not ended.wait(patience / 20):
                store.add(f"qdist/beat/{rank}", 1)
                count, before = store.add(f"qdist/beat/{other}", 0), count
                quiet.update(store=0, other=quiet["other"] if count == before else 0)

    def watch() -> None:
        while not ended.wait(patience / 20):
            quiet.update(store=quiet["store"] + 1, other=quiet["other"] + 1)
            if quiet["other"] > 20:
                name = names[0 if quiet["store"] > 10 and rank else other]  # rank 0 serves the store
                tell(f"{name} has not answered for {patience:g} s; end it, and repeat the command to resume.")
                sys.stderr.flush()
                os._exit(2)

    threads = [threading.Thread(target=target, daemon=True) for target in (beat, watch)]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        ended.set()
        threads[0].join(patience)
