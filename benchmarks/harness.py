"""Timing, printing, and running a peer in an environment of its own."""

import json
import os
import subprocess
import sys
import time
import venv
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1")


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


def run_peer(requirement: str, script: str, question: Any) -> Any:
    """Peers pin other versions than qdist's, and block2 is GPL, so none is a dependency."""
    home = ROOT / ".peers" / requirement.partition("==")[0]
    if not (home / "installed").exists():
        venv.create(home, with_pip=True)
        subprocess.run([home / "bin" / "pip", "install", "--quiet", requirement], check=True, stdout=sys.stderr)
        (home / "installed").touch()
    command = [home / "bin" / "python", ROOT / "benchmarks" / "peers" / script]
    answer = subprocess.run(
        command, input=json.dumps(question), env=os.environ | ONE_THREAD, text=True, stdout=subprocess.PIPE, check=True
    )
    return json.loads(answer.stdout.splitlines()[-1])


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for row in [header, ["---"] * len(header)]:
        print(f"| {' | '.join(row)} |")
    for cells in rows:
        print(
            f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True
        )
    print()


def random_chains(out: Path, sites: int, states: int, shots: int) -> Any:
    """A dataset of the shape of random Heisenberg chains, with shots that mean nothing: for timing."""
    import numpy as np

    import qdist

    rng, settings = (
        np.random.default_rng(0),
        {"place": "edges", "symmetries": "su2,time-reversal,scale,relabelling,noiseless"},
    )
    records, conditions = (
        rng.integers(6, size=(states, shots, sites), dtype=np.uint8),
        rng.uniform(0, 2, (states, sites - 1)),
    )
    return qdist.import_data(records, conditions=conditions, out=out, settings=settings)


def peak_memory(*words: Any) -> tuple[float, float]:
    """A qdist command's seconds, and the most gigabytes that any one of its processes held."""
    import psutil

    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "qdist", *map(str, words)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with suppress(psutil.Error):
            peak = max(peak, *(p.memory_info().rss for p in [process, *process.children(recursive=True)]))
        time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - start, peak / 2**30
