"""Over 1,000 experiments, about 95% of true values lie within two error bars."""

from itertools import product

import numpy as np
import pytest
import qutip

import qdist
from qdist.formats.base import plain_geometry
from qdist.properties.asked import Properties
from qdist.schema.estimate import stack
from qdist.schema.povm import make_povm
from qdist.schema.readout import Readout
from qdist.schema.space import RecordSpace
from qdist.shadows import groups
from qdist.shadows.estimator import ShadowEstimator

KET = qutip.rand_ket([2, 2, 2], seed=3)
STATE = 0.9 * KET.proj() + 0.1 * qutip.qeye([2, 2, 2]) / 8
X, Y, Z, ONE = qutip.sigmax(), qutip.sigmay(), qutip.sigmaz(), qutip.qeye(2)
FLIPS = np.array([[0.02, 0.08], [0.05, 0.12], [0.01, 0.04]])
ASKED = Properties.read(
    3,
    observables=["X0 Y2", "Z0 Z1 + 0.5 Z0 - 2 Y1 X2 + Z0 Z1 X2"],
    subsystems=["0", "2,0"],
    mutual=["0:1"],
    fidelities=[KET.full()[:, 0]],
)


def entropy(*sites):
    return -np.log(STATE.ptrace(sites).purity())


TRUTH = {
    "observables": [
        qutip.expect(X & ONE & Y, STATE),
        qutip.expect((Z & Z & ONE) + 0.5 * (Z & ONE & ONE) - 2 * (ONE & Y & X) + (Z & Z & X), STATE),
    ],
    "entropies": [entropy(0), entropy(0, 2)],
    "mutual_information": [entropy(0) + entropy(1) - entropy(0, 1)],
    "fidelities": [0.9 + 0.1 / 8],
}
BASES, BITS = np.array(list(product(range(3), repeat=3))), np.array(list(product(range(2), repeat=3)))
OUTCOMES = np.array(
    [
        [
            qutip.expect(
                qutip.tensor([(ONE + (-1) ** b * (X, Y, Z)[a]) / 2 for a, b in zip(axes, bits, strict=True)]), STATE
            )
            for bits in BITS
        ]
        for axes in BASES
    ]
).cumsum(1)


def experiment(rng, settings, repeats, *, bias=None, flips=None):
    drawn = np.repeat(rng.choice(27, settings, p=bias), repeats)
    bits = BITS[(rng.random((len(drawn), 1)) > OUTCOMES[drawn, :-1]).sum(1)]
    if flips is not None:
        bits = bits ^ (rng.random(bits.shape) < flips[np.arange(3), bits])
    return (2 * BASES[drawn] + bits).astype(np.uint8)


def space(readout=None):
    return RecordSpace(vocabulary=make_povm("pauli6", 3), geometry=plain_geometry(3, []), readout=readout)


def assert_covered(found, low=0.92, high=0.98):
    stacked = stack(found)
    for name, truth in TRUTH.items():
        coverage = (np.abs(stacked[name].value - truth) <= 2 * stacked[name].error).mean(0)
        assert ((low <= coverage) & (coverage <= high)).all(), (name, coverage)


@pytest.mark.parametrize("calibrated", [False, True])
@pytest.mark.parametrize(("settings", "repeats"), [(3000, 1), (300, 50)])
def test_bars_hold_for_shared_settings_and_a_readout_correction(settings, repeats, calibrated):
    rng, found = np.random.default_rng(0), []
    for _ in range(1000):
        # So few calibration shots that their own error is a large part of the whole.
        readout = Readout(shots=[(1000, 1000)] * 3, wrong=rng.binomial(1000, FLIPS).tolist()) if calibrated else None
        shots = experiment(rng, settings, repeats, flips=FLIPS if calibrated else None)
        found.append(ShadowEstimator(space(readout), ASKED)(shots))
    assert_covered(found)


def test_biased_settings_give_unbiased_values_and_the_inverse_channel_refuses_them():
    rng, bias = np.random.default_rng(1), np.array([0.6, 0.25, 0.15])[BASES].prod(1)
    assert_covered([ShadowEstimator(space(), ASKED)(experiment(rng, 5000, 1, bias=bias)) for _ in range(1000)])
    for repeats in (1, 20):
        with pytest.raises(qdist.QdistError, match="biased"):
            qdist.estimate(
                experiment(rng, 1000, repeats, bias=bias), observables="X0", settings={"estimator": "inverse"}
            )


def test_the_inverse_channel_on_shared_settings_gets_the_jackknifes_bars():
    rng, asked = np.random.default_rng(2), Properties.read(3, observables=ASKED.observables, subsystems=["2,0"])
    estimator = ShadowEstimator(space(), asked, "inverse", checked=False)
    shots = [experiment(rng, 160, 50) for _ in range(300)]
    found = [groups.jackknife(estimator, [s], np.arange(0, 8000, 400), rng) for s in shots]
    truth = {"observables": TRUTH["observables"], "entropies": TRUTH["entropies"][1:]}
    for name, values in truth.items():
        assert np.mean([np.abs(row[name].value - values) <= 2 * row[name].error for row in found], 0).min() > 0.9
    whole = qdist.estimate(shots[0], observables=ASKED.observables, settings={"estimator": "inverse"})
    assert (whole["observables_error"][0] > 1.5 * estimator(shots[0])["observables"].error).all()


def test_a_median_of_means_shrugs_off_a_burst_of_bad_shots():
    shots = experiment(np.random.default_rng(3), 30_000, 1)
    shots[:3000] = [0, 4, 2]
    plain, robust = (qdist.estimate(shots, observables="X0 Y2", settings={"median_of_means": k}) for k in (1, 15))
    assert abs(plain["observables"] - TRUTH["observables"][0]) > 0.2
    assert abs(robust["observables"] - TRUTH["observables"][0]) < 0.06


@pytest.mark.parametrize("povm", ["pauli6", "tetrahedral"])
def test_a_reduced_density_matrix_is_the_partial_trace_within_its_errors(povm, tmp_path):
    effects = make_povm(povm, 3).effects(3)[0]
    chances = np.einsum("aij,bkl,cmn,jlnikm->abc", effects, effects, effects, STATE.full().reshape([2] * 6)).real
    drawn = np.random.default_rng(4).choice(chances.size, 40_000, p=chances.ravel())
    dataset = qdist.import_data(np.stack(np.unravel_index(drawn, chances.shape), 1), povm=povm, out=tmp_path / "data")
    found = qdist.estimate(dataset, densities=["2,0"], fidelities=["ghz", "01@2,1"], out=tmp_path / "out.json")
    difference = found["density_2_0"][0] - STATE.ptrace([0, 2]).permute([1, 0]).full()
    assert (np.abs(difference.view(float)) <= 4 * found["density_2_0_error"][0].view(float) + 1e-12).all()
    expected = [qutip.expect(STATE, qutip.ghz_state(3)), STATE.ptrace([1, 2]).full()[2, 2].real]
    assert (np.abs(found["fidelities"] - expected) < 4 * found["fidelities_error"]).all()


@pytest.mark.parametrize("model", ["born", "masked-diffusion"])
def test_a_calibration_is_applied_once_by_estimate_predict_and_through_files(model, pool, tmp_path):
    rng, flips = np.random.default_rng(5), 2 * FLIPS
    calibration = [
        {
            "prepared": str(bit) * 3,
            "counts": {
                "".join(map(str, read[::-1])): round(
                    1e6 * np.where(read == bit, 1 - flips[:, bit], flips[:, bit]).prod()
                )
                for read in BITS
            },
        }
        for bit in (0, 1)
    ]
    dataset = qdist.import_data(experiment(rng, 400, 50, flips=flips), calibration=calibration, out=tmp_path / "data")
    np.testing.assert_allclose(dataset.space.readout.flips, flips, atol=1e-5)
    again = qdist.import_data(qdist.export(dataset, out=tmp_path / "all.npz"), out=tmp_path / "again")
    with pytest.raises(qdist.QdistError, match="already"):
        qdist.import_data(tmp_path / "all.npz", calibration=calibration, out=tmp_path / "twice")
    sizes = {"members": 2, "depth": 0} if model == "born" else {"encoder.depth": 0}
    run = qdist.train(again, model=model, out=tmp_path / "run", settings={"model": sizes, "train.steps": 300})
    samples = qdist.sample(run, shots=40_000, out=tmp_path / "samples", workers=1)
    strings = {"Z1": ONE & Z & ONE, "X1": ONE & X & ONE, "Y0 Y1": Y & Y & ONE, "X0 Y2": X & ONE & Y}
    for job, source in ((qdist.estimate, again), (qdist.predict, run), (qdist.estimate, samples)):
        found = job(source, observables=list(strings))["observables"][0]
        np.testing.assert_allclose(found, qutip.expect(list(strings.values()), STATE), atol=0.09)
