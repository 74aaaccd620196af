import tracemalloc
from itertools import combinations

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

import qdist
from qdist.shadows.estimator import ShadowEstimator
from qdist.uncertainty.familiarity import matches


def test_threads_and_shards_give_each_state_the_estimate_of_its_own_shots(imported, monkeypatch):
    monkeypatch.setattr("qdist.shadows.state_shots.usable_threads", lambda: 3)
    records, shots = (
        np.random.default_rng(0).integers(6, size=(4, 300_000, 3), dtype=np.uint8),
        [50, 300_000, 7, 250_000],
    )
    dataset = imported(records=records, shots=shots, conditions=np.arange(4))
    found = qdist.estimate(dataset)
    assert len(dataset.shards()) > 2
    for state, count in enumerate(shots):
        for name, expected in ShadowEstimator(dataset.space)(records[state, :count]).items():
            np.testing.assert_allclose(found[name][state], expected.value, rtol=1e-12)
            np.testing.assert_allclose(found[f"{name}_error"][state], expected.error, rtol=1e-12)


def test_a_long_observable_needs_no_memory_for_each_shot_of_a_shard(imported):
    dataset = imported(records=np.random.default_rng(0).integers(6, size=(100_000, 15), dtype=np.uint8))
    observable = " + ".join(f"Z{i} Z{j}" for i, j in combinations(range(15), 2))
    tracemalloc.start()
    qdist.estimate(dataset, observables=observable)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 105 * 100_000 * 8 / 2


@given(st.integers(0, 1000), st.integers(0, 3))
def test_known_conditions_are_found_as_by_comparing_all(seed, columns):
    rng = np.random.default_rng(seed)
    known, rows = rng.integers(-2, 3, (2, 12, columns)) * (1 + rng.choice([0, 4e-7, 1e-5], (2, 12, columns)))
    assert (matches(rows, known) >= 0).tolist() == [np.isclose(known, row, 1e-6, 0).all(1).any() for row in rows]
