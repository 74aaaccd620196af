"""The estimator beside PennyLane's, whose time is scaled up from 40 pairs."""

import numpy as np

from benchmarks.harness import run_peer
from benchmarks.speed.measuring import Row, in_python
from qdist.properties.asked import Properties
from qdist.shadows.estimator import ShadowEstimator
from qdist.spins.recipe import Recipe


def compare(folder, sites, shots):
    rng, space = np.random.default_rng(0), Recipe.of({"family": "ising", "sites": sites}).space
    records, upper = rng.integers(6, size=(shots, sites), dtype=np.uint8), np.transpose(np.triu_indices(sites, 1))
    pairs = upper[rng.choice(len(upper), 40, replace=False)]
    np.save(path := str(folder / "records.npy"), records)
    averages, entropies, correlations = run_peer("pennylane==0.45.1", "pennylane_pairs.py", [path, pairs.tolist()])
    ours, found = in_python(ShadowEstimator(space, estimator="inverse"), records, repeats=3)
    np.testing.assert_allclose(found["correlation"].value[tuple(pairs.T)], correlations, atol=1e-12)
    whole, about = (averages + entropies) * len(upper) / len(pairs), f"{shots:,} shots of {sites} sites"
    yield Row(f"all pairs' correlations and entropies, {about}", "PennyLane", whole, **ours)
    named = Properties.read(sites, observables=[f"X{i} X{j} + Y{i} Y{j} + Z{i} Z{j}" for i, j in pairs])
    ours, found = in_python(ShadowEstimator(space, named, "inverse"), records, repeats=3)
    np.testing.assert_allclose(found["observables"].value / 3, correlations, atol=1e-12)
    yield Row(f"40 observables, {about}", "PennyLane", averages, **ours)


def rows(folder):
    yield from compare(folder, 12, 2000)
    yield from compare(folder, 120, 20_000)
