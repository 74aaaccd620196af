"""Checked ground states with their labels, beside the fastest of block2, TeNPy and quimb; and their shots."""

import numpy as np
import quimb.tensor as qtn

from benchmarks.harness import run_peer, timed
from benchmarks.speed.measuring import Row, in_python
from qdist.mps.sampling import MpsSampler
from qdist.schema.pauli import PauliSum
from qdist.spins.ground_state import ground_state
from qdist.spins.recipe import Recipe

PEERS = {
    "block2": ("block2==0.5.4", "block2_dmrg.py"),
    "TeNPy": ("physics-tenpy==1.1.1", "tenpy_dmrg.py"),
    "quimb": (None, "quimb_ground.py"),
}
# name: the recipe, how many states, and the peers that come anywhere near
SYSTEMS = {
    "Heisenberg chain of 24": ({"family": "heisenberg-chain", "sites": 24}, 4, ["block2"]),
    "Heisenberg chain of 100": ({"family": "heisenberg-chain", "sites": 100}, 12, ["block2"]),
    "Heisenberg lattice of 8×3": ({"family": "heisenberg-lattice", "rows": 8, "columns": 3}, 3, ["block2"]),
    "Ising chain of 11": ({"family": "ising", "sites": 11}, 8, ["quimb", "block2"]),
    "XXZ chain of 16": ({"family": "xxz", "sites": 16}, 4, ["quimb", "block2", "TeNPy"]),
    "Ising chain of 80": ({"family": "ising", "sites": 80}, 3, ["quimb", "block2", "TeNPy"]),
    "Rydberg chain of 33": ({"family": "rydberg", "sites": 33}, 3, ["quimb", "block2", "TeNPy"]),
    "XXZ chain of 28": ({"family": "xxz", "sites": 28}, 3, ["block2", "TeNPy"]),
}


def hamiltonians(family, count):
    recipe = Recipe.of(family, {"seed": 2028, "conditions": {"train": count, "test": 0}})
    found = map(recipe.family.hamiltonian, recipe.draw_conditions()[0])
    return recipe.space, [PauliSum.of(term for term in hamiltonian.terms if term[1]) for hamiltonian in found]


def ground_states(name, family, count, peers):
    space, problems = hamiltonians(family, count)
    ground_state(problems[0], space.sites)
    ours, states = in_python(lambda: [ground_state(problem, space.sites) for problem in problems])
    about = {"sites": space.sites, "su2": "su2" in space.symmetries}
    question = [about | {"terms": h.terms, "energy": state.energy} for h, state in zip(problems, states, strict=True)]
    theirs = {peer: np.sum(run_peer(*PEERS[peer], question), 0) for peer in peers}
    peer, (seconds, reached) = min(theirs.items(), key=lambda pair: (-pair[1][1], pair[1][0]))
    stuck = f", which stays stuck on {count - reached:.0f}" * int(reached < count)
    return Row(f"{count} ground states: {name}", peer + stuck, seconds, **ours)


def quimb_chain(state):
    first, *middle, last = state.tensors
    return qtn.MatrixProductState([first[0], *middle, last[..., 0]], shape="lpr")


def quimb_shot_seconds(state):
    return min(timed(list, quimb_chain(state).sample(20, seed=0))[0] for _ in range(2)) / 20


def shots(family, povm):
    space, (problem,) = hamiltonians(family | {"povm": povm}, 1)
    state, rng = ground_state(problem, space.sites).parts[0][1].state, np.random.default_rng(0)
    effects = space.povm.effects(space.sites)
    ours = in_python(lambda: MpsSampler(state, effects)(10_000, rng), repeats=2)[0]
    theirs = 10_000 * quimb_shot_seconds(state)
    return Row(f"10,000 {povm} shots of {space.sites} sites", "quimb, in the Z basis alone", theirs, **ours)


def rows(folder):
    for name, system in SYSTEMS.items():
        yield ground_states(name, *system)
    yield shots({"family": "xxz", "sites": 14}, "tetrahedral")
    yield shots({"family": "heisenberg-chain", "sites": 100}, "pauli6")
