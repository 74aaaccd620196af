"""Ground states, shots and shadows beside block2, quimb and PennyLane, all on one thread.

python -m benchmarks.simulation
"""

import tempfile
from pathlib import Path

import numpy as np
import quimb.tensor as qtn
import torch
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table, run_peer, timed
from qdist.mps.sampling import MpsSampler
from qdist.shadows.estimator import ShadowEstimator
from qdist.spins.ground_state import ground_state
from qdist.spins.recipe import Recipe


def quimb_shots(state, shots, rng):
    """Its sampler measures Z, so each shot first turns every site into a random basis."""
    first, *middle, last = state.tensors
    mps = qtn.MatrixProductState([first[0], *middle, last[..., 0]], shape="lpr").astype("complex128")
    turns = np.array([[[1, 1], [1, -1]], [[1, -1j], [1, 1j]], [[2**0.5, 0], [0, 2**0.5]]]) / 2**0.5
    for _ in range(shots):
        turned = mps.copy()
        for site in range(mps.L):
            turned.gate_(turns[rng.integers(3)], site, contract=True)
        turned.sample_configuration(seed=rng, info={"cur_orthog": (0, 0)})
    return mps


def compare(sites, chains):
    recipe = Recipe.of(
        {"family": "heisenberg-chain", "sites": sites, "seed": 2027, "conditions": {"train": chains, "test": 0}}
    )
    couplings, rng, effects = recipe.draw_conditions()[0], np.random.default_rng(0), recipe.space.povm.effects(sites)
    ground_state(recipe.family.hamiltonian(couplings[0]), sites)
    ours = [timed(ground_state, recipe.family.hamiltonian(row), sites) for row in couplings]
    question = [(row.tolist(), state.energy) for row, (_, state) in zip(couplings, ours, strict=True)]
    first, theirs, stuck, never = np.mean(run_peer("block2==0.5.4", "block2_chains.py", question), 0)
    note = f"its first try takes {first:.2g} s and sticks on {stuck:.0%} of {chains} chains; {never:.0%} stay stuck"
    yield f"ground state, {sites} sites", "block2", np.mean([seconds for seconds, _ in ours]), theirs, note

    states, seconds = [state.parts[0][1].state for _, state in ours], np.zeros(3)
    MpsSampler(states[0], effects)(10, rng)
    quimb_shots(states[0], 1, rng)
    for state in states:
        mine, records = timed(lambda state: MpsSampler(state, effects)(10_000, rng), state)
        turned, mps = timed(quimb_shots, state, 10, rng)
        seconds += mine, turned * 1000, timed(list, mps.sample(10, seed=rng))[0] * 1000
    mine, turned, plain = seconds / chains
    yield (
        f"10,000 Pauli-6 shots, {sites} sites",
        "quimb",
        mine,
        turned,
        f"in the Z basis alone it takes {plain:.3g} s",
    )

    estimator, upper = ShadowEstimator(recipe.space, estimator="inverse"), np.transpose(np.triu_indices(sites, 1))
    estimator(records)
    mine, found = min((timed(estimator, records) for _ in range(3)), key=lambda result: result[0])
    pairs = upper[rng.choice(len(upper), 40, replace=False)]
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := str(Path(folder, "records.npy")), records)
        *parts, correlations = run_peer("pennylane==0.45.1", "pennylane_pairs.py", [path, pairs.tolist()])
    np.testing.assert_allclose(found["correlation"][tuple(pairs.T)], correlations, atol=1e-12)
    many = np.tile(records, (100, 1))
    note = f"scaled from 40 pairs; qdist does a million shots in {timed(ShadowEstimator(recipe.space), many)[0]:.2f} s"
    yield (f"all pairs of 10,000 shots, {sites} sites", "PennyLane", mine, sum(parts) * len(upper) / len(pairs), note)


if __name__ == "__main__":
    torch.set_num_threads(1)
    threadpool_limits(1)
    rows = (row for sites, chains in ((20, 3), (100, 12)) for row in compare(sites, chains))
    print_table(
        ["work", "peer", "qdist, s", "peer, s", "ratio", "note"],
        (
            (work, peer, float(ours), float(theirs), f"{theirs / ours:,.1f}", note)
            for work, peer, ours, theirs, note in rows
        ),
    )
