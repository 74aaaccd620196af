"""Loss that depends on the outcome, a dead qubit, and a recipe's own misreading."""

import numpy as np
import pytest

import qdist
from qdist.formats.calibration import read_calibration
from qdist.properties.asked import Properties
from qdist.schema.readout import Readout
from qdist.shadows.estimator import ShadowEstimator
from tests.shadows.machine import (
    ASKED,
    STATE,
    calibration_table,
    chances_of,
    detect,
    expectation,
    measure,
    pulls,
    truth,
)
from tests.systems import chain_space

FLIPS = np.array([[0.02, 0.08], [0.05, 0.03], [0.01, 0.04]])
LOSSES = np.array([[0.02, 0.35], [0.3, 0.05], [0.1, 0.4]])
CHANCES = chances_of(STATE)


def lossy_shots(rng, count, flips=FLIPS, losses=LOSSES):
    records = detect(measure(CHANCES, rng.integers(27, size=count), rng), flips, losses, rng)
    records[: count // 4, 1] = 255  # not measured, which is no loss
    return records


def calibrated(tmp_path, records, flips=FLIPS, losses=LOSSES):
    (tmp_path / "calibration.csv").write_text(calibration_table(flips, losses))
    return qdist.import_data(records, calibration=tmp_path / "calibration.csv", out=tmp_path / "data")


@pytest.mark.parametrize(("estimator", "calibration_shots"), [("matching", 400), ("matching", 10**6), ("inverse", 400)])
def test_loss_and_misreading_are_undone_within_bars_that_hold_the_calibrations_error(estimator, calibration_shots):
    rng, repeats, found = np.random.default_rng(0), 200, []
    for _ in range(repeats):
        lost = rng.binomial(calibration_shots, LOSSES)
        read = calibration_shots - lost
        readout = Readout(shots=read.tolist(), wrong=rng.binomial(read, FLIPS).tolist(), lost=lost.tolist())
        space, records = chain_space(3).model_copy(update={"readout": readout}), lossy_shots(rng, 10_000)
        named, pairs = (ShadowEstimator(space, asked, estimator)(records) for asked in (ASKED, Properties()))
        found.append(named | pairs)
    for name, scores in (pulls(found, {name: exact}).popitem() for name, exact in truth(STATE).items()):
        assert np.abs(scores.mean(0)).max() < 0.1 + 4 / repeats**0.5, name
        assert scores.std(0) == pytest.approx(1, abs=4 / (2 * repeats) ** 0.5), name


def test_a_one_that_is_lost_more_often_does_not_polarise_a_bell_pair(tmp_path):
    rows = {"00": 6000, "11": 1500, "L1": 1500, "1L": 1500, "LL": 1500}
    lines = [f"ZZ,{outcome},{count}" for outcome, count in rows.items()] + ["ZI,0?,800", "ZI,1?,400", "ZI,L?,400"]
    (tmp_path / "shots.csv").write_text("\n".join(["basis,outcome,count", *lines]))
    dataset = calibrated(tmp_path, tmp_path / "shots.csv", np.zeros((2, 2)), np.array([[0, 0.5]] * 2))
    found = qdist.estimate(dataset, observables=["Z0", "Z1", "Z0 Z1"])
    np.testing.assert_allclose(found["observables"][0], [0, 0, 1], atol=1e-12)


def test_loss_that_does_not_depend_on_the_outcome_leaves_the_calibration_as_it_is(tmp_path):
    (path := tmp_path / "calibration.csv").write_text(
        "prepared,outcome,count\n0,0,880\n0,1,20\n0,L,100\n1,1,850\n1,0,45\n1,L,105"
    )
    assert read_calibration(path, 1, False).model_dump_json() == '{"shots":[[900,895]],"wrong":[[20,45]]}'


def test_shots_from_which_the_lost_ones_were_dropped_are_refused(tmp_path):
    records = lossy_shots(np.random.default_rng(1), 20_000)
    with pytest.raises(qdist.QdistError, match="show none"):
        qdist.estimate(calibrated(tmp_path, records[(records != 255).all(1)]))


@pytest.mark.parametrize("model", ["born", "masked-diffusion"])
def test_a_model_learns_the_state_behind_the_loss_and_its_samples_are_lost_alike(model, pool, tmp_path):
    dataset = calibrated(tmp_path, lossy_shots(np.random.default_rng(2), 40_000))
    sizes = {"members": 2, "depth": 0} if model == "born" else {"encoder.depth": 0}
    run = qdist.train(dataset, model=model, out=tmp_path / "run", settings={"model": sizes, "train.steps": 300})
    samples = qdist.sample(run, shots=30_000, out=tmp_path / "samples", workers=1)
    strings = ["Z0", "X0", "Y1", "Z2", "Y0 Y1", "X0 Y2"]
    exact = [expectation(STATE, string) for string in strings]
    for job, source in ((qdist.predict, run), (qdist.estimate, samples)):
        misses = np.abs(job(source, observables=strings)["observables"][0] - exact)
        assert misses[:4].max() < 0.06  # the loss by itself moves a site by 0.1 to 0.2
        assert misses[4:].max() < 0.13


@pytest.mark.parametrize("fault", ["stuck", "always lost"])
def test_a_dead_qubit_blocks_only_what_needs_it(fault, tmp_path):
    flips, losses = FLIPS.copy(), np.zeros((3, 2))
    flips[1], losses[1] = ([0, 1], 0) if fault == "stuck" else (0, 1)
    dataset = calibrated(tmp_path, lossy_shots(np.random.default_rng(3), 20_000, flips, losses), flips, losses)
    sources = [(qdist.estimate, dataset)]
    if fault == "stuck":
        settings = {"model": {"members": 2, "depth": 0}, "train.steps": 200}
        sources.append((qdist.predict, qdist.train(dataset, out=tmp_path / "run", settings=settings)))
    for job, source in sources:
        pairs, named = job(source), job(source, observables=["Z0", "X0 Y2"])
        np.testing.assert_allclose(named["observables"][0], [expectation(STATE, s) for s in ("Z0", "X0 Y2")], atol=0.09)
        assert pairs["correlation"][0, 0, 2] == pytest.approx(truth(STATE)["correlation"][1], abs=0.06)
        assert np.isnan(pairs["renyi2"][0]).tolist() == [[1 in (i, j) for j in range(3)] for i in range(3)]
        for asked in ({"observables": "Z0 + Z1 Z2"}, {"subsystems": ["0,1"]}, {"fidelities": "ghz"}):
            with pytest.raises(qdist.QdistError, match="needs qubit 1"):
                job(source, **asked)


@pytest.mark.parametrize(
    "read", [lambda bits: bits.translate({48: 49, 49: 48}), lambda bits: bits[::-1], lambda b: b[1] + b[0] + b[2:]]
)
def test_a_calibration_with_ones_for_zeros_or_qubits_out_of_order_is_refused(read, tmp_path):
    rows = [f"{bits},{read(bits)},100" for bits in (f"{number:05b}" for number in range(32))]
    (path := tmp_path / "calibration.csv").write_text("\n".join(["prepared,outcome,count", *rows]))
    with pytest.raises(qdist.QdistError, match="order of the qubits and the meaning of 1"):
        read_calibration(path, 5, False)


@pytest.mark.parametrize(("povm", "readout"), [("pauli6", 0.1), ("pauli6", (0.03, 0.15)), ("tetrahedral", 0.1)])
def test_a_recipes_own_misreading_is_undone_so_that_a_singlet_is_a_singlet(povm, readout, pool, tmp_path):
    recipe = {"family": "heisenberg-chain", "sites": 2, "conditions": {"train": 1, "test": 0}, "shots": 20_000}
    dataset = qdist.generate(recipe | {"povm": povm, "noise.readout": readout}, out=tmp_path / "data", workers=1)
    found = qdist.estimate(dataset, observables=["X0 X1 + Y0 Y1 + Z0 Z1", "Z0"], subsystems=["0,1"])
    assert (np.abs(found["observables"] - [-3, 0]) < 4 * found["observables_error"]).all()
    assert abs(found["entropies"]) < 4 * found["entropies_error"] < 0.3
    if povm == "pauli6":  # the rates are exact, so the bar is the binomial one over the contrast
        zero, one = np.broadcast_to(readout, 2)
        binomial = np.sqrt((1 - (one - zero) ** 2) / (20_000 / 3)) / (1 - zero - one)
        assert found["observables_error"][0, 1] == pytest.approx(binomial, rel=0.03)
