"""Looking a name up in a table of built-ins, or in the user's own module."""

import hashlib
import inspect
from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from qdist.errors import QdistError, first_line, unknown


def look_up(kind: str, name: str, table: Mapping[str, str], interface: type) -> Any:
    """The class called `name` in `table`, or the one that `module:Class` names."""
    if name.lower() not in table and ":" not in name:
        raise unknown(kind, name, table, ", or name your own as module:Class")
    try:
        found = resolve_name(table.get(name.lower(), name))
    except (ImportError, AttributeError, ValueError) as error:
        raise QdistError(
            f"cannot load the {kind} {name!r} ({first_line(error)}); install it or add it to PYTHONPATH."
        ) from error
    if not (isinstance(found, type) and issubclass(found, interface)):
        raise QdistError(f"{name!r} is not a {kind}; subclass {interface.__module__}.{interface.__name__}.")
    return found


def source_hash(extension: type) -> str | None:
    """A fingerprint of a user's module, so that a job does not resume under other code."""
    if extension.__module__.startswith("qdist."):
        return None
    return hashlib.sha256(Path(inspect.getfile(extension)).read_bytes()).hexdigest()
