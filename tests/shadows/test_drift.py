"""Where the state changes from job to job, the bars come from the jobs' scatter; and only there."""

import numpy as np
import pytest

import qdist
from qdist.properties.asked import Properties
from qdist.shadows import drift
from qdist.shadows.estimator import ShadowEstimator
from tests.shadows.machine import ASKED, STATE, chances_of, measure, pulls, truth
from tests.systems import chain_space, projector, random_vector

OTHER = projector(random_vector(3, 12))
CHANCES = np.array([chances_of(STATE), chances_of(OTHER)])
EXACT = truth(0.7 * STATE + 0.3 * OTHER)
DESIGNS = {
    "files of random settings": [(1000, None)] * 12,
    "few and unequal": [(8000, None), (200, None), (3000, None), (1, None), (1000, None), (4000, None)],
    "each setting once": [(700, setting) for setting in range(27)],
}


def run_jobs(design, spread, rng):
    """Each job measures its own mixture of the two states."""
    jobs = []
    for shots, setting in design:
        share = 0.3 + spread * rng.uniform(-1, 1)
        settings = rng.integers(27, size=shots) if setting is None else np.full(shots, setting)
        jobs.append(measure(np.tensordot([1 - share, share], CHANCES, 1), settings, rng))
    return jobs


def drifted(results):
    return any("drifted" in note for note in results.notes)


@pytest.mark.parametrize("spread", [0, 0.3])
@pytest.mark.parametrize("design", DESIGNS)
def test_bars_cover_with_and_without_drift(design, spread):
    rng, repeats, found, alarms = np.random.default_rng(0), 100, [], 0
    estimators = [ShadowEstimator(chain_space(3), asked) for asked in (ASKED, Properties())]
    for _ in range(repeats):
        parts, row = run_jobs(DESIGNS[design], spread, rng), {}
        records, starts = np.concatenate(parts), np.cumsum([0, *map(len, parts[:-1])])
        for estimator in estimators:
            jobs, estimates = drift.Jobs.of(estimator, [records], starts, len(records)), estimator(records)
            evidence = drift.find_drift(estimator, jobs, estimates)
            if evidence.chance < drift.FALSE_ALARMS:
                alarms += 1
                estimates = drift.with_drift(estimator, jobs, estimates, evidence.offset_variance)
            row |= estimates
        found.append(row)
    assert alarms > 1.8 * repeats if spread else alarms <= 8
    for name, scores in pulls(found, EXACT).items():
        assert (np.abs(scores) < 2).mean() > 0.95 - 3.5 * np.sqrt(0.95 * 0.05 / repeats), name
        # Too wide fails too: for a Gaussian the median is 0.67, and Student's factor for few jobs lowers it.
        assert 0.3 < np.median(np.abs(scores)) < 0.67 + 4 * 0.79 / repeats**0.5, name


def test_equal_jobs_get_the_standard_error_of_their_means():
    rng = np.random.default_rng(1)
    means = rng.normal(0.4, 0.1, 60)
    bits = rng.random((60, 500)) > (1 + means[:, None]) / 2
    between = np.zeros((60, 500), bool)  # jobs in another basis, which tell where one job ends
    records = np.stack([4 + bits, between], 1).reshape(-1, 1).astype(np.uint8)
    found, seen = qdist.estimate(records, observables="Z0"), 1 - 2 * bits.mean(1)
    assert drifted(found)
    assert found["observables"][0, 0] == pytest.approx(seen.mean())
    assert found["observables_error"][0, 0] == pytest.approx(seen.std(ddof=1) / 60**0.5, rel=0.01)


@pytest.mark.parametrize("spread", [0, 0.1])
def test_drift_of_one_distant_pairs_correlation_is_found_among_all_pairs(spread):
    rng = np.random.default_rng(2)
    bits = rng.integers(2, size=(30, 400, 40), dtype=np.uint8)
    disagree = 0.2 + spread * rng.uniform(-1, 1, (30, 1))
    bits[..., 31] = bits[..., 4] ^ (rng.random((30, 400)) < disagree)
    records = (2 * (np.arange(30, dtype=np.uint8) % 3)[:, None, None] + bits).reshape(-1, 40)
    found = qdist.estimate(records)
    assert drifted(found) == bool(spread)
    expected = np.sqrt(4 * spread**2 / 3 / 30 + (1 - 0.6**2) / len(records))
    assert found["correlation_error"][0, 4, 31] == pytest.approx(expected, rel=0.4 if spread else 0.03)


@pytest.mark.parametrize("by", ["basis", "outcome", "count"])
def test_a_table_of_counts_does_not_drift_however_its_rows_are_sorted(by, tmp_path):
    records = np.concatenate(run_jobs([(3000, setting) for setting in range(27)], 0, np.random.default_rng(3)))
    rows, counts = np.unique(records, axis=0, return_counts=True)
    table = [
        {"basis": "".join("XYZ"[token // 2] for token in row), "outcome": "".join(map(str, row % 2)), "count": count}
        for row, count in zip(rows, counts, strict=True)
    ]
    lines = [",".join(map(str, row.values())) for row in sorted(table, key=lambda row: row[by])]
    (tmp_path / "counts.csv").write_text("\n".join(["basis,outcome,count", *lines]))
    found = qdist.estimate(qdist.import_data(tmp_path / "counts.csv", out=tmp_path / "data"))
    assert not drifted(found)
    np.testing.assert_allclose(found["purity_error"][0], ShadowEstimator(chain_space(3))(records)["purity"].error)


def test_jobs_in_one_basis_are_told_apart_by_the_entries_of_their_file():
    ones = np.array([100, 160, 90, 140, 120, 70])
    found = qdist.estimate([{"basis": "Z", "counts": {"0": 500 - int(n), "1": int(n)}} for n in ones])
    means = 1 - ones / 250
    assert drifted(found)
    student = 2.571 / 2  # for five degrees of freedom
    assert found["one_site_error"][0, 0] == pytest.approx(student * means.std(ddof=1) / 6**0.5, rel=0.01)
