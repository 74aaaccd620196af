"""A row of the speed table, and the ways to fill one."""

import ctypes
import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import psutil
import torch

from benchmarks.harness import ROOT, timed

SCRIPTS = {"generate": "gen_data.py", "sample": "sample.py", "train": "train.py"}


@dataclass
class Row:
    work: str
    beside: str
    theirs: float
    python: float | None = None
    command: float | None = None
    script: float | None = None
    gigabytes: float | None = None

    def cells(self):
        ratio = self.theirs / (self.command or self.python)
        ours = (self.python, self.command, self.script, self.gigabytes)
        return [self.work, *map(figure, ours), self.beside, figure(self.theirs), figure(ratio)]


def figure(value):
    return "" if value is None else f"{float(f'{value:.2g}'):,.10g}" if not 10 <= value < 1000 else f"{value:.0f}"


def in_python(work, *arguments, repeats=1, **keywords):
    """The least seconds and the process's peak memory, as fields of a `Row`; and the result."""
    ctypes.CDLL(None).malloc_trim(0)  # of what earlier rows freed
    Path("/proc/self/clear_refs").write_text("5")
    seconds, result = min((timed(work, *arguments, **keywords) for _ in range(repeats)), key=lambda pair: pair[0])
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    return {"python": seconds, "gigabytes": int(peak) / 2**20}, result


def as_process(*command):
    """Its seconds, and the most gigabytes that any one of its processes held. It has all of the cores."""
    variables = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    variables["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{variables['PATH']}"
    start, peak = time.perf_counter(), 0
    process = psutil.Popen(list(map(str, command)), env=variables, stdout=subprocess.DEVNULL)
    while True:
        with suppress(psutil.Error):
            peak = max(peak, *(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        with suppress(psutil.TimeoutExpired):
            assert process.wait(0.2) == 0, command
            return time.perf_counter() - start, peak / 2**30


def as_command(name, *words, out=None, launched=False):
    """The fields of a `Row` for `qdist NAME` and, if `launched`, for its launch script."""
    seconds, gigabytes = as_process(sys.executable, "-m", "qdist", name, *words, *(["--out", out] if out else []))
    found = {"command": seconds, "gigabytes": gigabytes}
    if launched:
        starter = "deepspeed" if name == "train" else sys.executable
        found["script"] = as_process(starter, ROOT / "launch" / SCRIPTS[name], *words, "--out", f"{out}-launched")[0]
    return found


def finished(work, *arguments):
    result = work(*arguments)
    if torch.cuda.is_available():
        torch.cuda.synchronize()
    return result


@cache
def matrix_rate(device, dtype=torch.float32):
    """FLOP/s of a large product."""
    square = torch.randn(*[8192 if device.type == "cuda" else 1536] * 2, device=device, dtype=dtype)
    return 2 * len(square) ** 3 / min(timed(finished, torch.mm, square, square)[0] for _ in range(6))
