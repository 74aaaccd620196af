"""The processes that train together: one alone, several that qdist starts, or those of a launcher."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist

from qdist.devices import default_device
from qdist.environment import environment, stall_seconds, usable_cores
from qdist.errors import QdistError, file_fault, first_line
from qdist.training.watchdog import watched

MEETING = "QDIST_RANKS_FOLDER"
"""Set for the ranks that qdist starts: the folder where they meet."""
STOP_SECONDS = 25
"""For ranks to end their step and save it."""


@dataclass(frozen=True)
class World:
    rank: int
    size: int
    device: torch.device

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def sum(self, values: torch.Tensor) -> torch.Tensor:
        if self.size > 1:
            dist.all_reduce(values)
        return values

    def leader_does(self, action: Callable[[], Any]) -> None:
        """Rank 0 acts, and its refusal is every rank's."""
        refusal: list[QdistError | None] = [None]
        try:
            if self.leads:
                action()
        except (QdistError, OSError) as error:
            refusal = [QdistError(file_fault(error)) if isinstance(error, OSError) else error]
        if self.size > 1:
            dist.broadcast_object_list(refusal)
        if refusal[0]:
            raise refusal[0]


def tell(refusal: str) -> None:
    """To the process that started the ranks or, under a launcher, to the user. The first to speak is heard."""
    if MEETING not in os.environ:
        print(f"qdist: error: {refusal}", file=sys.stderr)
    elif not (path := Path(os.environ[MEETING], "refusal")).exists():
        path.write_text(refusal)


def launched_ranks() -> int | None:
    """How many ranks a launcher started, if this process is one of them."""
    return int(os.environ["WORLD_SIZE"]) if {"RANK", "LOCAL_RANK", "WORLD_SIZE"} <= set(os.environ) else None


@contextmanager
def join_world() -> Iterator[World]:
    """Open the process group. Only a launcher's several ranks meet over TCP; the others stay on loopback."""
    size = launched_ranks() or 1
    rank, local_rank = (int(os.environ[name]) if launched_ranks() else 0 for name in ("RANK", "LOCAL_RANK"))
    variables = {"RANK": str(rank), "LOCAL_RANK": str(local_rank), "WORLD_SIZE": str(size)}
    store: dist.Store | None = None
    if size == 1 or MEETING in os.environ:
        store = dist.HashStore() if size == 1 else dist.FileStore(f"{os.environ[MEETING]}/store", size)
        loopback = socket.if_indextoname(1)
        variables |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    if torch.cuda.is_available():
        torch.cuda.set_device(local_rank)
    device, threads, excepthook = default_device(), torch.get_num_threads(), sys.excepthook
    with environment(variables), torch.random.fork_rng([device] if device.type == "cuda" else []):
        if size > 1:
            torch.set_num_threads(min(threads, max(1, usable_cores() // int(os.environ.get("LOCAL_SIZE", 1)))))
        backend, longest = (
            "nccl" if device.type == "cuda" else "gloo",
            timedelta(seconds=max(120, 15 * stall_seconds())),
        )
        try:
            dist.init_process_group(backend, store=store, rank=rank, world_size=size, timeout=longest)
        except (RuntimeError, ValueError) as error:
            raise QdistError(
                f"rank {rank} did not meet the others ({first_line(error):.200}); see that all start."
            ) from error
        try:
            with watched(dist.distributed_c10d._get_default_store(), rank, size, tell) if size > 1 else nullcontext():
                yield World(rank, size, device)
                if size > 1:  # a gloo thread that still holds a tensor when Python ends aborts the process
                    dist.barrier()
        except RuntimeError as error:
            if not (isinstance(error, dist.DistError) or "gloo" in str(error).lower()):
                raise
            raise QdistError(f"rank {rank} lost touch with another; repeat the command to resume.") from error
        finally:
            dist.destroy_process_group()
            torch.set_num_threads(threads)
            sys.excepthook = excepthook  # torch's would put "[rank0]" before a notebook's every later error


def start_ranks(size: int, job: str) -> None:
    """Run `qdist.training.rank` on `job` in `size` processes of this machine. If one fails, all are stopped."""
    with tempfile.TemporaryDirectory(prefix="qdist-ranks-") as meeting:
        Path(meeting, "job.json").write_text(job)
        shared = {MEETING: meeting, "WORLD_SIZE": str(size), "LOCAL_SIZE": str(size)}
        shared["PYTHONPATH"] = os.pathsep.join(sys.path)  # where a user's model was found
        processes = [
            subprocess.Popen(
                [sys.executable, "-m", "qdist.training.rank"],
                env=os.environ | shared | {"RANK": str(rank), "LOCAL_RANK": str(rank)},
                stdin=subprocess.PIPE,  # it closes when this process ends, however that happens
                start_new_session=True,  # Ctrl-C comes here alone, and the ranks are stopped once
            )
            for rank in range(size)
        ]
        try:
            while None in (codes := [process.poll() for process in processes]) and not any(codes):
                time.sleep(0.1)
        finally:
            _stop(processes, gently=not any(process.poll() for process in processes))
        killed = [code is not None and code < 0 for code in codes]
        if (refusal := Path(meeting, "refusal")).exists() and not any(killed):
            raise QdistError(refusal.read_text())
        for rank, code in enumerate(codes):
            if code and (killed[rank] or not any(killed)):
                raise QdistError(f"rank {rank} ended with status {code}; repeat the command to resume.")


def _stop(processes: list[subprocess.Popen[bytes]], gently: bool) -> None:
    for process in processes:
        assert process.stdin is not None
        process.stdin.close()
    for process in processes:
        try:
            process.wait(STOP_SECONDS if gently else 2)
        except subprocess.TimeoutExpired:
            process.kill()
            process.wait()
