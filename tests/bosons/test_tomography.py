"""`estimate` on single Wigner maps."""

import json

import numpy as np
import pytest
import qutip

import qdist
from qdist.cli import main
from tests.bosons.cavities import AXIS, cat, deviations, displaced_thermal, exact, fock_mixture, measured

CALIBRATED = {"contrast": 1, "offset": 0}
STATES = {
    "pure cat": cat(1.5),
    "dephased cat": cat(1.5j, 0.5),
    "thermal": displaced_thermal(0.3, 0.8 - 0.4j),
    "impure photon": fock_mixture({0: 0.15, 1: 0.85}),
}


def estimate(wigner, q=AXIS, p=AXIS, fidelities=(), **settings):
    return qdist.estimate({"wigner": wigner, "q": q, "p": p}, fidelities=fidelities, settings=settings)


@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
def test_bars_hold_the_truth_of_pure_and_mixed_states_and_are_tight(state):
    wigner = qutip.wigner(state, AXIS, AXIS)
    found = estimate(measured(np.array([wigner] * 8), 2000, np.random.default_rng(0)), shots=2000, **CALIBRATED)
    pulls = np.array([list(deviations(found, truth, row).values()) for truth in [exact(state)] for row in range(8)])
    assert np.abs(pulls).max() < 3.5
    assert 0.5 < np.sqrt(np.square(pulls[:, :3]).mean()) < 1.6
    errors, bars = np.square(found["wigner"] - wigner), np.square(found["wigner_error"])
    assert (errors < 4 * bars).mean() > 0.9
    assert bars.mean() < 1.5**2 * errors.mean()
    assert np.linalg.eigvalsh(found["density"]).min() > -1e-12
    np.testing.assert_allclose(np.trace(found["density"], axis1=1, axis2=2), 1)


def test_contrast_offset_and_noise_are_fitted_on_a_lopsided_window():
    state, q, p = cat(1.5, 0.7), np.linspace(4.5, -3.5, 50), np.linspace(-2.5, 3, 27)
    wigner = measured(qutip.wigner(state, q, p), 4000, np.random.default_rng(1), contrast=0.6, offset=0.04)
    found = estimate(wigner, q, p, fidelities=["cat 1.5", "fock 0"])
    assert max(map(abs, deviations(found, exact(state) | {"contrast": 0.6, "offset": 0.04}).values())) < 3.5
    assert found["contrast_error"] < 0.06
    assert found["noise"] == pytest.approx(1 / (np.pi * 4000**0.5), rel=4 / wigner.size**0.5)
    fidelities = [qutip.fidelity(state, other) ** 2 for other in (cat(1.5), qutip.fock(20, 0))]
    assert (np.abs(found["fidelities"] - fidelities) < 3.5 * found["fidelities_error"]).all()


def test_a_map_without_noise_gives_its_density_matrix():
    state = qutip.rand_dm(5, seed=2)
    found = estimate(qutip.wigner(state, AXIS, AXIS))["density"][0]
    np.testing.assert_allclose(found[:5, :5], state.full(), atol=1e-3)


def test_the_cutoff_follows_a_large_state():
    state, q, p = qutip.coherent_dm(60, 3.6), np.linspace(2, 8, 24), np.linspace(-3, 3, 24)
    found = estimate(measured(qutip.wigner(state, q, p), 1000, np.random.default_rng(2)), q, p, **CALIBRATED)
    assert found["density"].shape[-1] > 30
    assert max(map(abs, deviations(found, {"photons": 3.6**2, "purity": 1}).values())) < 3.5
    assert found["photons_error"] < 0.3


@pytest.mark.parametrize(("state", "stretch"), [(fock_mixture({4: 1}), 0.9), (STATES["thermal"], 1)])
def test_axes_are_rescaled_only_where_no_state_fits_them(state, stretch):
    wigner = measured(qutip.wigner(state, stretch * AXIS, stretch * AXIS), 4000, np.random.default_rng(3))
    found = estimate(wigner)
    assert abs(found["stretch"] - stretch) <= 3.5 * found["stretch_error"] < 0.05
    assert abs(deviations(found, exact(state))["purity"]) < 3.5
    assert ("rescaled" in str(found)) == (stretch != 1)


def test_a_background_or_a_contrast_that_misleads_the_fit_widens_its_bars():
    state, rng = STATES["impure photon"], np.random.default_rng(6)
    wigner = measured(qutip.wigner(state, AXIS, AXIS), 2000, rng)
    bowl = 0.001 * (AXIS**2 + AXIS[:, None] ** 2)
    for found, cause in (
        (estimate(wigner - bowl), "background"),
        (estimate(wigner, contrast=0.7, offset=0), "contradicts"),
    ):
        assert cause in str(found)
        assert abs(deviations(found, exact(state))["purity"]) < 3.5


def test_the_command_writes_the_state_and_its_picture(tmp_path, capsys):
    parity = np.pi * measured(qutip.wigner(cat(1.2), AXIS, AXIS), 1000, np.random.default_rng(4))
    np.savez(tmp_path / "lab.npz", data=parity.T, x=AXIS / 2**0.5, y=AXIS / 2**0.5)
    words = ["estimate", str(tmp_path / "lab.npz"), "order=qp", "units=alpha", "scale=parity", "--fidelity", "cat 1.2"]
    assert main([*words, "--plot", str(tmp_path / "fit.svg"), "--out", str(tmp_path / "state.json")]) == 0
    found = json.loads((tmp_path / "state.json").read_text())
    assert 1 - found["fidelities"][0][0] < 3.5 * found["fidelities_error"][0][0] < 0.2
    assert "fidelity cat 1.2 0.9" in capsys.readouterr().out
    assert "residual" in (tmp_path / "fit.svg").read_text()


def test_what_is_no_state_or_no_question_about_one_is_refused(tmp_path, refused):
    vacuum = qutip.wigner(qutip.fock(2, 0), AXIS, AXIS)
    for wigner, words, cause in [
        (qutip.wigner(qutip.fock(2, 1), 2 * AXIS, 2 * AXIS), [], "units="),
        (-vacuum, ["offset=0"], "sign"),
        (0 * vacuum, [], "nothing but noise"),
        (np.random.default_rng(5).normal(0, 0.01, vacuum.shape), [], "nothing but noise"),
        (vacuum, ["--observable", "Z0"], "for qubits"),
        (vacuum, ["--fidelity", "ghz"], "cat 1.2"),
        (vacuum, ["levels=100"], "64"),
    ]:
        np.savez(tmp_path / "map.npz", wigner=wigner, q=AXIS, p=AXIS)
        assert cause in refused("estimate", tmp_path / "map.npz", *words, "--out", tmp_path / "state.npz")
    for factor in (10, 0.01):  # axes in the wrong unit, which the largest cutoff would take minutes to refuse
        with pytest.raises(qdist.QdistError, match="past the limit"):
            estimate(vacuum, factor * AXIS, factor * AXIS)


@pytest.mark.parametrize(("name", "levels"), [("fock_3", {3}), ("fock_3_5", {3, 5}), ("fock_0_1", {0, 1})])
def test_measured_fock_states_peak_at_their_levels(published, name, levels):
    settings = {"order": "pq", "units": "alpha", "scale": "parity"}
    found = qdist.estimate(published / "cavity-maps" / f"{name}.npz", settings=settings)
    assert set(found["density"][0].diagonal().real.argsort()[-len(levels) :]) == levels
    assert found["residual"].std() == pytest.approx(found["noise"][0], rel=0.1)
