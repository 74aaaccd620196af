"""The `webdataset` library, without the second that it spends importing torch for classes that qdist does not use."""

import sys
from functools import cache
from importlib import import_module
from threading import Lock
from typing import Any

_IMPORTING = Lock()


def webdataset() -> Any:
    with _IMPORTING:
        return _imported()


@cache
def _imported() -> Any:
    if "torch" in sys.modules or "webdataset" in sys.modules:
        return import_module("webdataset")
    sys.modules["torch"] = None  # type: ignore[assignment]
    try:
        return import_module("webdataset")
    finally:  # this copy stays ours, so that a user who imports it gets torch's DataLoader
        for name in [name for name in sys.modules if name.partition(".")[0] in ("torch", "webdataset")]:
            del sys.modules[name]
