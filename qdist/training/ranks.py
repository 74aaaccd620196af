"""The processes that train together: one alone, several that qdist starts, or those of a launcher."""

import os
import socket
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

from qdist.devices import default_device
from qdist.environment import environment, stall_seconds, usable_cores
from qdist.errors import QdistError, first_line
from qdist.files import PARTIAL
from qdist.progress import say
from qdist.training.stopping import stopping_with_launcher
from qdist.training.watchdog import watched
from qdist.training.world import World

MEETING = "QDIST_RANKS_FOLDER"
"""Set for the ranks that qdist starts: the folder where they meet."""
STOP_SECONDS = 25
"""For ranks to end their step and save it."""


def tell(refusal: str) -> None:
    """To the process that started the ranks or, under a launcher, to the user. The first to speak is heard."""
    if MEETING not in os.environ:
        say(f"qdist: error: {refusal}")
    elif not (path := Path(os.environ[MEETING], "refusal")).exists():
        path.write_text(refusal)


def launched_ranks() -> int | None:
    """How many ranks a launcher started, if this process is one of them."""
    if not {"RANK", "WORLD_SIZE"} <= set(os.environ):
        return None
    rank, size = os.environ["RANK"], os.environ["WORLD_SIZE"]
    if not (rank.isdecimal() and size.isdecimal() and int(rank) < int(size)):
        raise QdistError(f"RANK={rank} and WORLD_SIZE={size} do not fit; number the ranks from 0, or unset both.")
    return int(size)


def require_shared(folder: Path, world: World) -> None:
    """Rank 0 holds it. Ranks that each had their own would resume from different steps."""
    if world.size == 1:
        return
    # A new name, since a folder of the same name may lie on a host's own disk.
    token = folder / world.announced(f"{uuid.uuid4().hex}{PARTIAL}")

    def look() -> None:
        if not token.exists():
            raise QdistError(f"--out {folder} is not the folder that rank 0 sees; choose one that all hosts share.")

    world.leader_does(lambda: token.write_bytes(b""))
    try:
        world.each_does(look)
    finally:
        if world.leads:
            token.unlink(missing_ok=True)


@contextmanager
def join_world() -> Iterator[World]:
    """Open the process group. Only a launcher's several ranks meet over TCP; the others stay on loopback."""
    size, gpus = launched_ranks() or 1, torch.cuda.device_count()
    rank = int(os.environ["RANK"]) if size > 1 else 0
    local_rank = int(os.environ.get("LOCAL_RANK", rank % max(1, gpus))) if launched_ranks() else 0
    variables = {"RANK": str(rank), "LOCAL_RANK": str(local_rank), "WORLD_SIZE": str(size)}
    store: dist.Store | None = None
    if size == 1 or MEETING in os.environ:
        store = dist.HashStore() if size == 1 else dist.FileStore(f"{os.environ[MEETING]}/store", size)
        loopback = socket.if_indextoname(1)
        variables |= {"GLOO_SOCKET_IFNAME": loopback, "NCCL_SOCKET_IFNAME": loopback}
    if torch.cuda.is_available():
        torch.cuda.set_device(local_rank)
    device, threads, excepthook = default_device(), torch.get_num_threads(), sys.excepthook
    generators = torch.random.fork_rng([device] if device.type == "cuda" else [])
    with environment(variables), generators, stopping_with_launcher():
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
