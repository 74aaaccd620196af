"""python -m benchmarks.speed [spins shadows maps networks commands scaling]

Each part runs in a process of its own, on inputs that nothing was tuned to. Leave the machine idle meanwhile.
"""

import os
import subprocess
import sys
import tempfile
from importlib import import_module
from pathlib import Path

from benchmarks.harness import ONE_THREAD, print_row

PARTS = ("spins", "shadows", "maps", "networks", "commands", "scaling")
HEADER = ("work", "Python, s", "command, s", "script, s", "GB", "beside", "its s", "ratio")

if sys.argv[1:2] == ["--part"]:
    import qdist.jobs  # noqa: F401 (with it the process is as a command's)

    with tempfile.TemporaryDirectory() as scratch:
        for row in import_module(f"benchmarks.speed.{sys.argv[2]}").rows(Path(scratch)):
            print_row(row.cells())
else:
    print_row(HEADER)
    print_row(["---"] * len(HEADER))
    for part in sys.argv[1:] or PARTS:
        print_row([f"**{part}**", *[""] * (len(HEADER) - 1)])
        threads = {} if part == "commands" else ONE_THREAD
        command = [sys.executable, "-m", "benchmarks.speed", "--part", part]
        subprocess.run(command, env=os.environ | threads | {"TQDM_DISABLE": "1"}, check=True)
