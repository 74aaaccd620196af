"""python -m benchmarks.speed [spins evolution shadows maps networks commands scaling]

Each part runs in a process of its own, on inputs that nothing was tuned to. Leave the machine idle meanwhile.
"""

import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import ONE_THREAD, print_row
from qdist.environment import tune_own_process

PARTS = ("spins", "evolution", "shadows", "maps", "networks", "commands", "scaling")
HEADER = ("work", "Python, s", "command, s", "script, s", "GB", "beside", "its s", "ratio")


def measure(part):
    if part != "commands":  # whose Python column is what a notebook gets
        tune_own_process()
    with tempfile.TemporaryDirectory() as scratch:
        for row in import_module(f"benchmarks.speed.{part}").rows(Path(scratch)):
            print_row(row.cells())


def tabulate(parts):
    print_row(HEADER)
    print_row(["---"] * len(HEADER))
    for part in parts:
        print_row([f"**{part}**", *[""] * (len(HEADER) - 1)])
        threads = {} if part == "commands" else ONE_THREAD
        command = [sys.executable, "-m", "benchmarks.speed", "--part", part]
        subprocess.run(command, env=os.environ | threads | {"TQDM_DISABLE": "1", "GOMP_SPINCOUNT": "1000"}, check=True)


if __name__ == "__main__":
    measure(sys.argv[2]) if sys.argv[1:2] == ["--part"] else tabulate(sys.argv[1:] or PARTS)
