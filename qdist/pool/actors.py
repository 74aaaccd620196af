"""A pool of actors that each set up once and then take items as they come free."""

import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from qdist.errors import QdistError, first_line
from qdist.pool.cluster import cluster

State = TypeVar("State")
Item = TypeVar("Item")
Result = TypeVar("Result")

_AHEAD = 4
"""Items for each actor that may be done before the caller has taken an earlier one."""
_START_SECONDS = 300


class _Actor:
    """It works on one thread, so that its results do not depend on how many actors share a machine."""

    def __init__(self, start: Callable[[], Any], work: Callable[[Any, Any], Any]) -> None:
        self.start, self.work, self.state = start, work, None

    def ready(self) -> None:
        pass

    def run(self, item: Any) -> Any:
        try:
            if self.state is None:
                self.state = self.start()
                if "torch" in sys.modules:
                    sys.modules["torch"].set_num_threads(1)
                threadpool_limits(1)
            return self.work(self.state, item)
        except (QdistError, OSError) as error:
            return error  # raised, it would arrive wrapped in a traceback


def map_on_pool(
    start: Callable[[], State], work: Callable[[State, Item], Result], items: Sequence[Item], workers: int | None
) -> Iterator[Result]:
    """`work(state, item)` for each item, in order. Each actor calls `start` once for its state.

    By default there is an actor for each GPU of the cluster or, where it has none, for each CPU.
    """
    with cluster(workers):
        import ray

        resources = ray.cluster_resources()
        gpus, cpus = int(resources.get("GPU", 0)), int(resources.get("CPU", 0))
        if cpus < (workers or 1):
            raise QdistError(
                f"the Ray cluster has {cpus} CPUs, too few for {workers or 1} workers; add nodes, or ask for fewer."
            )
        count = min(workers or gpus or cpus, len(items))
        share = 1 / -(-count // gpus) if gpus and count else 0
        kind: Any = ray.remote(num_cpus=1, num_gpus=share, max_restarts=3, max_task_retries=3)(_Actor)
        actors = [kind.remote(start, work) for _ in range(count)]
        try:
            yield from _dispatch(actors, items)
        except ray.exceptions.RayActorError as error:
            raise QdistError(
                f"a Ray actor kept dying ({first_line(error)}); use fewer --workers, and repeat the command."
            ) from error
        finally:
            for actor in actors:
                ray.kill(actor)


def _dispatch(actors: list[Any], items: Sequence[Any]) -> Iterator[Any]:
    import ray

    # An actor gets items only once it has answered, so one that a busy cluster never places holds nothing up.
    running: dict[Any, tuple[Any, int | None]] = {actor.ready.remote(): (actor, None) for actor in actors}
    idle: list[Any] = []
    done: dict[int, Any] = {}
    sent = 0
    for wanted in range(len(items)):
        while True:
            while idle and sent < min(len(items), wanted + _AHEAD * len(actors)):
                actor = idle.pop()
                running[actor.run.remote(items[sent])] = (actor, sent)
                sent += 1
            if wanted in done:
                break
            finished, _ = ray.wait(list(running), timeout=None if sent else _START_SECONDS)
            if not finished:
                raise QdistError(
                    f"the Ray cluster had no free CPU for {_START_SECONDS} s; wait for its other jobs, or add nodes."
                )
            actor, index = running.pop(finished[0])
            if isinstance(result := ray.get(finished[0]), Exception):
                raise result
            if index is not None:
                done[index] = result
            idle.append(actor)
        yield done.pop(wanted)
