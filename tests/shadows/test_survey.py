"""What a first look at the shots finds, and what random settings say of the bases that they miss."""

import numpy as np
import pytest

import qdist
from benchmarks.hostile.dense import chain, exchange, ground, measure
from qdist.shadows.survey import frequencies_in, survey
from tests.systems import PAULI6, outcome_probabilities, projector, random_vector

TIMES = np.linspace(-3, 3, 60)


def scores(*signals):
    noisy = 20 * np.transpose(signals) + np.random.default_rng(0).normal(size=(len(signals[0]), len(signals)))
    return noisy - noisy.mean(0)


@pytest.mark.parametrize("times", [TIMES, np.sort(np.random.default_rng(1).uniform(-3, 3, 60))], ids=["even", "random"])
def test_two_tones_are_found_over_a_trend(times):
    found = frequencies_in(times, scores(np.cos(5 * times) + times / 3, 0.5 * np.sin(11.3 * times), 0 * times), 6)
    assert found[:2] == pytest.approx([5, 11.3], abs=0.15)


@pytest.mark.parametrize("signal", [0 * TIMES, np.tanh(3 * TIMES), np.sign(TIMES - 0.4), np.exp(-TIMES) / 10])
def test_noise_a_crossover_a_step_and_a_decay_are_no_fringes(signal):
    assert frequencies_in(TIMES, scores(signal, 0 * signal), 6) == []


def test_no_fringe_is_guessed_across_a_gap():
    times = np.concatenate([np.linspace(-1.6, -1.4, 6), np.linspace(1.4, 1.6, 6)])
    assert frequencies_in(times, scores(np.sin(2 * times + 3.2)), 6) == []


@pytest.mark.parametrize(
    ("sites", "sign", "kept", "spin"),
    [(6, 1, 1, None), (5, 1, 1, None), (6, 1, 0.9, None), (6, -1, 1, 3), (5, -1, 1, 2.5)],
)
def test_the_total_spin_is_found_only_where_it_is_high(sites, sign, kept, spin):
    state = ground(sign * sum(exchange(sites, *edge) for edge in chain(sites)))
    settings = {"symmetries": "su2" + ",noiseless" * (kept == 1)}
    data = qdist.import_data(measure(state, 5000, kept, np.random.default_rng(0)), settings=settings)
    assert survey(data, 6).total_spin == spin


def shared_settings(state, settings, shots, rng):
    chances, records = outcome_probabilities(state, PAULI6), []
    for bases in settings:
        own = chances[np.ix_(*([2 * basis, 2 * basis + 1] for basis in bases))].ravel()
        bits = np.transpose(np.unravel_index(rng.choice(own.size, shots, p=own / own.sum()), [2] * len(bases)))
        records.append(2 * bases + bits)
    return np.concatenate(records)


@pytest.mark.parametrize("vector", [random_vector(4, 0), np.eye(16)[[0, 15]].sum(0) / 2**0.5], ids=["random", "GHZ"])
def test_an_entropy_from_random_settings_that_miss_some_bases_is_unbiased(vector):
    rng, state = np.random.default_rng(0), 0.8 * projector(vector) + 0.2 * np.eye(16) / 16
    records = [shared_settings(state, rng.integers(3, size=(70, 4)), 40, rng) for _ in range(150)]
    found = qdist.estimate(
        qdist.import_data(np.array(records), conditions=np.arange(150.0)[:, None]), subsystems="0,1,2,3"
    )
    entropies, purity = found.estimates["entropies"], np.trace(state @ state).real
    purities = np.exp(-entropies.value)
    assert abs(purities.mean() - purity) < 4 * purities.std() / 150**0.5
    assert (np.abs(entropies.value + np.log(purity)) < 2 * entropies.error).mean() > 0.88
    assert np.median(entropies.error) < 1.6 * entropies.value.std()


def test_settings_that_were_chosen_for_the_state_do_not_stand_for_the_others():
    rng, state = np.random.default_rng(0), projector(np.eye(64)[[0, 63]].sum(0) / 2**0.5)
    records = shared_settings(state, [*rng.integers(2, size=(60, 6)), np.full(6, 2)], 30, rng)
    with pytest.raises(qdist.QdistError, match="miss a basis"):
        qdist.estimate(records, subsystems="0,1,2")
