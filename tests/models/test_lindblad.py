"""`lindblad` on what a laboratory has: mixed states, one loss rate, shot noise and a rough calibration."""

from functools import cache

import numpy as np
import pytest
import qutip

import qdist
from qdist.formats.wigner import Conventions, read_maps
from qdist.models.maps.base import Fiducials
from qdist.models.maps.lindblad.learning import learn_channel
from qdist.models.maps.lindblad.pairs import Evidence
from qdist.schema.maps import Grid, Maps, MapSpace
from tests.bosons.cavities import AXIS, KERR, cat, deviations, displaced_thermal, evolved, exact, fock_mixture, measured

RATE, SHOTS = 0.2, 2000
APPARATUS = {"contrast": 0.8, "offset": 0.02}
COMMON = {"q": AXIS, "p": AXIS, "rates": [RATE], "shots": SHOTS}


@cache
def exact_pairs(sign=-1, kerr=0.5):
    """Of imperfectly prepared coherent states, with H times `sign` on the way back."""
    rows = []
    for alpha in np.linspace(0.5, 1.2, 6) * np.exp(2.4j * np.arange(6)):
        start = displaced_thermal(0.03, alpha, 12)
        for tau in (0.5, 1):
            end = evolved(evolved(start, tau / 2, RATE, kerr=kerr), tau / 2, RATE, sign, kerr)
            rows.append((qutip.wigner(end, AXIS, AXIS)[None], qutip.wigner(start, AXIS, AXIS), tau))
    return tuple(map(np.array, zip(*rows, strict=True)))


def measured_pairs(rng, shots=SHOTS, apparatus=APPARATUS, **lab):
    noisy, reference, tau = exact_pairs(**lab)
    reference = measured(reference[::2], shots, rng, **apparatus).repeat(2, 0)
    return {"noisy": measured(noisy, shots, rng, **apparatus), "reference": reference, "tau": tau, "time": 0}


def imported(folder, pairs, **settings):
    np.savez(folder / "pairs.npz", **pairs, **COMMON)
    return qdist.import_data(folder / "pairs.npz", settings={"hamiltonian": KERR} | settings)


def lab_map(state, time, rate=RATE, apparatus=APPARATUS):
    wigner = measured(
        qutip.wigner(evolved(state, time, rate), AXIS, AXIS), SHOTS, np.random.default_rng(1), **apparatus
    )
    return COMMON | {"wigner": wigner, "time": time}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return qdist.train(imported(tmp_path_factory.mktemp("lab"), measured_pairs(np.random.default_rng(0))))


def test_one_loss_rate_gives_a_channel_without_memory_and_the_calibration(run):
    found = qdist.parameters(run)
    assert list(found["noise_terms"]) == ["κ D[a]", "κ D[a†]", "κ D[n]", "κ D[a²]"]
    for name, truth in ({"noise_rates": [1, 0, 0.05, 0], "coefficients": [0, 0]} | APPARATUS).items():
        assert (np.abs(found[name] - truth) < 4 * found[f"{name}_error"]).all(), name
        assert found[f"{name}_error"].max() < 0.06
    assert len(found.plot().axes) == 2


def test_rates_are_unbiased_and_their_bars_are_their_scatter():
    space, pulls = MapSpace(grid=Grid(q=(-4, 4, 32), p=(-4, 4, 32)), rates=(RATE,), shots=300), []
    for seed in range(8):
        pairs = measured_pairs(np.random.default_rng(seed), 300, {})
        fiducials = Fiducials(Maps(space, pairs["noisy"], pairs["tau"], True), pairs["reference"], 0 * pairs["tau"])
        found = learn_channel(KERR, Evidence(fiducials, 10, True), None)
        pulls.append((found.estimate[:4] - [1, 0, 0.05, 0]) / np.linalg.norm(found.deviations, axis=0)[:4])
    assert np.abs(np.mean(pulls, 0)).max() < 3.5 / 8**0.5
    assert np.square(pulls).mean() ** 0.5 == pytest.approx(1, abs=3 / (2 * 16) ** 0.5)  # the four go in pairs


@pytest.mark.parametrize(
    "state",
    [cat(1.4, 0.6), displaced_thermal(0.15, 1), fock_mixture({0: 0.15, 1: 0.85})],
    ids=["dephased cat", "thermal", "impure photon"],
)
def test_mixed_states_stay_mixed_and_bars_grow_as_the_loss_hides_them(run, state):
    bars = []
    for time in (0.3, 2, 8):
        ideal, cleaned = evolved(state, time, 0), run.mitigate(lab_map(state, time))
        assert max(map(abs, deviations(cleaned, exact(ideal)).values())) < 3.5
        assert (np.abs(cleaned["wigner"] - qutip.wigner(ideal, AXIS, AXIS)) < 2 * cleaned["wigner_error"]).mean() > 0.9
        assert time == 8 or not cleaned["unfamiliar"][0]
        bars.append(cleaned["purity_error"][0])
    assert bars[0] < min(0.05, bars[1], bars[2] / 3)


def test_the_channels_own_errors_are_in_the_bars(run):
    wigner = qutip.wigner(evolved(fock_mixture({0: 0.6, 1: 0.4}), 2, RATE), AXIS, AXIS)
    maps = read_maps(COMMON | {"wigner": wigner, "time": 2, "shots": 10**5}, Conventions(contrast=1, offset=0), "").maps
    model = run.load_model()
    honest = model.mitigate(maps).estimates["photons"]
    model.deviations *= 0
    assert abs(honest.value - 0.4) < 3.5 * honest.error
    assert honest.error > 2 * model.mitigate(maps).estimates["photons"].error


def test_a_calibration_that_has_drifted_since_the_pairs_is_fitted_again(run):
    state, drifted = cat(1.4, 0.8), {"contrast": 0.65, "offset": -0.01}
    cleaned = run.mitigate(lab_map(state, 0.3, apparatus=drifted), fidelities="cat 1.4")
    ideal = evolved(state, 0.3, 0)
    assert max(map(abs, deviations(cleaned, exact(ideal) | drifted).values())) < 3.5
    assert abs(cleaned["fidelities"] - qutip.fidelity(ideal, cat(1.4)) ** 2) < 3.5 * cleaned["fidelities_error"] < 0.2


def test_pairs_without_an_echo_are_refused_until_that_is_stated(tmp_path):
    pairs = measured_pairs(np.random.default_rng(2), sign=1)
    with pytest.raises(qdist.QdistError, match="echo=false"):
        qdist.train(imported(tmp_path, pairs))
    dataset = imported(tmp_path, pairs, echo=False)
    loss = qdist.train(dataset).load_model().channel_terms["κ D[a]"]
    assert abs(loss.value - 1) < 3.5 * loss.error < 0.2
    assert not qdist.export(dataset)["echo"]
    with pytest.raises(qdist.QdistError, match="undo H"):
        qdist.train(dataset, model="swin")


def test_pairs_or_maps_that_no_channel_explains_are_refused(run, tmp_path):
    pairs = measured_pairs(np.random.default_rng(3))
    with pytest.raises(qdist.QdistError, match="no channel explains"):
        qdist.train(imported(tmp_path, pairs | {"noisy": pairs["noisy"].swapaxes(-1, -2)}))
    with pytest.raises(qdist.QdistError, match="check time="):
        run.mitigate(lab_map(fock_mixture({3: 1}), 0.1) | {"time": 4})


def test_a_report_does_not_take_noisy_references_for_clean_ones(run, tmp_path):
    dataset = imported(tmp_path, measured_pairs(np.random.default_rng(4), apparatus={}), test_fraction=0.5)
    row = qdist.evaluate(qdist.train(dataset), dataset).models["lindblad"]
    assert row["similarity_ceiling"] < 0.995
    assert row["similarity"] == pytest.approx(row["similarity_ceiling"], abs=0.004)
    assert 0.9 < row["wigner_coverage"] < 0.995
