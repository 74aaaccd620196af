import json

import numpy as np
import pytest
import qutip

import qdist
from qdist.cli import main
from qdist.models.maps.swin.model import Swin
from qdist.models.maps.swin.settings import SwinSettings
from qdist.schema.maps import Grid, similarity
from qdist.shards.dataset import Dataset
from qdist.training.holdout import Holdout
from qdist.training.map_feed import MapFeed
from qdist.training.settings import Training
from tests.conftest import OSCILLATOR

AXES = dict(zip("qp", Grid(**OSCILLATOR["grid"]).axes, strict=True))


@pytest.fixture(scope="module")
def lindblad(kerr, tmp_path_factory):
    return qdist.train(kerr, out=tmp_path_factory.mktemp("lindblad") / "run", settings={"model.levels": 10})


@pytest.fixture(scope="module")
def swin(kerr, tmp_path_factory):
    settings = {"model": {"width": 8, "depths": [1, 1]}, "train": {"steps": 150, "batch": 8, "validate_every": 50}}
    return qdist.train(kerr, out=tmp_path_factory.mktemp("swin") / "run", model="swin", settings=settings)


def lab_maps(ket, time, jumps, rates=OSCILLATOR["rates"], axes=AXES):
    """By QuTiP, for a Kerr oscillator: the arrays that `mitigate` takes, and the ideal map."""
    a = qutip.destroy(ket.shape[0])
    states = [
        qutip.mesolve(1.2 * a.dag() ** 2 * a**2, ket, [0, time], jumps(a, rate), options={"nsteps": 10**6}).final_state
        for rate in (0, *rates)
    ]
    maps = np.array([qutip.wigner(state, axes["q"], axes["p"]) for state in states])
    return {"wigner": maps[None, 1:], "rates": rates, "time": [time], **axes}, maps[0]


def usual(a, rate):
    return [np.sqrt(rate) * a, np.sqrt(rate / 20) * a.dag() * a]


CAT = (qutip.coherent(14, 1j) + qutip.coherent(14, -1j)).unit()


def test_the_default_model_cleans_a_cat_far_beyond_the_horizon_on_any_grid_and_rates(lindblad):
    axes = {"q": np.linspace(4, -4, 31), "p": np.linspace(-3.5, 4, 26)}
    arrays, ideal = lab_maps(CAT, 2, usual, (0.5, 0.2), axes)
    cleaned = qdist.mitigate(lindblad, arrays)
    assert lindblad.config.model_name == "lindblad"
    np.testing.assert_allclose(cleaned["wigner"][0], ideal[:, ::-1], atol=3e-3)
    assert np.linalg.eigvalsh(cleaned["density"][0]).min() > -1e-9
    assert np.trace(cleaned["density"][0]) == pytest.approx(1)


def test_error_bars_cover_shot_noise(lindblad):
    arrays, ideal = lab_maps(CAT, 1, usual)  # a state that the learned prior does not help with
    even = np.random.default_rng(0).binomial(1000, (1 + np.pi * arrays["wigner"].repeat(40, 0)).clip(0, 2) / 2)
    cleaned = qdist.mitigate(lindblad, arrays | {"wigner": (even / 500 - 1) / np.pi, "shots": 1000})
    errors = cleaned["wigner"] - ideal
    assert similarity(cleaned["wigner"], ideal).mean() > 0.99
    assert (np.abs(errors) < 2 * cleaned["wigner_error"]).mean() > 0.9
    assert np.square(cleaned["wigner_error"]).mean() < 4 * np.square(errors).mean()


def test_a_labs_own_channel_is_learned_from_its_pairs(tmp_path):
    a, rng, rates = qutip.destroy(9), np.random.default_rng(1), (0.2, 0.6)
    h, rows = 0.5 * a.dag() ** 2 * a**2, []
    for alpha in 0.7 * np.exp(2j * np.pi * rng.random(4)):
        start = qutip.coherent(9, alpha)
        for tau in (0.3, 0.8):
            ends = []
            for rate in rates:  # less loss than stated, some heating, and dephasing that ignores the rate
                jumps = [np.sqrt(0.8 * rate) * a, np.sqrt(0.02) * a.dag(), np.sqrt(0.1) * a.dag() * a]
                there = qutip.mesolve(h, start, [0, tau / 2], jumps).final_state
                ends.append(qutip.wigner(qutip.mesolve(-h, there, [0, tau / 2], jumps).final_state, *AXES.values()))
            rows.append((ends, qutip.wigner(start, *AXES.values()), tau))
    noisy, reference, tau = zip(*rows, strict=True)
    np.savez(tmp_path / "lab.npz", noisy=noisy, reference=reference, tau=tau, time=0, rates=rates, **AXES)
    options = {"test_fraction": 0.25, "settings": {"hamiltonian": "0.5 ad^2 a^2"}}
    dataset = qdist.import_data(tmp_path / "lab.npz", out=tmp_path / "data", **options)
    run = qdist.train(dataset, out=tmp_path / "run", settings={"model.levels": 9})
    np.testing.assert_allclose(run.load_model().channel.parameters, [0.8, 0, 0, 0, 0.02, 0.1, 0, 0], atol=2e-3)
    assert qdist.evaluate(run, dataset, out=tmp_path / "report").models["lindblad"]["similarity"] > 0.9999


def test_a_bath_with_memory_is_recognised(kerr, tmp_path):
    changes = {"bath": "memory", "memory.dephasing_levels": 2, "states": {"train": 3, "test": 1}, "model.levels": 9}
    report = qdist.run(OSCILLATOR, out=tmp_path / "all", workers=1, settings=changes)
    assert "with memory" in json.loads((report.folder / "report.json").read_text())["notes"]["lindblad"][0]
    assert report.models["lindblad"]["similarity"] > 0.995
    for dataset, blocks in ((Dataset.open(report.folder / "dataset"), 3), (kerr, 8 * 5)):
        feed = MapFeed(dataset, Holdout.of_maps(dataset, Training()), Training(), False)
        feed.prepare(Swin(dataset.space, SwinSettings()))
        assert len(feed.used) == blocks  # swin passes over references that are entangled with the bath


def test_the_report_sets_every_method_beside_no_mitigation(kerr, lindblad, swin, tmp_path):
    report = qdist.evaluate([lindblad, swin], kerr, out=tmp_path / "report")
    rows = {name: row["similarity"] for name, row in (report.models | report.baselines).items()}
    assert rows["no mitigation"] < rows["extrapolate"] < rows["swin"] < rows["lindblad"]
    assert report.models["lindblad"]["fidelity"] > 0.999
    assert report.models["lindblad"]["similarity of fock 1"] > 0.999


def test_a_network_takes_finer_grids_and_more_rates_and_refuses_what_it_cannot_convert(swin, refused, tmp_path):
    ket, fine = qutip.coherent(14, 0.5 + 0.4j), dict.fromkeys("qp", np.linspace(-4.5, 4.5, 61))
    own = lab_maps(ket, 0.5, usual)[0]
    other = lab_maps(ket, 0.5, usual, (0.9, *OSCILLATOR["rates"][::-1]), fine)[0]
    np.testing.assert_allclose(*(qdist.mitigate(swin, arrays)["wigner"] for arrays in (own, other)), atol=2e-3)
    for changes, cause in [
        ({"rates": 2 * np.array(own["rates"])}, "loss rates"),
        ({"wigner": np.pi * own["wigner"]}, "far from 1"),
        ({"wigner": own["wigner"][..., 2:-2], "q": own["q"][2:-2]}, "does not cover"),
        ({"time": [1, 2]}, "time must be"),
        ({"hamiltonian": "squeezing"}, "Hamiltonian"),
    ]:
        np.savez(tmp_path / "maps.npz", **own | changes)
        assert cause in refused("mitigate", swin.path, tmp_path / "maps.npz", "--out", tmp_path / "clean.npz")


def test_flags_follow_the_real_error_and_not_the_look_of_a_map(lindblad, swin):
    for run, time, is_wrong in ((lindblad, 0.2, False), (lindblad, 1.5, False), (swin, 0.2, False), (swin, 1.5, True)):
        arrays, ideal = lab_maps(qutip.basis(14, 5), time, usual)  # unlike every training state
        cleaned = qdist.mitigate(run, arrays)
        assert (similarity(cleaned["wigner"][0], ideal) < 0.95) == is_wrong == cleaned["unfamiliar"][0]
        assert abs(cleaned["parity"][0] + 1) < 3.5 * cleaned["parity_error"][0]
    faded = lab_maps((qutip.coherent(20, 2) + qutip.coherent(20, -2)).unit(), 3, usual)[0]
    for shots, lost in ((100, True), (10**9, False)):
        assert qdist.mitigate(maps=faded | {"shots": shots}, model="extrapolate")["fringes_lost"][0] == lost


def test_exported_maps_come_back_unchanged_and_go_into_mitigate(kerr, tmp_path, capsys):
    again = qdist.import_data(qdist.export(kerr, out=tmp_path / "pairs.npz"), out=tmp_path / "again")
    assert again.space == qdist.verify(kerr).space
    np.testing.assert_array_equal(again.maps("train")[0].wigner, kerr.maps("train")[0].wigner)
    tests = qdist.export(kerr, out=tmp_path / "tests.npz", settings={"split": "test"})
    assert main(["mitigate", str(tests), "--model", "extrapolate", "--out", str(tmp_path / "clean.npz")]) == 0
    assert similarity(np.load(tmp_path / "clean.npz")["wigner"], np.load(tests)["ideal"]).min() > 0.9


def test_a_labs_conventions_must_be_stated_and_are_then_undone(tmp_path, refused):
    re, im = np.linspace(3, -3, 25), np.linspace(-2.5, 3, 25)
    parity = 0.8 * np.exp(-2 * (re[:, None] - 1) ** 2 - 2 * (im + 0.5) ** 2)  # [Re α, Im α], of α = 1 − 0.5i
    parity[3, 20] = np.nan
    np.savez(tmp_path / "lab.npz", data=parity, x=re, y=im)
    assert "order=" in refused("import", tmp_path / "lab.npz", "--format", "wigner", "--out", tmp_path / "data")
    settings = {"order": "qp", "units": "alpha", "scale": "parity", "contrast": 0.8}
    dataset = qdist.import_data(tmp_path / "lab.npz", out=tmp_path / "data", format="wigner", settings=settings)
    expected = qutip.wigner(qutip.coherent(20, 1 - 0.5j), *dataset.space.grid.axes)
    np.testing.assert_allclose(dataset.maps("test")[0].wigner[0, 0], expected, atol=1e-6)
    assert "1 pixels" in str(dataset)


def test_a_measured_map_is_read_the_right_way_up_and_its_integral_is_questioned(published, tmp_path):
    folder, settings = published / "wigner-experiment", {"order": "pq", "units": "alpha", "scale": "density"}
    dataset = qdist.import_data(folder, out=tmp_path / "data", format="wigner", settings=settings)
    raw, x, y = (np.load(folder / f"{name}.npy") for name in ("wigner_data", "xvector", "yvector"))
    ours, (q, p) = dataset.maps("test")[0].wigner[0, 0], dataset.space.grid.axes
    (row, column), (own_row, own_column) = (np.unravel_index(a.argmax(), a.shape) for a in (raw, ours))
    np.testing.assert_allclose([q[own_column], p[own_row]], 2**0.5 * np.array([x[column], y[row]]), atol=1e-6)
    assert "far from 1 in the units given" in (dataset.path / "report.html").read_text()


def test_cleaned_maps_are_drawn_and_no_picture_is_written_over(kerr, tmp_path, refused):
    qdist.mitigate(maps=kerr, model="extrapolate", plot=tmp_path / "maps.svg")
    assert (tmp_path / "maps.svg").read_text().count("cleaned") == 4
    words = ["mitigate", kerr.path, "--model", "extrapolate", "--out", tmp_path / "maps.npz", "--plot"]
    assert "--overwrite" in refused(*words, tmp_path / "maps.svg")
    assert ".png, .svg or .pdf" in refused(*words, tmp_path / "maps.doc")


def test_maps_and_records_are_not_mixed_up(kerr, lindblad, chains, quadim, refused, tmp_path):
    out = ["--out", tmp_path / "out.npz"]
    assert "holds Wigner maps" in refused("estimate", kerr.path, *out)
    assert "model of Wigner maps" in refused("predict", lindblad.path, *out)
    assert "model of records" in refused("mitigate", quadim.path, kerr.path, *out)
    assert "unknown model of maps" in refused("train", kerr.path, "--model", "born", *out)
    assert "model of Wigner maps" in refused("evaluate", lindblad.path, chains.path, *out)


def test_a_run_is_not_tested_on_states_that_it_saw(kerr, lindblad, tmp_path):
    seen = qdist.generate(OSCILLATOR, conditions=kerr.conditions[:1, 1:], out=tmp_path / "seen", workers=1)
    np.testing.assert_array_equal(seen.conditions, kerr.conditions[:1])
    swapped = {"states": {"train": 0, "test": 0, "named": [f"coherent {complex(*kerr.conditions[0, 1:])}"]}}
    with pytest.raises(qdist.QdistError, match="trained on test state"):
        qdist.evaluate(
            lindblad, qdist.generate(OSCILLATOR, out=tmp_path / "d", workers=1, settings=swapped), out=tmp_path / "e"
        )


@pytest.mark.parametrize(
    "options", [{"model": "unet", "width": 2}, {"model": "swin", "width": 4, "protocol": "stepwise"}]
)
def test_the_other_networks_learn(kerr, tmp_path, options):
    settings = {"model": dict(list(options.items())[1:]), "train": {"steps": 40, "batch": 8, "validate_every": 10}}
    ranks = 1 + (options["model"] == "swin")
    run = qdist.train(kerr, out=tmp_path / "run", model=options["model"], ranks=ranks, settings=settings)
    losses = [row["validation_loss"] for row in run.metrics if "validation_loss" in row]
    assert losses[-1] < losses[0]
    cleaned, ideal = qdist.mitigate(run, kerr), qdist.export(kerr, settings={"split": "test"})["ideal"]
    errors, bars = np.square(cleaned["wigner"] - ideal), np.square(cleaned["wigner_error"])
    assert (errors < 4 * bars).mean() > 0.9
    assert bars.mean() < 10 * errors.mean()
