"""Progress bars, for a terminal and for a notebook."""

import sys
import threading
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

from tqdm import tqdm


class _Bar(tqdm):
    # tqdm's own lock is a semaphore of the system, with a process that reports it as leaked when a rank is stopped.
    _lock = threading.RLock()


def progress(items: Iterable[Any] | None, title: str, unit: str, *, delay: float = 3, **options: Any) -> Any:
    """A tqdm bar, which shows once the work has taken `delay` seconds."""
    bar: Any = _Bar
    kernel = sys.modules.get("ipykernel.kernelapp")
    if kernel and kernel.IPKernelApp.initialized():  # a notebook shows stderr as an error, and keeps every finished bar
        options = {"leave": False, "file": sys.stdout} | options
        if find_spec("ipywidgets"):
            from tqdm.notebook import tqdm as widget

            bar = widget
    return bar(items, desc=title, unit=unit, delay=delay, **options)


def say(line: str) -> None:
    """Above any bar."""
    _Bar.write(line, sys.stderr)
