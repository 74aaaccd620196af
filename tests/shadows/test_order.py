"""Shots from a table of counts come sorted, and nothing may take that for their order in time."""

import numpy as np
import pytest

import qdist
from qdist.training.batches import record_shares
from qdist.training.holdout import MAX_SHOTS, Holdout
from qdist.training.readers import Readers
from qdist.training.seen import MAX_SETTINGS, Seen
from qdist.training.settings import Training
from tests.shadows.machine import ASKED, STATE, SUBSYSTEMS, chances_of, measure, truth


def sorted_by(records, *keys):
    return records[np.lexsort(np.hstack(keys).T[::-1])]


@pytest.mark.parametrize(("zeros", "ones"), [(700, 300), (970, 30), (35, 15)])
def test_the_median_of_means_of_sorted_shots_is_their_mean(zeros, ones):
    records = np.repeat(np.uint8([[4], [5]]), [zeros, ones], 0)
    found = qdist.estimate(records, observables="Z0", settings={"median_of_means": 5})
    assert found["observables"][0, 0] == pytest.approx((zeros - ones) / (zeros + ones))


@pytest.mark.parametrize("groups", [4, 25])
def test_a_median_of_means_is_the_same_for_any_sorting_and_lies_within_its_bar(groups):
    rng = np.random.default_rng(0)
    records = measure(chances_of(STATE), rng.integers(27, size=20_000), rng)
    asked = {"observables": ASKED.observables, "subsystems": SUBSYSTEMS, "settings": {"median_of_means": groups}}
    by_basis, by_outcome = (
        qdist.estimate(sorted_by(records, *keys), **asked)
        for keys in ((records // 2, records % 2), (records % 2, records // 2))
    )
    plain = qdist.estimate(records, **asked | {"settings": {}})
    for name in ("observables", "entropies"):
        np.testing.assert_allclose(by_basis[name], by_outcome[name])
        assert (np.abs(by_basis[name] - truth(STATE)[name]) < 4 * by_basis[f"{name}_error"]).all()
        assert (by_basis[f"{name}_error"] < 1.5 * plain[f"{name}_error"]).all()


def test_a_table_with_a_row_for_each_shot_in_time_order_is_cut_into_consecutive_runs(tmp_path):
    bits = np.random.default_rng(3).integers(2, size=2000)
    (tmp_path / "shots.csv").write_text("\n".join(["basis,outcome", *(f"Z,{bit}" for bit in bits)]))
    dataset = qdist.import_data(tmp_path / "shots.csv", out=tmp_path / "data")
    found = qdist.estimate(dataset, observables="Z0", settings={"median_of_means": 5})
    assert found["observables"][0, 0] == pytest.approx(np.median(1 - 2 * bits.reshape(5, -1).mean(1)))


def test_the_jackknife_does_not_care_whether_settings_are_sorted():
    rng = np.random.default_rng(1)
    bases = np.repeat(rng.integers(3, size=(600, 8), dtype=np.uint8), 20, 0)
    records = 2 * bases + (bases < 2) * rng.integers(2, size=bases.shape, dtype=np.uint8)  # all spins up
    found = qdist.estimate(sorted_by(records, bases), observables="Z0", settings={"estimator": "inverse"})
    # Each setting gives 3 with chance 1/3, and otherwise 0. The bar itself has 63 degrees of freedom.
    assert found["observables_error"][0, 0] == pytest.approx(np.sqrt(2 / 600), rel=4 / 126**0.5)


def test_a_run_keeps_a_fair_sample_of_sorted_shots_and_settings(imported):
    records = np.random.default_rng(2).integers(6, size=(60_000, 12), dtype=np.uint8)
    dataset = imported(records=sorted_by(records, records // 2))
    held = Holdout(frozenset([0]), 0, 0).gather(dataset)
    for bases, count in ((held[0] // 2, MAX_SHOTS), (Seen.of(dataset, held, True).bases, MAX_SETTINGS)):
        assert len(bases) == count
        assert np.bincount(bases[:, 0]) / count == pytest.approx([1 / 3] * 3, abs=4 * np.sqrt(2 / 9 / count))


def test_each_batch_is_a_fair_sample_of_sorted_shots(imported):
    dataset = imported(records=np.repeat(np.uint8([[4], [5]]), 20_000, 0))
    batches = record_shares(Readers(dataset), Holdout(frozenset(), 0.1, 0), Training(batch=512, group=64))
    shares = [(next(batches).parts[0].records == 5).mean() for _ in range(50)]
    assert np.std(shares) == pytest.approx(0.5 / 512**0.5, rel=4 / 100**0.5)
