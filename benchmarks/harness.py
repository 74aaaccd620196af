"""Timing, printing, and running a peer in an environment of its own."""

import json
import os
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


def timed(work: Callable[..., Any], *arguments: Any, **keywords: Any) -> tuple[float, Any]:
    start = time.perf_counter()
    result = work(*arguments, **keywords)
    return time.perf_counter() - start, result


def run_peer(requirement: str | None, script: str, question: Any) -> Any:
    """Peers pin other versions than qdist's, and block2 is GPL, so each has an environment of its own.

    What it does not install there, such as torch, it takes from this one.
    """
    python = Path(sys.executable)
    if requirement:
        home = ROOT / ".peers" / requirement.partition("==")[0]
        python, link = home / "bin" / "python", Path(sysconfig.get_path("purelib", vars={"base": home}), "qdist.pth")
        if not link.exists():
            venv.create(home, with_pip=True)
            subprocess.run([python, "-m", "pip", "install", "--quiet", requirement], check=True, stdout=sys.stderr)
            link.write_text(sysconfig.get_path("purelib"))
    command = [python, ROOT / "benchmarks" / "peers" / script]
    answer = subprocess.run(
        command, input=json.dumps(question), env=os.environ | ONE_THREAD, text=True, stdout=subprocess.PIPE, check=True
    )
    return json.loads(answer.stdout.splitlines()[-1])


def print_row(cells: Iterable[Any]) -> None:
    print(f"| {' | '.join(f'{cell:.3g}' if isinstance(cell, float) else str(cell) for cell in cells)} |", flush=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    for cells in chain([header, ["---"] * len(header)], rows):
        print_row(cells)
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
