"""A quick version of `benchmarks.hostile`: the default model, trained briefly."""

import numpy as np
import pytest

import qdist
from benchmarks.hostile.scoring import Outcome, case_of, outcome, trained

QUICK = {"train.steps": 160, "train.folds": 0, "model.depth": 1}
FAMILIES = ["w-state", "tilted-cat", "scarce-shots", "three-temperatures", "chirp", "decades", "wandering-phase"]


@pytest.fixture
def trust(published):
    if not (folder := published.parent / "cases" / "trust").is_dir():
        pytest.skip("the hard cases are not beside the published data")
    return folder


def test_bars_on_hostile_states_are_neither_too_narrow_nor_too_wide(tmp_path):
    outcomes = []
    for name in FAMILIES:
        case, rng = case_of(name, 5)
        outcomes.append(outcome(case, trained(case, rng, tmp_path / name, settings=QUICK)))
        assert outcomes[-1].figures()["median bar / RMS error"] < 2, name
    found = Outcome.joined(outcomes).figures()
    assert found["checked"] > 0.8 and found["worst, in bars"] < 5
    assert 0.92 < found["within 2 bars"] < 0.985
    assert found["median bar / RMS error"] < 1.5


def test_a_cut_chain_is_unchecked_and_its_bar_holds(tmp_path):
    case, rng = case_of("zero-coupling", 1)
    run = trained(case, rng, tmp_path, settings={"train.steps": 100, "model.members": 4})
    found = run.predict(case.unseen)
    assert found["correlation_checked"][:, 0, 1].tolist() == [False, False] + [True] * 12
    found = outcome(case, run)
    assert (np.abs(found.errors) < 2 * found.bars)[~found.checked].all()


def test_a_ferromagnet_declared_su2_gets_an_ansatz_that_holds_it(tmp_path):
    case, rng = case_of("ferromagnet", 1)
    run = trained(case, rng, tmp_path, settings={"train.steps": 200, "model.members": 2})
    assert "total spin of up to 3" in str(run)
    state = run.state(case.unseen[:1], member=0).to_dense().reshape([2] * 12)
    swapped = np.einsum("abcdefbacdef", state).real  # 1 for a triplet, which every pair of the ferromagnet is
    assert swapped > 0.95
    assert outcome(case, run, ["correlation"]).figures()["RMS error"] < 0.02


def test_a_real_atoms_fringe_is_predicted_between_its_times(trust):
    data, between = (qdist.import_data(trust / name) for name in ("ramsey.csv", "ramsey-between.csv"))
    run, measured = qdist.train(data), qdist.estimate(between, observables="Z0")
    found = run.predict(between.conditions, observables="Z0")
    difference = found["observables"] - measured["observables"]
    assert np.sqrt(np.mean(difference**2)) < 0.037
    assert 0.6 < np.std(difference / np.hypot(found["observables_error"], measured["observables_error"])) < 1.3
    assert run.evaluate(data).verdicts["born"].consistent


def test_a_coherence_that_no_shot_measures_is_not_denied(trust):
    run = qdist.train(qdist.import_data(trust / "ghz.csv.gz"), settings={"train.steps": 16})
    found = run.predict(observables=" ".join(f"X{site}" for site in range(12)))
    assert not found["observables_checked"].item() and abs(found["observables"] - 0.6) < found["observables_error"]
