"""The `qdist` command: argument parsing, and nothing else."""

from qdist.cli.main import main

__all__ = ["main"]
