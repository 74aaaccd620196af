"""Joining the user's Ray cluster, or starting a private one that stays on loopback."""

import logging
import os
import secrets
import signal
import site
import socket
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import psutil

from qdist.environment import environment, process_kept, usable_cores
from qdist.errors import QdistError, first_line

_TOKEN = secrets.token_hex(32)  # one for the process, since Ray reads it only once
_KEEPER = ContextVar[ExitStack]("keeper")
_SPARE: list[list[Any]] = []
_QUIET: dict[str, Any] = {"logging_level": logging.ERROR, "log_to_driver": False}


def is_private() -> bool:
    """Whether the running Ray is the embedded one, whose actors see all that this process does."""
    return os.environ.get("RAY_AUTH_TOKEN") == _TOKEN


def check_workers(workers: int | None) -> None:
    if workers is not None and workers < 1:
        raise QdistError(f"--workers {workers} is too few; give 1 or more.")


@contextmanager
def cluster(workers: int | None = None) -> Iterator[None]:
    """Have Ray running: the caller's own if it is, else the cluster in RAY_ADDRESS, else an embedded one."""
    check_workers(workers)
    with ExitStack() as own:
        if not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
            address = os.environ.get("RAY_ADDRESS")
            _KEEPER.get(own).enter_context(process_kept())
            _KEEPER.get(own).enter_context(_joined(address) if address else _embedded(workers or usable_cores()))
            _SPARE.append([])
            _KEEPER.get(own).callback(_SPARE.clear)
        yield


def spare_actors() -> list[Any]:
    """Those that wait for a command's next pool. A Ray that the user started outlives the command, and keeps none."""
    return _SPARE[0] if _SPARE else []


@contextmanager
def one_cluster() -> Iterator[None]:
    """Start none, but keep one that any work inside starts until all of it is done."""
    with ExitStack() as keeper:
        keeper.callback(_KEEPER.reset, _KEEPER.set(_KEEPER.get(keeper)))
        yield


@contextmanager
def _joined(address: str) -> Iterator[None]:
    import ray

    try:
        head = urlsplit(address if "://" in address else f"//{address}")
        if head.port:  # Ray itself would retry a dead address for many minutes
            socket.create_connection((head.hostname, head.port), 10).close()
        ray.init(address, **_QUIET)
    except (OSError, ValueError, ray.exceptions.RayError) as error:
        raise QdistError(
            f"cannot join the Ray cluster at RAY_ADDRESS={address} ({first_line(error)}); start it, or unset "
            "RAY_ADDRESS to work on this machine."
        ) from error
    try:
        yield
    finally:
        ray.shutdown()


@contextmanager
def _embedded(cpus: int) -> Iterator[None]:
    if cpus > 8 * usable_cores():
        raise QdistError(f"--workers {cpus} is too many for {usable_cores()} cores; give up to {8 * usable_cores()}.")
    # Ray's sockets lie in this folder, and their paths may have only about 100 characters.
    with tempfile.TemporaryDirectory(prefix="qdist-", dir="/tmp", ignore_cleanup_errors=True) as scratch:
        # Ray asks cloud metadata addresses where it is unless its home has this file, so it gets a home of its own.
        Path(scratch, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        shared = {
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_AUTH_MODE": os.environ.get("RAY_AUTH_MODE", "token"),
            "RAY_AUTH_TOKEN": _TOKEN,
        }
        private = {"HOME": scratch, "PYTHONUSERBASE": site.getuserbase(), "QDIST_RAY_FOLDER": scratch}
        private["PYTHONPATH"] = os.pathsep.join(sys.path)  # where a user's family or model was found
        with environment(shared):
            import ray
            from ray._private import ray_constants

            reachable, ray_constants.ENABLE_RAY_CLUSTER = ray_constants.ENABLE_RAY_CLUSTER, False  # read at import
            tokens = ray._raylet.AuthenticationTokenLoader.instance()  # type: ignore[attr-defined]
            tokens.reset_cache()
            try:
                with environment(private):
                    ray.init(
                        "local",
                        num_cpus=cpus,
                        include_dashboard=False,
                        object_store_memory=512 << 20,
                        _temp_dir=scratch,
                        **_QUIET,
                    )
                yield
            finally:
                with _ctrl_c_ignored():
                    ray.shutdown()
                    _kill_stragglers(scratch)
                ray_constants.ENABLE_RAY_CLUSTER = reachable
                tokens.reset_cache()


def _kill_stragglers(scratch: str) -> None:
    """Ray leaves processes behind when it is interrupted while starting, and its agents outlive a shutdown."""
    ours = []
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.pid != os.getpid() and process.environ().get("QDIST_RAY_FOLDER") == scratch:
                process.kill()
                ours.append(process)
    psutil.wait_procs(ours, timeout=1)


@contextmanager
def _ctrl_c_ignored() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, before)
