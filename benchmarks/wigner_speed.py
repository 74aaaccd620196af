"""Making the mitigation paper's 23,100 maps, beside a QuTiP loop, on one thread each.

OMP_NUM_THREADS=1 python -m benchmarks.wigner_speed [kerr squeezing squeezing-memory]

The loop would take minutes to days, so it is timed at the middle rate on one reference of each state (with memory:
of the largest) and scaled up. It shares the way out between the durations, as qdist does, and asks QuTiP for no more
accuracy than its defaults.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import qutip

from benchmarks.harness import ROOT, print_table, timed
from qdist.bosons.recipe import initial_state
from qdist.bosons.simulator import MapSimulator
from qdist.jobs.generate import resolve_recipe
from qdist.jobs.recipes import read_recipe

RATE, REFERENCE = 2, 4


def qutip_model(recipe, rate, sign):
    if recipe.bath == "markov":
        a = qutip.destroy(recipe.cutoff)
        bath, jumps = 0, [np.sqrt(rate) * a, np.sqrt(rate * recipe.dephasing) * a.dag() * a]
    else:
        sizes, frequency = [recipe.cutoff, recipe.memory.loss_levels, recipe.memory.dephasing_levels], np.pi / 2
        a, b, c = (qutip.expand_operator(qutip.destroy(n), sizes, k).to("csr") for k, n in enumerate(sizes))
        coupling = np.sqrt(rate * frequency / 2) * (a * b.dag() + recipe.dephasing**0.5 * a.dag() * a * c.dag())
        bath, jumps = (
            coupling + coupling.dag() + frequency * (b.dag() * b + c.dag() * c),
            [frequency**0.5 * b, frequency**0.5 * c],
        )
    own = {"kerr": 1.2 * a.dag() ** 2 * a**2, "squeezing": -a.dag() * a + 0.5 * a.dag() ** 2 * a**2 - a - a.dag()}
    return qutip.MESolver(sign * own[recipe.hamiltonian] + bath, jumps, options={"nsteps": 10**6})


def qutip_loop(recipe, alpha, durations):
    """The seconds that all 23,100 maps would take, and the maps of these durations."""
    state = qutip.coherent(recipe.cutoff, alpha)
    if recipe.bath == "memory":
        state = qutip.tensor(state, qutip.basis(recipe.memory.loss_levels), qutip.basis(recipe.memory.dephasing_levels))
    reference = qutip_model(recipe, recipe.rates[0], 1).run(state, [0, recipe.times.references[REFERENCE]]).final_state
    out, back = (qutip_model(recipe, recipe.rates[RATE], sign) for sign in (1, -1))

    def sequences():
        away = out.run(reference, [0, *durations / 2]).states[1:]
        ends = [back.run(state, [0, tau / 2]).final_state for state, tau in zip(away, durations, strict=True)]
        return [qutip.wigner(end.ptrace(0), *recipe.grid.axes) for end in ends]

    seconds, maps = timed(sequences)
    evolved = [taus.max() + taus.sum() for taus in (recipe.times.durations, durations)]
    return seconds * evolved[0] / evolved[1] * recipe.states.train * len(recipe.times.references) * len(
        recipe.rates
    ), maps


def row(name):
    recipe = resolve_recipe(read_recipe(name)[0])
    conditions, count, memory = recipe.draw_conditions()[0][:20], len(recipe.times.durations), recipe.bath == "memory"

    def ours():
        simulator = MapSimulator(recipe, conditions, recipe.survey(conditions)[0], len(conditions))
        return simulator, [simulator.shots(n, count * REFERENCE, count)[0]["noisy"][:, RATE].copy() for n in range(20)]

    (seconds, (simulator, maps)), times, differences = timed(ours), [], []
    taken = [4] if memory else list(range(count))
    for state in [np.hypot(*conditions[:, 1:].T).argmax()] if memory else range(20):
        alpha, durations = initial_state(conditions[state]).value, recipe.times.durations[taken]
        whole, theirs = qutip_loop(recipe, alpha, durations)
        differences.append(np.abs(theirs - maps[state][taken]).max())
        trimmed = recipe.model_copy(update={"cutoff": simulator.levels_of(state)})
        times.append((whole, np.nan if memory else qutip_loop(trimmed, alpha, durations)[0]))
    (peer, trimmed), difference = np.mean(times, 0), max(differences)
    whole = ["", ""]
    with tempfile.TemporaryDirectory() as scratch:
        for n, start in enumerate([] if memory else [["-m", "qdist", "generate"], [ROOT / "launch" / "gen_data.py"]]):
            words = [*start, name, "states.test=0", "states.named=[]", "--out", Path(scratch, str(n))]
            whole[n] = timed(subprocess.run, [sys.executable, *words], check=True, capture_output=True)[0]
    return name, seconds, peer, peer / seconds, trimmed / seconds, float(difference), *whole


if __name__ == "__main__":
    header = [
        "recipe",
        "qdist, s",
        "QuTiP, s",
        "ratio",
        "with QuTiP on the levels that qdist uses",
        "largest difference",
        "`qdist generate`, s",
        "launch script, s",
    ]
    print_table(header, map(row, sys.argv[1:] or ["kerr", "squeezing", "squeezing-memory"]))
