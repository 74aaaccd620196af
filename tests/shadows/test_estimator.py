import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from qdist import QdistError
from qdist.properties.asked import Properties
from qdist.schema.estimate import stack
from qdist.schema.pauli import PauliSum
from qdist.schema.readout import Readout
from qdist.shadows.counting import pair_counts
from qdist.shadows.estimator import ShadowEstimator
from tests.systems import (
    PAULI6,
    SIGMA,
    chain_space,
    dense,
    draw,
    outcome_probabilities,
    projector,
    random_vector,
    reduced,
)

DENSITY = 0.8 * projector(random_vector(3, 5)) + 0.2 * projector(random_vector(3, 6))
SUM = "0.5 X0 Y1 - Y1 + 2 Y1 Z2 + X0 Y1 Z2 + 0.25"
NAMED = Properties.read(3, observables=[SUM], subsystems=[[2, 0], [0, 1, 2]])


def purity(sites):
    return np.trace(np.linalg.matrix_power(reduced(DENSITY, sites), 2)).real


@given(st.integers(1, 5000), st.integers(2, 7), st.integers(1, 7), st.integers(0, 99))
def test_bit_counting_equals_the_product_of_one_hot_matrices(shots, sites, highest, seed):
    symbols = np.random.default_rng(seed).integers(0, highest, (shots, sites), np.uint8)
    one_hot = np.eye(7)[symbols].reshape(shots, -1)
    product = (one_hot.T @ one_hot).reshape(sites, 7, sites, 7).transpose(0, 2, 1, 3)
    np.testing.assert_array_equal(pair_counts(symbols, 7), product[np.triu_indices(sites, 1)])


def test_the_inverse_estimator_is_the_papers_equations_9_and_10():
    records = draw(outcome_probabilities(DENSITY, PAULI6), 60, np.random.default_rng(0))
    snapshots = np.array([np.kron(9 * PAULI6[a] - np.eye(2), 9 * PAULI6[b] - np.eye(2)) for a, _, b in records])
    overlaps = np.einsum("mij,nji->mn", snapshots, snapshots).real
    found = ShadowEstimator(chain_space(3), estimator="inverse")(records)
    assert found["correlation"].value[0, 2] == pytest.approx(
        np.trace(snapshots.mean(0) @ sum(np.kron(s, s) for s in SIGMA[1:])).real / 3
    )
    assert found["purity"].value[0, 2] == pytest.approx((overlaps.sum() - overlaps.trace()) / (60 * 59))


@pytest.mark.parametrize(
    ("povm", "estimator"), [("pauli6", "matching"), ("pauli6", "inverse"), ("tetrahedral", "matching")]
)
def test_estimates_are_unbiased_and_their_errors_are_their_spread(povm, estimator):
    space, rng, repeats = chain_space(3, povm), np.random.default_rng(1), 400
    experiments = draw(outcome_probabilities(DENSITY, space.povm.effects(3)), repeats * 3000, rng).reshape(
        repeats, -1, 3
    )
    pairs, named = (stack(list(map(ShadowEstimator(space, p, estimator), experiments))) for p in (Properties(), NAMED))
    exact_correlation = np.trace(DENSITY @ dense(PauliSum.parse("X0 X2 + Y0 Y2 + Z0 Z2"), 3)).real / 3
    for found, name, index, exact in [
        (pairs, "correlation", (0, 2), exact_correlation),
        (pairs, "purity", (0, 1), purity([0, 1])),
        (pairs, "purity", (1, 1), purity([1])),
        (pairs, "renyi2", (1, 2), -np.log(purity([1, 2]))),
        (named, "observables", (0,), np.trace(DENSITY @ dense(PauliSum.parse(SUM), 3)).real),
        (named, "entropies", (0,), -np.log(purity([0, 2]))),
        (named, "entropies", (1,), -np.log(purity([0, 1, 2]))),
    ]:
        values, errors = found[name].value[:, *index], found[name].error[:, *index]
        assert abs(values.mean() - exact) < 4 * values.std() / repeats**0.5, name
        assert np.sqrt(np.mean(errors**2)) / values.std() == pytest.approx(1, abs=4 / (2 * repeats) ** 0.5), name


def test_errors_stay_right_when_many_shots_share_a_setting():
    rng, estimator, pulls = (
        np.random.default_rng(2),
        ShadowEstimator(chain_space(3), Properties.read(3, observables="X0 Y1 - Y1")),
        [],
    )
    probabilities, exact = (
        outcome_probabilities(DENSITY, PAULI6),
        np.trace(DENSITY @ dense(PauliSum.parse("X0 Y1 - Y1"), 3)).real,
    )
    for _ in range(300):
        settings = [(0, 1, 2), *rng.integers(3, size=(8, 3))]
        shots = [
            2 * np.array(s, np.uint8) + draw(probabilities[np.ix_(*[[2 * b, 2 * b + 1] for b in s])], 50, rng)
            for s in settings
        ]
        found = estimator(np.concatenate(shots))
        pulls.append((found["observables"].value[0] - exact) / found["observables"].error[0])
    assert np.std(pulls) == pytest.approx(1, abs=4 / 600**0.5)


def test_tallies_add():
    records, estimator = (
        draw(outcome_probabilities(DENSITY, PAULI6), 900, np.random.default_rng(3)),
        ShadowEstimator(chain_space(3), NAMED),
    )
    in_parts = estimator.finish(
        estimator.tally(records[:100]) + estimator.tally(records[100:]), np.split(records, [500])
    )
    for name, whole in estimator(records).items():
        np.testing.assert_allclose(in_parts[name].value, whole.value)
        np.testing.assert_allclose(in_parts[name].error, whole.error)


def test_a_missing_token_removes_its_site_from_that_shot_only():
    records, estimator = (
        draw(outcome_probabilities(DENSITY, PAULI6), 900, np.random.default_rng(4)),
        ShadowEstimator(chain_space(3)),
    )
    lossy = records.copy()
    lossy[:300, 0] = 255
    found = estimator(lossy)["correlation"].value
    assert found[0, 1] == pytest.approx(estimator(records[300:])["correlation"].value[0, 1])
    assert found[1, 2] == pytest.approx(estimator(records)["correlation"].value[1, 2])


def test_shots_that_all_agree_still_have_an_error():
    found = ShadowEstimator(chain_space(2, "Z"))(np.tile(np.uint8([4, 5]), (100, 1)))
    assert found["one_site"].value.tolist() == [1, -1]
    assert found["two_site"].value[0, 1] == -1
    assert 0.01 < found["two_site"].error[0, 1] < 0.03


def test_a_noisy_purity_never_makes_an_entropy_nan():
    rng = np.random.default_rng(5)
    found = ShadowEstimator(chain_space(30), estimator="inverse")(rng.integers(6, size=(20, 30), dtype=np.uint8))
    assert found["purity"].value.min() < 0
    assert np.isfinite(found["renyi2"].value).all()


def test_what_the_bases_cannot_determine_is_refused():
    with pytest.raises(QdistError, match="cannot determine X0 Z1"):
        ShadowEstimator(chain_space(2, "Z"), Properties.read(2, observables="X0 Z1"))
    with pytest.raises(QdistError, match="informationally complete"):
        ShadowEstimator(chain_space(2, "Z"), Properties.read(2, subsystems=["0"]))
    estimator = ShadowEstimator(chain_space(2), Properties.read(2, observables="X0 Y1"))
    with pytest.raises(QdistError, match="no shot measures the observable 'X0 Y1'"):
        estimator.require_determined(estimator(np.uint8([[0, 0], [2, 2], [4, 5]])))


def test_the_inverse_estimator_refuses_biased_bases():
    records = np.random.default_rng(6).choice(6, (2000, 2), p=[0.1, 0.1, 0.1, 0.1, 0.3, 0.3]).astype(np.uint8)
    with pytest.raises(QdistError, match="uniformly random"):
        ShadowEstimator(chain_space(2), estimator="inverse")(records)


@pytest.mark.parametrize("readout", [None, Readout(shots=[[90, 70]] * 4, wrong=[[3, 6]] * 4, lost=[[10, 30]] * 4)])
def test_all_pairs_in_a_fixed_basis_are_what_their_whole_tables_give(readout):
    rng, space = np.random.default_rng(0), chain_space(4, "XZYZ").model_copy(update={"readout": readout})
    records = np.where(rng.random((200, 4)) < 0.2, 255, [0, 4, 2, 4] + (rng.random((200, 4)) < 0.2)).astype(np.uint8)
    records[:100, 0] = records[100:, 1] = 255
    estimator = ShadowEstimator(space, exact_readout=True)
    found = estimator.columns(tally := estimator.tally(records), ())
    for table in estimator.tables(tally):
        for name, quantity in table.quantities:
            np.testing.assert_allclose([found[name].value, found[name].error], quantity[:2], atol=1e-12)
    assert np.isnan(found["two_site"].value).tolist() == [True] + [False] * 5
