"""One module a command: the public Python API."""

from qdist.environment import keep_freed_memory

keep_freed_memory()
