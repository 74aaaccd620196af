"""Being told to stop: by a signal, or by the end of the launcher."""

import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, suppress
from typing import Any

import psutil


@contextmanager
def stop_requests() -> Iterator[list[int]]:
    """SIGTERM and Ctrl-C are noted, so that the step can end and be saved. A second Ctrl-C does not wait."""
    requests: list[int] = []

    def note(number: int, _: Any) -> None:
        if number == signal.SIGINT and number in requests:
            raise KeyboardInterrupt
        requests.append(number)

    numbers = (signal.SIGTERM, signal.SIGINT) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, note) for number in numbers}
    try:
        yield requests
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def stopping_with_launcher() -> Iterator[None]:
    """Under `deepspeed`, a rank sends itself SIGTERM when that command or its ssh connection ends.

    On one host the command dies of a SIGTERM without passing it on, and its ranks would train on unseen.
    """
    launchers, ended = _launchers(), threading.Event()

    def watch() -> None:
        while not ended.wait(0.5):
            if not all(map(_is_alive, launchers)):
                return os.kill(os.getpid(), signal.SIGTERM)

    if not launchers:
        yield
        return
    threading.Thread(target=watch, daemon=True).start()
    try:
        with redirect_stderr(_Unheard(sys.stderr)):
            yield
    finally:
        ended.set()


def _launchers() -> list[psutil.Process]:
    """DeepSpeed's process on this host, and what started it."""
    with suppress(psutil.Error):
        parents = psutil.Process().parents()[:2]
        if parents and "deepspeed.launcher.launch" in parents[0].cmdline():
            return parents
    return []


def _is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class _Unheard:
    """A stream that may lose its reader. Over ssh that comes first, and must not cost the checkpoint."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, text: str) -> int:
        with suppress(BrokenPipeError):
            self._stream.write(text)
        return len(text)

    def flush(self) -> None:
        with suppress(BrokenPipeError):
            self._stream.flush()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
