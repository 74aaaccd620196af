"""One module a command: the public Python API."""
