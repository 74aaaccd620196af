"""Observables of very many terms, and all pairs of very many sites."""

import json
import tracemalloc
from itertools import product

import numpy as np
import pytest

import qdist
from qdist.mps.state import Mps
from qdist.properties.asked import Properties
from qdist.properties.fidelity import Fidelity
from qdist.properties.observable import MAX_TERMS, Observable
from qdist.schema.pauli import PauliSum
from qdist.schema.readout import Readout
from qdist.shadows.estimator import ShadowEstimator
from tests.shadows.machine import KET, STATE, chances_of, detect, measure
from tests.systems import chain_space, operator, projector, random_vector


def every_string(weights, sites):
    strings = product(range(4), repeat=sites)
    return PauliSum.of((w, [f for f in enumerate(axes) if f[1]]) for w, axes in zip(weights, strings, strict=True))


def peak_bytes(work):
    tracemalloc.start()
    found, peak = work(), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return found, peak


@pytest.mark.parametrize("estimator", ["matching", "inverse"])
@pytest.mark.parametrize("compiled", [False, True])
def test_a_sum_of_terms_has_the_value_and_error_that_their_joint_table_gives(compiled, estimator, monkeypatch):
    monkeypatch.setattr("qdist.shadows.observables._FEW_FACTORS", 0 if compiled else 1000)
    rng, target = np.random.default_rng(0), Fidelity.read(KET, 3)[0]
    readout = Readout(shots=[(900, 700)] * 3, wrong=[(20, 50), (5, 9), (40, 30)], lost=[(100, 300)] * 3)
    records = detect(measure(chances_of(STATE), rng.integers(27, size=5000), rng), readout.flips, readout.losses, rng)
    asked = Properties((Observable(PauliSum.parse("2")), Observable(every_string(target.weights, 3)), target))
    found = ShadowEstimator(chain_space(3).model_copy(update={"readout": readout}), asked, estimator)(records)
    np.testing.assert_allclose(found["observables"].value, [2, *found["fidelities"].value])
    np.testing.assert_allclose(found["observables"].error, [0, *found["fidelities"].error], rtol=1e-3)


def test_the_longest_observable_has_the_mean_and_error_of_its_values_shot_by_shot():
    rng, shots = np.random.default_rng(1), 500
    bits = (rng.random((shots, 16)) < 0.1).astype(np.uint8)
    coefficients = np.zeros(1 << 16)
    coefficients[1 : MAX_TERMS + 1] = rng.uniform(0, 1, MAX_TERMS)
    strings = ([(site, 3) for site in range(16) if number >> site & 1] for number in range(1 << 16))
    observable = PauliSum.of(zip(coefficients, strings, strict=True))
    energies = coefficients.reshape([2] * 16)
    for _ in range(16):  # the Walsh–Hadamard transform gives the observable's value for every outcome
        energies = np.tensordot(energies, [[1, 1], [1, -1]], (0, 0))
    values = energies[tuple(bits.T[::-1])]
    found, peak = peak_bytes(lambda: qdist.estimate(4 + bits, observables=[observable]))
    assert found["observables"][0, 0] == pytest.approx(values.mean())
    assert found["observables_error"][0, 0] == pytest.approx(values.std() / shots**0.5, rel=1e-3)
    assert peak < 2000 * MAX_TERMS


def test_a_state_gives_many_strings_at_once_as_its_dense_matrix_does():
    vectors = np.linalg.qr(np.transpose([random_vector(5, 0), random_vector(5, 1)]))[0].T
    density, observable = sum(map(projector, vectors)) / 2, every_string(np.ones(4**5), 5)
    exact = [np.vdot(operator(string, 5), density).real for _, string in observable.terms]
    np.testing.assert_allclose(Mps.of_vectors(vectors).expectations(observable), exact, atol=1e-12)


@pytest.mark.parametrize("settings", [{}, {"median_of_means": 5}, {"estimator": "inverse"}])
def test_work_that_is_cut_into_pieces_gives_the_same(settings, imported, monkeypatch):
    rng = np.random.default_rng(2)
    bases = np.repeat(rng.integers(3, size=(60, 1, 6)), 50, 1)
    drifting = rng.random(bases.shape) < rng.uniform(0.2, 0.8, (60, 1, 1))
    dataset = imported(records=(2 * bases + drifting).reshape(-1, 6))
    named = {"observables": "X0 + Z1 Z2", "subsystems": ["0,1", "2", "3,4"], "mutual": ["0:5"], "densities": ["4"]}
    whole = [qdist.estimate(dataset, settings=settings, **asked) for asked in ({}, named)]
    monkeypatch.setattr("qdist.shadows.groups._CELLS", 500)
    monkeypatch.setattr("qdist.shadows.estimator._PAIRS_AT_ONCE", 4)
    for expected, asked in zip(whole, ({}, named), strict=True):
        for name, values in qdist.estimate(dataset, settings=settings, **asked).items():
            np.testing.assert_allclose(values, expected[name], atol=1e-12, err_msg=name)


def test_all_pairs_of_many_sites_take_little_more_memory_than_their_counts(imported):
    dataset = imported(records=np.random.default_rng(3).integers(6, size=(200, 400), dtype=np.uint8))
    qdist.estimate(np.uint8([[0, 5], [1, 4]]))  # what is loaded once does not count
    counts, results = 49 * 4 * 400**2 / 2, 6 * 8 * 400**2
    assert peak_bytes(lambda: qdist.estimate(dataset))[1] < counts + 4 * results


def test_a_result_that_cannot_fit_is_refused_before_the_work(imported, refused, tmp_path):
    records = np.random.default_rng(4).integers(6, size=(100, 2, 1000), dtype=np.uint8)
    dataset = imported(records=records, conditions=np.arange(100))
    assert "83 states at a time" in refused("estimate", dataset.path, "--out", tmp_path / "all.npz")


def test_a_large_result_is_written_to_json_row_by_row(tmp_path):
    found = qdist.estimate(np.random.default_rng(5).integers(6, size=(30, 120), dtype=np.uint8))
    peak = peak_bytes(lambda: found.write(tmp_path / "all.json"))[1]
    written = json.loads((tmp_path / "all.json").read_text())
    for name, values in found.items():
        np.testing.assert_array_equal(np.array(written[name], float), values)
    assert peak < sum(values.nbytes for values in found.values())
