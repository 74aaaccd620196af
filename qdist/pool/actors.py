"""A pool of actors that each set up once and then take items as they come free."""

import os
import socket
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from heapq import heappop, heappush
from typing import Any

from threadpoolctl import threadpool_limits

from qdist.environment import stall_seconds, tune_own_process
from qdist.errors import QdistError, first_line
from qdist.pool.cluster import cluster, spare_actors
from qdist.pool.nodes import Needs, capacity, check_nodes, seconds_without_workers
from qdist.progress import say

_AHEAD = 4
"""Items for each actor that may be done before the caller has taken an earlier one."""
_ATTEMPTS = 4
_LONGEST_ITEM = 100  # times the patience for a stall


class _Actor:
    """It works on one thread, so that its results do not depend on how many actors share a machine."""

    def __init__(self) -> None:
        tune_own_process()
        self.job: Any = None

    def name(self) -> str:
        return f"the Ray actor with pid {os.getpid()} on {socket.gethostname()}"

    def run(self, job: list[Any], item: Any) -> Any:
        """`job` holds a reference to the pickled `start` and `work`. Ray would fetch a bare one for every item."""
        try:
            if job != self.job:
                self.job = self.state = None
                start, self.work = _unpickled(*job)
                self.state, self.job = start(), job
                if "torch" in sys.modules:
                    sys.modules["torch"].set_num_threads(1)
                threadpool_limits(1)
            return self.work(self.state, item)
        except (QdistError, OSError) as error:
            return error  # raised, it would arrive wrapped in a traceback


def _unpickled(reference: Any) -> Any:
    import ray

    try:
        return ray.cloudpickle.loads(ray.get(reference))
    except ImportError as error:  # on a node that joined after the others were checked
        raise QdistError(f"{socket.gethostname()} lacks a module ({first_line(error)}); install it there.") from error


def map_on_pool[State, Item, Result](
    start: Callable[[], State],
    work: Callable[[State, Item], Result],
    items: Sequence[Item],
    workers: int | None,
    needs: Needs = Needs(),  # noqa: B008 (it is frozen)
) -> Iterator[Result]:
    """`work(state, item)` for each item, in order. Each actor calls `start` once for its state.

    By default there is an actor for each GPU of the cluster or, where it has none or the work uses none, for each CPU.
    """
    with cluster(workers):
        import ray

        count, share = capacity(workers, needs.uses_gpus)
        check_nodes(needs, (start, work))
        options: dict[str, Any] = {"num_cpus": 1, "num_gpus": share, "concurrency_groups": {"watch": 1}}
        kind: Any = ray.remote(**options)(_Actor)
        # A new actor spends seconds on its imports, so a command's later pools take over those of its first.
        spare = spare_actors()
        dismiss_spare_actors(unless=share)
        job = [ray.put(ray.cloudpickle.dumps((start, work)))]
        pool = _Pool(lambda: spare.pop()[1] if spare else kind.remote(), job, min(count, len(items)), items)
        try:
            yield from map(pool.result, range(len(items)))
        finally:
            for worker in pool.workers:
                if worker.name and worker.task is None:
                    spare.append((share, worker.actor))
                else:
                    ray.kill(worker.actor)


def dismiss_spare_actors(unless: float | None = None) -> None:
    """Free their CPUs, `unless` they have this share of a GPU."""
    spare = spare_actors()
    dismissed, spare[:] = [one for one in spare if one[0] != unless], [one for one in spare if one[0] == unless]
    for _, actor in dismissed:
        sys.modules["ray"].kill(actor)


@dataclass(eq=False)
class _Worker:
    actor: Any
    ping: Any = None
    asked: float = 0
    name: str | None = None
    """Known once it has answered. Only then does it get items, so one that is never placed holds nothing up."""
    task: Any = None
    item: int = 0
    began: float = 0


class _Pool:
    """An actor that dies or stops answering is replaced, and its item goes to whichever is free."""

    def __init__(self, make: Callable[[], Any], job: list[Any], count: int, items: Sequence[Any]) -> None:
        self.make, self.job, self.items, self.workers = make, job, items, [_Worker(make()) for _ in range(count)]
        self.waiting, self.done, self.failures = list(range(len(items))), dict[int, Any](), Counter[int | None]()
        self.manned, self.patience = time.monotonic(), stall_seconds()

    def result(self, wanted: int) -> Any:
        import ray

        while True:
            self._hand_out(wanted + _AHEAD * len(self.workers))
            if wanted in self.done:
                return self.done.pop(wanted)
            owners = {call: w for w in self.workers for call in (w.ping, w.task) if call is not None}
            finished = ray.wait(list(owners), timeout=1)[0]
            for call in finished:
                self._take(owners[call], call)
            # An answer that waits to be taken, as after a slow caller, is no silence.
            self._watch({owners[call] for call in ray.wait(list(owners), num_returns=len(owners), timeout=0)[0]})

    def _hand_out(self, limit: int) -> None:
        now = time.monotonic()
        for worker in self.workers:
            if worker.ping is None and now - worker.asked > self.patience / 10:
                worker.ping, worker.asked = worker.actor.name.options(concurrency_group="watch").remote(), now
            if worker.name and worker.task is None and self.waiting and self.waiting[0] < limit:
                worker.item, worker.began = heappop(self.waiting), now
                worker.task = worker.actor.run.remote(self.job, self.items[worker.item])

    def _take(self, worker: _Worker, call: Any) -> None:
        import ray

        try:
            result = ray.get(call)
        except (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError, ray.exceptions.ObjectLostError):
            return self._replace(worker, "died")
        if isinstance(result, Exception):
            raise result
        if call == worker.ping:
            worker.name, worker.ping = result, None
        else:
            self.done[worker.item], worker.task, self.failures[None] = result, None, 0

    def _watch(self, answered: set[_Worker]) -> None:
        now = time.monotonic()
        for worker in [worker for worker in self.workers if worker.name]:
            self.manned = now
            if worker not in answered and worker.ping is not None and now - worker.asked > self.patience:
                self._replace(worker, f"has not answered for {self.patience:g} s")
            elif (
                worker not in answered
                and worker.task is not None
                and now - worker.began > _LONGEST_ITEM * self.patience
            ):
                raise QdistError(
                    f"{worker.name} has been on one item for {now - worker.began:.0f} s; if it is merely slow, "
                    "raise QDIST_STALL_SECONDS."
                )
        if now - self.manned > seconds_without_workers():
            raise QdistError(
                f"the Ray cluster had no free CPU for {now - self.manned:.0f} s; wait for its other jobs, or add nodes."
            )

    def _replace(self, worker: _Worker, fault: str) -> None:
        import ray

        item, said = None if worker.task is None else worker.item, f"{worker.name or 'a starting Ray actor'} {fault}"
        self.failures[item] += 1
        if self.failures[item] >= _ATTEMPTS * (len(self.workers) if item is None else 1):
            raise QdistError(
                f"{said}, as others did before it; if memory is short use fewer --workers, and repeat the command."
            )
        say(f"{said}; another takes its place")
        ray.kill(worker.actor)
        if item is not None:
            heappush(self.waiting, item)
        self.workers[self.workers.index(worker)] = _Worker(self.make())
