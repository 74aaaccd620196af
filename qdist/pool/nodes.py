"""Whether the cluster's nodes can do a job at all, asked before any work is spent on it."""

import socket
import sys
import uuid
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from qdist.environment import stall_seconds
from qdist.errors import QdistError, first_line
from qdist.files import PARTIAL
from qdist.pool.cluster import is_private
from qdist.progress import say


@dataclass(frozen=True)
class Needs:
    writes: Path | None = None
    """A folder that every node must share with this one."""
    reads: tuple[Path, ...] = ()
    classes: tuple[str, ...] = ()
    """Names as module:Class; others are built in."""
    uses_gpus: bool = True
    """Work that does not gets an actor for each CPU, also on a cluster with GPUs."""


def capacity(workers: int | None, uses_gpus: bool = True) -> tuple[int, float]:
    """How many workers, and each one's share of a GPU."""
    import ray

    if not ray.cluster_resources().get("CPU"):
        _wait_for_a_node()
    resources = ray.cluster_resources()
    gpus, cpus = int(resources.get("GPU", 0)) if uses_gpus else 0, max(1, int(resources.get("CPU", 0)))
    if workers and cpus < workers:
        if is_private():
            raise QdistError(f"the Ray cluster has {cpus} CPUs, too few for {workers} workers; ask for fewer.")
        say(f"the Ray cluster has CPUs for {cpus} of {workers} workers; the others start if it grows")
    count = workers or min(gpus, cpus) or cpus
    return count, 1 / -(-count // gpus) if gpus else 0


def seconds_without_workers() -> float:
    """How long a job waits for its first CPU."""
    return max(60, 2.5 * stall_seconds())


def _wait_for_a_node() -> None:
    """An autoscaler adds one only when there is work that waits for it."""
    import ray

    say("the Ray cluster has no CPUs yet; waiting for a node")
    call = ray.remote(num_cpus=1)(lambda: None).remote()
    if not ray.wait([call], timeout=seconds_without_workers())[0]:
        ray.cancel(call)
        raise QdistError(
            f"no node joined the Ray cluster in {seconds_without_workers():.0f} s; start one or, if an autoscaler is "
            "merely slow, raise QDIST_STALL_SECONDS."
        )


def check_nodes(needs: Needs, work: Any) -> None:
    import ray
    from ray import cloudpickle
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

    if is_private():
        return
    # A new name, since a folder of the same name may lie on a node's own disk.
    token = needs.writes / f"{uuid.uuid4().hex}{PARTIAL}" if needs.writes else None
    nodes = [node["NodeID"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
    ask, sent = ray.remote(num_cpus=0)(_fault), cloudpickle.dumps(work)
    try:
        if token:
            token.write_bytes(b"")
        calls = [
            ask.options(scheduling_strategy=NodeAffinitySchedulingStrategy(node, False)).remote(needs, token, sent)
            for node in nodes
        ]
        # A node that is dying gives no answer, and gets no work either.
        for call in ray.wait(calls, num_returns=len(calls), timeout=max(30, stall_seconds()))[0]:
            try:
                fault = ray.get(call)
            except ray.exceptions.RayTaskError as error:
                fault = f"a Ray node cannot run qdist ({first_line(error.cause)}); install the same version on each"
            except ray.exceptions.RayError:
                continue
            if fault:
                raise QdistError(f"{fault}.")
    finally:
        if token:
            token.unlink(missing_ok=True)


def _fault(needs: Needs, token: Path | None, work: bytes) -> str | None:
    node = f"the Ray node {socket.gethostname()}"
    for path in (path for path in (token, *needs.reads) if path and not path.exists()):
        return f"{node} cannot see {needs.writes if path == token else path}; choose a folder that all nodes share"
    try:
        for name in (name for name in needs.classes if ":" in name):
            resolve_name(name)
        sys.modules["ray"].cloudpickle.loads(work)  # the driver's own, which the actors load too
    except (ImportError, AttributeError) as error:
        return (
            f"{node} lacks a module ({first_line(error)}); install it on every node, or add it to the job's runtime_env"
        )
    return None
