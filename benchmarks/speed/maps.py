"""Making fiducial pairs, beside the faster of QuTiP and dynamiqs.

The peers would take minutes to days, so they are timed on a part and scaled up. They keep only the Fock levels that
qdist does, share the way out between the durations as it does, and are asked for no more accuracy than their defaults.
"""

import numpy as np
import qutip

from benchmarks.harness import run_peer, timed
from benchmarks.speed.measuring import Row, as_command, in_python
from qdist.bosons.operators import hamiltonian_matrix, to_densities
from qdist.bosons.recipe import initial_state
from qdist.bosons.simulator import MapSimulator
from qdist.simulation.recipes import read_recipe, resolve_recipe

RATE, REFERENCE = 2, 4
OTHER = {"hamiltonian": "0.4 ad^2 a^2 + 0.2j ad^2 - 0.2j a^2", "grid.q": [-5, 5, 64], "states.kind": "cat"}
CASES = {
    "`kerr`": ("kerr", {}),
    "`squeezing`": ("squeezing", {}),
    "cats under another H, 48×64": ("kerr", OTHER | {"states.train": 3, "states.radius": 1.5, "times.horizon": 0.5}),
    "with memory": ("squeezing-memory", {"states.train": 2, "states.radius": 1, "times.horizon": 0.5}),
}


def qutip_solver(recipe, levels, rate, sign):
    own, a = qutip.Qobj(sign * hamiltonian_matrix(recipe.hamiltonian, levels)).to("csr"), qutip.destroy(levels)
    jumps = [np.sqrt(rate) * a, np.sqrt(rate * recipe.dephasing) * a.dag() * a]
    if recipe.bath == "memory":
        sizes, frequency = [levels, recipe.memory.loss_levels, recipe.memory.dephasing_levels], recipe.memory.frequency
        a, b, c = (qutip.expand_operator(qutip.destroy(n), sizes, k).to("csr") for k, n in enumerate(sizes))
        coupling = np.sqrt(rate * frequency / 2) * (a * b.dag() + recipe.dephasing**0.5 * a.dag() * a * c.dag())
        own = qutip.expand_operator(own, sizes, 0) + coupling + coupling.dag() + frequency * (b.dag() * b + c.dag() * c)
        jumps = [frequency**0.5 * b, frequency**0.5 * c]
    return qutip.MESolver(own, jumps, options={"nsteps": 10**6})


def by_qutip(simulator, state, levels):
    """The seconds that all of one state's maps would take, and those of one reference at one rate."""
    recipe, durations = simulator.recipe, simulator.recipe.times.durations
    ket = qutip.Qobj(initial_state(simulator.conditions[state]).ket(levels))
    if recipe.bath == "memory":
        ket = qutip.tensor(ket, qutip.basis(recipe.memory.loss_levels), qutip.basis(recipe.memory.dephasing_levels))
    start = qutip_solver(recipe, levels, recipe.rates[0], 1).run(ket, [0, recipe.times.references[REFERENCE]])
    out, back = (qutip_solver(recipe, levels, recipe.rates[RATE], sign) for sign in (1, -1))

    def sequences():
        away = out.run(start.final_state, [0, *durations / 2]).states[1:]
        ends = [back.run(state, [0, tau / 2]).final_state for state, tau in zip(away, durations, strict=True)]
        return [qutip.wigner(end.ptrace(0), *recipe.grid.axes) for end in ends]

    seconds, maps = timed(sequences)
    return seconds * len(recipe.times.references) * len(recipe.rates), maps


def by_dynamiqs(simulator, state, path):
    """As `by_qutip`, from a batch of six references at all rates."""
    recipe, (q, p) = simulator.recipe, simulator.recipe.grid.axes
    references = to_densities(simulator.solve(state)[0][:6])
    about = {"rates": recipe.rates, "dephasing": recipe.dephasing, "durations": recipe.times.durations, "q": q, "p": p}
    np.savez(
        path, hamiltonian=hamiltonian_matrix(recipe.hamiltonian, references.shape[1]), references=references, **about
    )
    seconds = run_peer("dynamiqs==0.3.7", "dynamiqs_maps.py", str(path))
    return seconds * len(recipe.times.references) / len(references), np.load(path)["maps"][:, RATE, REFERENCE]


def compare(folder, title, name, changes):
    changes = changes | {"states.test": 0, "states.named": []}
    recipe = resolve_recipe(read_recipe(name)[0], changes)
    conditions, count, memory = recipe.draw_conditions()[0], len(recipe.times.durations), recipe.bath == "memory"
    states = range(len(conditions))

    def simulate():
        simulator = MapSimulator(recipe, conditions, recipe.survey(conditions)[0], len(conditions))
        return simulator, [simulator.shots(n, count * REFERENCE, count)[0]["noisy"][:, RATE].copy() for n in states]

    ours, (simulator, maps) = in_python(simulate)
    median = np.argsort(simulator.levels)[(len(states) - 1) // 2]
    found = {"QuTiP": {n: by_qutip(simulator, n, simulator.levels_of(n)) for n in ([median] if memory else states)}}
    if not memory:
        found["dynamiqs"] = {median: by_dynamiqs(simulator, median, folder / "peer.npz")}
    for state, (_, theirs) in (pair for results in found.values() for pair in results.items()):
        np.testing.assert_allclose(theirs, maps[state], atol=1e-3)
    seconds, peer = min((np.mean([s for s, _ in got.values()]) * len(states), peer) for peer, got in found.items())
    total = len(states) * count * len(recipe.times.references) * len(recipe.rates)
    yield Row(f"{total:,} noisy maps: {title}", peer, seconds, **ours)
    if title.startswith("`"):
        plain = sum(by_qutip(simulator, state, recipe.cutoff)[0] for state in states)
        yield Row("the same", f"QuTiP on all {recipe.cutoff} levels", plain, ours["python"])
    words = [f"{key}={value}" for key, value in changes.items()]
    whole = as_command("generate", name, *words, out=folder / str(hash(title)), launched=not memory)
    yield Row("the same by `generate`", peer, seconds, **whole)


def rows(folder):
    for title, case in CASES.items():
        yield from compare(folder, title, *case)
