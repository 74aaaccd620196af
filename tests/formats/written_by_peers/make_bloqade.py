"""Run with bloqade-analog installed: batches of atoms that differ, and Bloqade's own Rydberg densities from them."""

import gzip
import json
import tempfile
from contextlib import chdir
from importlib.metadata import version
from pathlib import Path

import numpy as np
from bloqade.analog import dumps, start


def batches():
    """Each is a sweep of one pulse over four atoms on a bent line, of which two are blockaded."""
    sites = [(0, 0), (5, 0), (13, 0), (13, 9)]

    def sweep(register):
        pulse = register.rydberg.rabi.amplitude.uniform.piecewise_linear([0.1, "runtime", 0.1], [0, "rabi", "rabi", 0])
        pulse = pulse.detuning.uniform.constant(1.5, "total").assign(rabi=6)
        return pulse.batch_assign(runtime=[0.1, 0.35, 0.2], total=[0.3, 0.55, 0.4])

    np.random.seed(0)  # noqa: NPY002 (the emulators draw from it)
    whole, holed = (
        start.add_position(sites),
        start.add_position([*sites[:2], (9, 4), *sites[2:]], [True, True, False, True, True]),
    )
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        side_by_side = sweep(whole).parallelize(24).quera.mock(state_file="state.txt").run(8)
    return {
        "python": sweep(holed).bloqade.python().run(60),
        "braket": sweep(whole).braket.local_emulator().run(60),
        "copies": side_by_side,
    }


def densities(batch):
    """(tasks, atoms), of the shots that were perfectly filled."""
    filled = [np.mean(1 - shots, axis=0) for shots in batch.report().bitstrings(filter_perfect_filling=True)]
    return np.array(filled).tolist()


if __name__ == "__main__":
    values = {"version": version("bloqade-analog")}
    for name, batch in batches().items():
        Path(__file__).with_name(f"bloqade_{name}.json.gz").write_bytes(gzip.compress(dumps(batch).encode(), mtime=0))
        values[name] = densities(batch)
    Path(__file__).with_name("bloqade_values.json").write_text(json.dumps(values))
