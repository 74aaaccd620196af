"""`--model dynamics` and `qdist parameters`, on machines whose Hamiltonians are known."""

import json

import numpy as np
import pandas as pd
import pytest

import qdist
from qdist.cli import main
from qdist.inference.loaded import LoadedModel, ModelShots
from qdist.training.runs import RecordRun
from tests.models.dynamics.machines import dataset, densities, deviations, product_state, random_chain, shots_of
from tests.systems import PAULI6, chi_square_p, operator, outcome_probabilities, projector, reduced

CHAIN, DEPHASING, TIMES = random_chain(4, 1), [0.1, 0.2, 0.15, 0.1], np.linspace(0, 2, 6)
STRINGS = [{i: a} for i in range(4) for a in (1, 2, 3)]
STRINGS += [{i: a, j: b} for j in range(4) for i in range(j) for a in (1, 2, 3) for b in (1, 2, 3)]
NAMES = [" ".join(f"{'IXYZ'[axis]}{site}" for site, axis in string.items()) for string in STRINGS]


def exact(times):
    return densities(CHAIN, product_state("0101"), times, DEPHASING)


def values_of(states):
    return np.array([[np.trace(state @ operator(string, 4)).real for string in STRINGS] for state in states])


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = dataset(CHAIN, "0101", TIMES, 4000, dephasing=DEPHASING)
    return qdist.train(data, out=tmp_path_factory.mktemp("dynamics") / "run")


def test_it_is_the_default_where_one_hamiltonian_describes_the_shots(run):
    assert "dynamics is the default, since one Hamiltonian" in str(run)


def test_couplings_fields_and_dephasing_lie_within_bars_that_are_tight(run):
    found = run.parameters()
    scores, is_there = deviations(found, CHAIN)
    assert 0.5 < rms(scores[is_there]) < 1.4
    assert np.abs(scores).max() < 4
    assert np.median(found["coefficients_error"][is_there] / np.abs(found["coefficients"][is_there])) < 0.04
    assert np.count_nonzero(found["coefficients"][~is_there]) <= 8
    assert found["coefficients_identified"].all()
    rates = dict(
        zip(found["noise_terms"], zip(found["noise_rates"], found["noise_rates_error"], strict=True), strict=True)
    )
    for site, rate in enumerate(DEPHASING):
        value, error = rates[f"dephasing Z{site}"]
        assert abs(value - rate) < 3 * error < 0.12


def test_later_times_are_checked_as_far_as_the_backtest_reached_and_their_spread_holds(run):
    times = [1, 2.5, 4]
    found = run.predict({"t": times}, observables=NAMES)
    assert found["observables_checked"].all(1).tolist() == [True, True, False]
    assert (found["observables_error"][2] == 1).all()
    errors = found["observables"] - values_of(exact(times))
    assert rms(errors[2]) < 0.03
    for own, bars in zip(errors, [*found["observables_error"][:2], found["observables_spread"][2]], strict=True):
        assert 0.4 < rms(own / bars) < 1.4


def test_at_its_own_times_it_knows_an_entropy_better_than_those_shots_do(run):
    found = run.predict({"t": TIMES}, subsystems=[[0, 1, 2]])
    measured = qdist.estimate(dataset(CHAIN, "0101", TIMES, 4000, dephasing=DEPHASING), subsystems=[[0, 1, 2]])
    truth = [[-np.log(np.linalg.norm(reduced(state, [0, 1, 2])) ** 2)] for state in exact(TIMES)]
    assert rms(found["entropies"] - truth) < rms(found["entropies_error"]) < 0.8 * rms(measured["entropies_error"])


def test_it_samples_scores_and_gives_its_state_at_any_time(run):
    (state,) = exact([2.7])
    own = run.state({"t": 2.7}).to_dense()
    assert np.abs(np.linalg.eigvalsh(own - state)).sum() / 2 < 0.08
    drawn = ModelShots(LoadedModel(RecordRun.open(run)), np.array([[2.7]]), 0).shots(0, 0, 20_000)[0]
    assert 1e-3 < chi_square_p(drawn, outcome_probabilities(np.asarray(own), PAULI6)) < 0.999
    records = shots_of([state], 2000, 1)
    best = -np.log(outcome_probabilities(state, PAULI6)[tuple(records[0].T)]).mean()
    assert run.score(qdist.import_data(records, conditions={"t": [2.7]}))["nll"].mean() == pytest.approx(best, abs=0.01)


def test_the_command_writes_a_table_and_a_picture(run, tmp_path, capsys):
    assert main(["parameters", str(run.path), "--out", f"{tmp_path}/h.csv", "--plot", f"{tmp_path}/h.png"]) == 0
    assert "X0 X1" in capsys.readouterr().out
    table = pd.read_csv(tmp_path / "h.csv").set_index("term")
    assert table.loc["Z1 Z2", "value"] == pytest.approx(CHAIN["Z1 Z2"], abs=4 * table.loc["Z1 Z2", "error"])
    assert (tmp_path / "h.png").read_bytes().startswith(b"\x89PNG")
    run.parameters(out=tmp_path / "h.json")
    keys = {"terms", "coefficients", "coefficients_error", "coefficients_identified", "notes"}
    assert keys | {"noise_terms", "noise_rates", "noise_rates_error"} <= set(
        json.loads((tmp_path / "h.json").read_text())
    )


def test_fast_couplings_are_found_in_any_unit_of_time_and_with_no_shots_at_the_start():
    hamiltonian, times = random_chain(3, 2, size=2500), np.linspace(0.125e-3, 1.5e-3, 12)
    records = shots_of(densities(hamiltonian, product_state("0+1"), times), 1000, 0)
    run = qdist.train(qdist.import_data(records, conditions={"delay": times}), settings={"model.time": "delay"})
    found = run.parameters()
    scores, is_there = deviations(found, hamiltonian)
    assert np.abs(scores).max() < 4
    assert np.median(found["coefficients_error"][is_there]) < 0.03 * 2500


def test_a_field_that_a_conserved_magnetisation_hides_is_marked():
    hopping = {f"{a}{i} {a}{i + 1}": 0.4 + 0.2 * i for i in range(3) for a in "XY"}
    hamiltonian = hopping | {f"Z{i}": 0.6 + 0.1 * i for i in range(4)}
    found = qdist.train(dataset(hamiltonian, "0101", TIMES, 2000), model="dynamics").parameters()
    is_identified = dict(zip(found["terms"], found["coefficients_identified"], strict=True))
    assert [is_identified[term] for term in hamiltonian] == [True] * 6 + [False] * 4
    assert np.abs(deviations(found, hamiltonian)[0]).max() < 3
    assert "continuous symmetry" in str(found)


def test_signs_that_one_basis_leaves_open_are_marked_and_the_sizes_are_given():
    hamiltonian, times = {"X0": 1, "X1": -0.7, "Z0": 0.4, "Z1": -0.3, "Z0 Z1": 0.8}, np.linspace(0, 3, 16)
    records = shots_of(densities(hamiltonian, product_state("00"), times), 2000, 0, PAULI6[4:] * 3) + 4
    data = qdist.import_data(records, conditions={"time": times}, povm="Z")
    found = qdist.train(data, settings={"model.terms": list(hamiltonian)}).parameters()
    assert found["terms"].tolist() == list(hamiltonian)
    assert not found["coefficients_identified"].any()
    assert np.abs(deviations(found, hamiltonian)[0]).max() < 2
    sizes = np.abs(found["coefficients"]) - np.abs(list(hamiltonian.values()))
    assert (np.abs(sizes) < 4 * found["magnitudes_error"]).all()
    assert found["magnitudes_error"].max() < 0.05
    assert "H → −H" in str(found)


@pytest.mark.parametrize("terms", [(), ("ZZ", "drive * (X0 + X1)", "Z")])
def test_coefficients_may_grow_with_other_conditions(terms):
    def hamiltonian(drive):
        return {"Z0 Z1": 0.7, "Z0": 0.3, "X0": 0.02 * drive, "X1": 0.02 * drive}

    times, drives = TIMES[:5], [20, 30, 50, 60]
    states = [state for drive in drives for state in densities(hamiltonian(drive), product_state("0r"), times)]
    conditions = {"t": np.tile(times, 4), "drive": np.repeat(drives, 5)}
    data = qdist.import_data(shots_of(states, 1000, 0), conditions=conditions)
    run = qdist.train(data, model="dynamics", settings={"model.terms": terms})
    truth = {"Z0 Z1": 0.7, "Z0": 0.3, "drive * X0": 0.02, "drive * X1": 0.02}
    assert np.abs(deviations(run.parameters(), truth)[0]).max() < 4
    found = run.predict({"t": [1.1, 1.1], "drive": [40, 200]}, observables=["Z0"])
    expected = np.trace(densities(hamiltonian(40), product_state("0r"), [1.1])[0] @ operator({0: 3}, 2)).real
    assert abs(found["observables"][0, 0] - expected) < 3.5 * found["observables_error"][0, 0] < 0.1
    assert found["observables_checked"].ravel().tolist() == [True, False]


def test_a_term_that_is_not_considered_widens_the_bars_of_the_others():
    listed = random_chain(3, 4)
    data = dataset(listed | {"X0 Z1 X2": 0.22}, "010", TIMES, 6000)
    found = qdist.train(data, settings={"model": {"terms": list(listed), "restarts": 0}}).parameters()
    assert "earlier and later times disagree" in str(found)
    assert 0.5 < np.abs(deviations(found, listed)[0]).max() < 4


def test_where_no_hamiltonian_fits_the_shots_win_and_nothing_is_identified():
    ghz, times = projector(np.eye(8)[[0, 7]].sum(0) / 2**0.5), np.arange(5.0)
    states = [ghz, product_state("010"), np.eye(8) / 8, product_state("+r1"), ghz]
    data = qdist.import_data(shots_of(states, 1500, 0), conditions={"t": times})
    run = qdist.train(data, model="dynamics", settings={"model.restarts": 0})
    assert "misses" in str(run)
    assert not run.parameters()["coefficients_identified"].any()
    found = run.predict({"t": [0, 1, 2, 2.5]}, observables=["Z0 Z1"])
    assert (np.abs(found["observables"][:3, 0] - [1, -1, 0]) < 4 * found["observables_error"][:3, 0]).all()
    assert found["observables_error"][:3].max() < 0.12
    assert found["observables_checked"].ravel().tolist() == [True, True, True, False]


def pairs_in_a_row(seeds, times, shots):
    """A chain whose pairs do not interact, so that QuTiP evolves each by itself; and its Hamiltonian."""
    records, truth = [], {}
    for n, seed in enumerate(seeds):
        pair = random_chain(2, seed)
        records.append(shots_of(densities(pair, product_state("0+"), times, [0.3, 0.3]), shots, seed))
        truth |= {" ".join(f"{p[0]}{int(p[1]) + 2 * n}" for p in term.split()): c for term, c in pair.items()}
    return qdist.import_data(np.concatenate(records, 2), conditions={"t": times}), truth


def test_too_few_times_to_choose_the_terms_give_wide_bars():
    data, truth = pairs_in_a_row([1, 2, 5], [0, 0.4, 0.8], 2500)
    found = qdist.train(data, model="dynamics", settings={"model.reach": 1}).parameters()
    assert np.abs(deviations(found, truth)[0]).max() < 4
    assert not found["coefficients_identified"].all()


def test_a_long_chain_is_learned_through_windows():
    data, truth = pairs_in_a_row(range(7), [0, 0.4, 0.8, 1.2, 1.6], 2500)
    run = qdist.train(data, model="dynamics", settings={"model": {"bond": 12, "members": 4}})
    found = run.parameters()
    scores, is_there = deviations(found, truth)
    assert 0.5 < rms(scores[is_there]) < 1.4
    assert np.median(found["coefficients_error"][is_there]) < 0.08
    is_z = np.char.startswith(found["noise_terms"], "dephasing Z")
    assert 0.3 < rms((found["noise_rates"][is_z] - 0.3) / found["noise_rates_error"][is_z]) < 1.6


@pytest.mark.parametrize(
    ("conditions", "words", "message"),
    [
        ({"h": [0, 1]}, [], "model.time=NAME"),
        ({"t": [1, 1], "h": [0, 1]}, [], "two times or more"),
        ({"t": [0, 1]}, ["model.terms=X0 X7"], "name sites from 0 to 1"),
        ({"t": [0, 1]}, ["model.terms=t * X0"], "is the time or never varies"),
        ({"t": [0, 1], "h": [0, 1]}, ["model.terms=h * X0 + X1"], "in brackets"),
        ({"t": [0, 1]}, ["train.folds=2"], "leave train.folds out"),
    ],
)
def test_what_it_cannot_fit_is_refused(refused, tmp_path, conditions, words, message):
    qdist.import_data(shots_of([np.eye(4) / 4] * 2, 100, 0), conditions=conditions, out=tmp_path / "data")
    assert message in refused("train", tmp_path / "data", "--model", "dynamics", *words, "--out", tmp_path / "run")


@pytest.mark.parametrize(("time", "message"), [(-1, "before the initial state"), (1e9, "check its unit")])
def test_a_time_that_it_cannot_reach_is_refused(run, time, message):
    with pytest.raises(qdist.QdistError, match=message):
        run.predict({"t": [time]})
