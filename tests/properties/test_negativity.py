import numpy as np
import pytest

import qdist
from qdist.cli import main
from qdist.mps.state import Mps
from qdist.properties.asked import Properties
from qdist.shadows.estimator import ShadowEstimator
from tests.systems import PAULI6, chain_space, draw, outcome_probabilities, projector, random_vector, reduced

BELL = projector(np.array([1, 0, 0, 1]) / 2**0.5)
TRIALS = 200


def negativity(density, first, second):
    """From the trace norm of the partial transpose."""
    a, b = 2 ** len(first), 2 ** len(second)
    transposed = reduced(density, [*first, *second]).reshape(a, b, a, b).transpose(2, 1, 0, 3).reshape(a * b, -1)
    return (np.linalg.norm(transposed, "nuc") - 1) / 2


def werner(share):
    return share * BELL + (1 - share) * np.eye(4) / 4


def repeated(density, first, second, shots):
    sites, rng = int(np.log2(len(density))), np.random.default_rng(0)
    estimator = ShadowEstimator(chain_space(sites), Properties.read(sites, negativities=[[first, second]]))
    chances = outcome_probabilities(density, PAULI6)
    found = [estimator(draw(chances, shots, rng))["negativities"] for _ in range(TRIALS)]
    return np.ravel([one.value for one in found]), np.ravel([one.error for one in found])


@pytest.mark.parametrize(("first", "second"), [([0], [4]), ([3, 0], [1]), ([2], [4, 0, 1]), ([0, 2], [1, 3])])
def test_a_states_value_is_that_of_its_dense_partial_transpose(first, second):
    vector, asked = random_vector(5, 2), Properties.read(5, negativities=[[first, second]])
    found = asked.of_states([Mps.of_vectors(vector[None])], chain_space(5))["negativities"]
    assert found.item() == pytest.approx(negativity(projector(vector), first, second), abs=1e-9)


@pytest.mark.parametrize(
    ("density", "first", "second"),
    [
        (werner(0.6), [0], [1]),
        (projector(random_vector(2, 0)), [1], [0]),
        (np.kron(werner(0.9), np.eye(2) / 2), [0], [2, 1]),
    ],
)
def test_the_bars_of_an_entangled_state_are_neither_narrow_nor_wide(density, first, second):
    values, errors = repeated(density, first, second, 20_000)
    pulls = (values - negativity(density, first, second)) / errors
    assert abs(pulls.mean()) < 4 / TRIALS**0.5
    assert pulls.std() == pytest.approx(1, abs=4 / (2 * TRIALS) ** 0.5)


@pytest.mark.parametrize("sites", [2, 3, 4])
def test_shot_noise_shows_no_entanglement_in_a_product_state(sites):
    vector = np.kron(random_vector(1, 0), random_vector(sites - 1, 1))
    values, errors = repeated(projector(vector), [0], list(range(1, sites)), 5000)
    assert (values > 2 * errors).mean() < 0.05


def test_entanglement_too_weak_to_resolve_is_within_the_bar():
    values, errors = repeated(werner(0.36), [0], [1], 2000)
    assert (abs(values - 0.02) < 2 * errors).mean() > 0.92
    assert errors.mean() < 2 * repeated(werner(0.6), [0], [1], 2000)[1].mean()


def test_the_flag_reaches_a_file_and_one_basis_is_refused(tmp_path, imported, refused):
    records = draw(outcome_probabilities(werner(0.8), PAULI6), 20_000, np.random.default_rng(1))
    data = imported(records=records[None], povm="pauli6")
    assert main(["estimate", str(data.path), "--negativity", "0:1", "--out", str(tmp_path / "found.npz")]) == 0
    found = np.load(tmp_path / "found.npz")
    assert found["negativities"].item() == pytest.approx(0.35, abs=4 * found["negativities_error"].item())
    assert found["negativity_subsystems"].tolist() == ["0 : 1"]
    only_z = imported("z", records=records[(records > 3).all(1)][None], povm="pauli6")
    assert "N(0 : 1)" in refused("estimate", only_z.path, "--negativity", "0:1", "--out", tmp_path / "z.csv")
    with pytest.raises(qdist.QdistError, match="different site"):
        qdist.estimate(data, negativities="0:0")


def test_members_that_are_all_separable_do_not_make_a_bar_of_zero():
    records = draw(outcome_probabilities(werner(0), PAULI6), 1500, np.random.default_rng(2))
    found = qdist.train(qdist.import_data(records), settings={"train.steps": 16}).predict(negativities="0:1")
    assert found["negativities"].item() == 0
    assert 0.01 < found["negativities_error"].item() < 0.1
