"""Connected correlations, structure factors and staggered magnetisations, against plain sums over the pairs."""

from itertools import combinations

import numpy as np
import pytest

import qdist
from qdist.errors import QdistError
from qdist.mps.state import Mps
from qdist.properties.asked import Properties
from qdist.schema.geometry import Geometry, chain_edges, lattice_edges
from qdist.schema.povm import MISSING, make_povm
from qdist.schema.readout import Readout
from qdist.schema.space import RecordSpace
from qdist.shadows import drift, spatial
from qdist.shadows.estimator import ShadowEstimator
from tests.bases import haar, tokens
from tests.shadows.machine import detect
from tests.systems import draw, operator, outcome_probabilities, projector, random_vector

SQUARE = Geometry(sites=6, edges=lattice_edges(2, 3))
HEAVY_HEXAGON = Geometry(sites=13, edges=(*chain_edges(12), (0, 11), (4, 12)))
KET = random_vector(6, 3) + np.eye(64)[0b010101] + 0.6 * np.eye(64)[0b101010]
KET /= np.linalg.norm(KET)


def everything(letters):
    return {"connected": letters, "structure_factor": letters, "staggered": letters}


def space_of(geometry, povm="Z", **more):
    return RecordSpace(vocabulary=make_povm(povm, geometry.sites), geometry=geometry, **more)


def estimates_of(records, space, **asked):
    return ShadowEstimator(space, Properties.read(space.geometry, **asked))(records)


def exact(letters):
    """Of `KET` on `SQUARE`, from its matrices."""
    asked, points = Properties.read(SQUARE, **everything(letters)), np.array([(i % 3, i // 3) for i in range(6)])
    found = []
    for letter in letters:
        spins = np.array([operator([(site, "IXYZ".index(letter))], 6) @ KET for site in range(6)])
        means, signs = (spins @ KET.conj()).real, (-1) ** points.sum(1)
        connected = (spins.conj() @ spins.T).real - np.outer(means, means)
        by_step = [
            connected[(points - points[:, None] == step).all(2)].mean()
            for step in asked.named[0].places["displacements"]
        ]
        waves = np.exp(1j * asked.named[1].places["wavevectors"] @ points.T) @ spins
        squared = np.linalg.norm(signs @ spins / 6) ** 2
        found.append(np.hstack([by_step, np.linalg.norm(waves, axis=1) ** 2 / 6, signs @ means / 6, squared]))
    return np.mean(found, 0)


def flat(estimates):
    return np.array([np.hstack([getattr(one, field) for one in estimates.values()]) for field in ("value", "error")])


def assert_calibrated(found, truth):
    """No bias, and bars as large as the scatter, each within four of its standard errors over the experiments."""
    values, errors = np.swapaxes(found, 0, 1)
    scatter, count = values.std(0), len(values)
    assert (np.abs(values.mean(0) - truth) < 4 * scatter / count**0.5).all()
    assert np.sqrt((errors**2).mean(0)) / scatter == pytest.approx(1, abs=4 / (2 * count) ** 0.5)


@pytest.mark.parametrize("letters", ["Z", "XYZ"])
def test_a_states_values_are_those_of_its_matrices(letters):
    found = Properties.read(SQUARE, **everything(letters)).of_states([Mps.of_vectors(KET[None])], space_of(SQUARE))
    np.testing.assert_allclose(np.hstack(list(found.values()))[0], exact(letters), atol=1e-9)


@pytest.mark.parametrize(
    ("povm", "letters", "shots"), [("Z", "Z", 100), ("pauli6", "XYZ", 400), ("tetrahedral", "Y", 200)]
)
def test_estimates_have_no_bias_and_bars_as_large_as_their_scatter_with_tokens_missing(povm, letters, shots):
    rng, space = np.random.default_rng(0), space_of(SQUARE, povm)
    estimator = ShadowEstimator(space, Properties.read(SQUARE, **everything(letters)))
    records = draw(outcome_probabilities(projector(KET), space.povm.effects(6)), 250 * shots, rng)
    records[rng.random(records.shape) < np.linspace(0, 0.3, 6)] = MISSING
    assert_calibrated([flat(estimator(part)) for part in np.split(records, 250)], exact(letters))


def test_shots_in_haar_random_bases_count_by_their_settings():
    rng, space = np.random.default_rng(0), space_of(SQUARE, "haar")
    estimator = ShadowEstimator(space, Properties.read(SQUARE, **everything("Z")))
    bases, found = haar(5000, 6, rng).reshape(-1, 2, 2), []
    for _ in range(100):
        found.append(flat(estimator(tokens(KET[None], bases[rng.integers(len(bases), size=(150, 6))], 10, rng))))
    assert_calibrated(found, exact("Z"))
    with pytest.raises(QdistError, match="Pauli bases or many random ones"):
        estimator(tokens(KET[None], haar(2, 6, rng), 10, rng))


def test_misreading_and_loss_are_undone_within_bars_that_hold_the_calibrations_error():
    rng, flips, losses, found = (
        np.random.default_rng(0),
        np.tile([0.02, 0.08], (6, 1)),
        np.tile([0.05, 0.3], (6, 1)),
        [],
    )
    chances = outcome_probabilities(projector(KET), make_povm("Z", 6).effects(6))
    for records in np.split(draw(chances, 150 * 2000, rng), 150):
        lost = rng.binomial(300, losses)
        readout = Readout(
            shots=(300 - lost).tolist(), wrong=rng.binomial(300 - lost, flips).tolist(), lost=lost.tolist()
        )
        space = space_of(SQUARE, readout=readout)
        found.append(flat(estimates_of(detect(records, flips, losses, rng), space, **everything("Z"))))
    assert_calibrated(found, exact("Z"))


@pytest.mark.parametrize("spread", [0, 0.3])
def test_the_bar_of_a_drifting_order_parameter_is_the_scatter_of_its_jobs(spread):
    rng, space, signs = np.random.default_rng(0), space_of(SQUARE), np.arange(6) % 2
    is_ordered = rng.random((60, 200, 1)) < 0.5 + spread * rng.uniform(-1, 1, (60, 1, 1))
    bits = np.where(is_ordered, signs ^ rng.integers(2, size=(60, 200, 1)), rng.integers(2, size=(60, 200, 6)))
    records, squares = 4 + bits.reshape(-1, 6).astype(np.uint8), ((1 - 2 * (bits ^ signs)).mean(2) ** 2).mean(1)
    estimator = ShadowEstimator(space, Properties.read(SQUARE, **everything("Z")))
    jobs, found = drift.Jobs.of(estimator, [records], 200 * np.arange(60), len(records)), estimator(records)
    assert (drift.find_drift(estimator, jobs, found).chance < drift.FALSE_ALARMS) == bool(spread)
    if spread:
        widened = drift.with_drift(estimator, jobs, found, 0)["staggered_squared"]
        assert widened.error == pytest.approx(squares.std(ddof=1) / 60**0.5, rel=0.02)


def test_a_share_of_the_shots_gives_the_same_values_and_nearly_the_same_bars(monkeypatch):
    space = space_of(SQUARE)
    records = draw(outcome_probabilities(projector(KET), space.povm.effects(6)), 20_000, np.random.default_rng(0))
    whole = flat(estimates_of(records, space, **everything("Z")))
    monkeypatch.setattr(spatial, "_MOST_WORK", 0)
    monkeypatch.setattr(spatial, "_FEWEST_SHOTS", 4000)
    thinned = flat(estimates_of(np.array(sorted(records.tolist()), np.uint8), space, **everything("Z")))
    assert thinned[0] == pytest.approx(whole[0]) and thinned[1] == pytest.approx(whole[1], rel=0.1)


def test_two_patterns_on_a_heavy_hexagon_correlate_by_their_distance_on_the_graph():
    pattern = np.append(np.arange(12) % 2, 1)
    records = np.array([4 + pattern] * 300 + [5 - pattern] * 100, np.uint8)
    data = qdist.import_data({"records": records[None], "geometry": HEAVY_HEXAGON.model_dump_json()}, povm="Z")
    found = qdist.estimate(data, connected="Z", staggered="Z")
    assert found["distances"].tolist() == [1, 2, 3, 4, 5, 6, 7]
    assert found["connected"][0] == pytest.approx((-1.0) ** found["distances"] * 0.75 * 400 / 399)
    assert (found["staggered"].item(), found["staggered_squared"].item()) == pytest.approx((0.5, 1))
    assert found["staggered_error"].item() == pytest.approx((0.75 / 399) ** 0.5, rel=0.01)
    assert 0 < found["staggered_squared_error"].item() < 1 / 400


def test_a_triangular_array_with_rounded_positions_keeps_its_displacements_and_its_peak():
    rows, columns = np.divmod(np.arange(36), 6)
    points = 6.1 * np.column_stack([columns + rows / 2, rows * 0.75**0.5])
    geometry = Geometry(sites=36, positions=points.round(1).tolist())
    records = np.array([4 + ((columns - rows) % 3 == third) for third in range(3)] * 10, np.uint8)
    asked = Properties.read(geometry, connected="Z", structure_factor=["Z", "Z@4pi/3,0"])
    found = ShadowEstimator(space_of(geometry), asked)(records)
    steps, wavevectors = asked.named[0].places["displacements"], asked.named[1].places["wavevectors"]
    assert len(steps) == (11**2 - 1) // 2
    nearest = np.abs(np.linalg.norm(steps, axis=1) - 1) < 0.02
    assert found["connected"].value[nearest] == pytest.approx([-4 / 9 * 30 / 29] * 3)
    peak = found["structure_factor"].value[:-1].argmax()
    assert np.linalg.norm(wavevectors[peak]) == pytest.approx(4 * np.pi / 3, rel=0.02)
    assert found["structure_factor"].value[[peak, -1]] == pytest.approx(36 * 4 / 9, rel=0.01)


def test_scattered_atoms_share_displacements_of_whole_spacings():
    points = np.random.default_rng(0).uniform(0, 50, (60, 2))
    (item,) = Properties.read(Geometry(sites=60, positions=points.tolist()), connected="Z").named
    steps = item.places["displacements"]
    assert (steps == steps.round()).all() and len(steps) < len(item.sums.pairs) == 60 * 59 // 2


@pytest.mark.parametrize(
    ("geometry", "asked", "message"),
    [
        (HEAVY_HEXAGON, {"structure_factor": "Z"}, "needs the sites' positions"),
        (Geometry(sites=3, edges=((0, 1), (1, 2), (0, 2))), {"staggered": "Z"}, "loop of odd length"),
        (Geometry(sites=3, edges=((0, 1),)), {"staggered": "Z"}, "from site 0 to site 2"),
        (Geometry(sites=3), {"connected": "Z"}, "positions or edges"),
        (Geometry(sites=1), {"connected": "Z"}, "two sites or more"),
        (SQUARE, {"connected": "Z0"}, "by its axis"),
        (SQUARE, {"staggered": True}, "by its axis"),
        (SQUARE, {"structure_factor": "Z@pi"}, "kx and ky"),
        (SQUARE, {"structure_factor": "Z@pi/0,1"}, "kx and ky"),
        (SQUARE, {"staggered": "XZ"}, "needs X0"),
    ],
)
def test_a_quantity_with_no_meaning_is_refused(geometry, asked, message):
    with pytest.raises(QdistError, match=message):
        ShadowEstimator(space_of(geometry), Properties.read(geometry, **asked))


def test_a_pair_that_no_shot_measures_is_refused():
    data = qdist.import_data(np.array([[4, 5, 255], [255, 4, 5]] * 50), povm="Z")
    with pytest.raises(QdistError, match="too few of some pair"):
        qdist.estimate(data, structure_factor="Z@pi")


def test_the_checkerboard_of_256_atoms_is_a_direct_count(published):
    path = published / "rydberg-16x16" / "rate30.npz"
    data = qdist.import_data(path, povm="Z", settings={"one": -1, "geometry": "16x16"})
    found = qdist.estimate(data, **everything("Z"))
    spins = 1 - 2.0 * np.load(path)["records"].reshape(24, 500, 16, 16)
    squares = (spins * (-1) ** np.indices((16, 16)).sum(0)).mean((2, 3)) ** 2
    np.testing.assert_allclose(found["staggered_squared"][:, 0], squares.mean(1), atol=1e-9)
    np.testing.assert_allclose(found["staggered_squared_error"][:, 0], squares.std(1, ddof=1) / 500**0.5, rtol=0.04)
    waves = np.abs(np.fft.fft2(spins)) ** 2 / 256
    across, along = np.rint(found["wavevectors"] * 8 / np.pi).astype(int).T
    np.testing.assert_allclose(found["structure_factor"], waves.mean(1)[:, along, across], atol=1e-6)
    errors = waves.std(1, ddof=1)[:, along, across] / 500**0.5
    np.testing.assert_allclose(found["structure_factor_error"] ** 2, errors**2, rtol=0.01, atol=8 / 500**2)
    centred = spins - spins.mean(1, keepdims=True)
    (column,) = np.flatnonzero((found["displacements"] == [-3, 2]).all(1))
    products = (centred[:, :, :-2, 3:] * centred[:, :, 2:, :-3]).mean((2, 3))
    np.testing.assert_allclose(found["connected"][:, column], products.sum(1) / 499, atol=1e-9)


def test_the_bar_of_a_structure_factor_is_that_of_the_same_sum_written_out():
    rng, points = np.random.default_rng(1), np.random.default_rng(2).uniform(0, 30, (6, 2))
    space = space_of(Geometry(sites=6, positions=points.tolist()), "pauli6")
    records = draw(outcome_probabilities(projector(KET), space.povm.effects(6)), 20_000, rng)
    spacing = np.median(np.sort(np.linalg.norm(points - points[:, None], axis=2))[:, 1])
    phases = points @ [2 * np.pi / 3, -0.5] / spacing
    terms = [f"{np.cos(phases[i] - phases[j]) / 3:+.9f} X{i} X{j}" for i, j in combinations(range(6), 2)]
    found = estimates_of(records, space, observables="1" + "".join(terms), structure_factor="x@2pi/3,-0.5")
    assert found["structure_factor"].value == pytest.approx(found["observables"].value, abs=1e-6)
    assert found["structure_factor"].error == pytest.approx(found["observables"].error, rel=1e-3)
