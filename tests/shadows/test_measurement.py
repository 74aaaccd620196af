"""A setting for each shot, which turns each qubit by any unitary: its effects and its frame, against dense matrices."""

from functools import reduce
from itertools import product

import numpy as np
import pytest
from scipy.stats import unitary_group

from qdist.moments.frames import make_frame
from qdist.moments.tables import CountedMoments
from qdist.schema.measurement import LocalSettings, OnePovm
from qdist.schema.povm import make_povm
from qdist.schema.readout import Readout
from tests.shadows.machine import STATE
from tests.systems import PAULI6, SIGMA, operator, reduced

SITES, SETTINGS = 3, 5
UNITARIES = unitary_group.rvs(2, SETTINGS * SITES, random_state=0).reshape(SETTINGS, SITES, 2, 2)
FLIPS = np.array([[0.02, 0.08], [0.05, 0.12], [0.01, 0.04]])
LOSSES = np.array([[0.02, 0.35], [0.3, 0.05], [0.1, 0.4]])
NEVER = np.zeros((SITES, 2))
DETECTORS = {"perfect": (NEVER, NEVER), "misreading": (FLIPS, NEVER), "lossy": (FLIPS, LOSSES)}


def readout_of(flips, losses):
    """A calibration whose counts are the expected ones."""
    if not flips.any():
        return None
    lost = np.round(10**6 * losses).astype(int)
    read = 10**6 - lost
    wrong = np.round(read * flips).astype(int)
    return Readout(shots=read.tolist(), wrong=wrong.tolist(), lost=lost.tolist() if losses.any() else ())


def response(flips, losses):
    """P(0, 1 or nothing is read | bit) (3, 2), of one qubit."""
    read = np.array([[1 - flips[0], flips[1]], [flips[0], 1 - flips[1]]])
    return np.vstack([read * (1 - losses), losses])


def token_chances(state, unitaries, flips=NEVER, losses=NEVER):
    """(2S + 1, …): turn the whole state by each setting, read its diagonal, and pass that through the detectors."""
    settings, sites = unitaries.shape[:2]
    detectors = reduce(np.kron, [response(flips[site], losses[site]) for site in range(sites)])
    chances = np.zeros([2 * settings + 1] * sites)
    for setting, local in enumerate(unitaries):
        turn = reduce(np.kron, local)
        read = detectors @ np.diag(turn @ state @ turn.conj().T).real
        tokens = [2 * setting, 2 * setting + 1, 2 * settings]
        chances[np.ix_(*[tokens] * sites)] += read.reshape([3] * sites) / settings
    return chances


def site_chances(chances, site):
    return chances.sum(tuple(other for other in range(chances.ndim) if other != site))


def pauli_values(state, sites):
    """In base-4 order."""
    strings = (operator(enumerate(axes), sites) for axes in product(range(4), repeat=sites))
    return np.array([np.trace(state @ string).real for string in strings])


def bloch_vectors(frame, chances):
    """(L, 4): what the frame makes of infinitely many shots; 0 along an axis that it knows nothing of."""
    singles = np.array([site_chances(chances, site) for site in range(chances.ndim)])
    return CountedMoments.of(singles, frame, range(chances.ndim)).strings.means


BLOCH = np.array([pauli_values(reduced(STATE, [site]), 1) for site in range(SITES)])


@pytest.mark.parametrize("kept", [1, 0.7])
@pytest.mark.parametrize("detector", ["perfect", "misreading"])
def test_effects_give_the_chances_of_turning_the_state_and_reading_it_in_z(detector, kept):
    effects = LocalSettings(UNITARIES, readout_of(*DETECTORS[detector])).effects(kept)
    state = STATE
    for site in range(SITES):  # depolarise it
        paulis = [operator([(site, axis)], SITES) for axis in range(4)]
        state = kept * state + (1 - kept) * sum(pauli @ state @ pauli for pauli in paulis) / 4
    chances = token_chances(state, UNITARIES, *DETECTORS[detector])
    for setting, bits in product(range(SETTINGS), product(range(2), repeat=SITES)):
        tokens = 2 * setting + np.array(bits)
        # Each site's effect holds the setting's chance, and the setting is drawn only once.
        effect = SETTINGS ** (SITES - 1) * reduce(np.kron, effects[range(SITES), tokens])
        assert np.trace(STATE @ effect) == pytest.approx(chances[*tokens], abs=1e-12)


@pytest.mark.parametrize("detector", DETECTORS)
def test_each_settings_effects_are_positive_and_sum_to_its_share_of_the_identity(detector):
    effects = LocalSettings(UNITARIES, readout_of(*DETECTORS[detector])).effects()
    assert np.linalg.eigvalsh(effects).min() > -1e-12
    sums = effects.reshape(SITES, SETTINGS, 2, 2, 2).sum(2)
    np.testing.assert_allclose(SETTINGS * sums, np.broadcast_to(np.eye(2), sums.shape), atol=1e-12)


def test_once_the_loss_is_evened_the_shots_follow_the_effects_and_the_evened_frame():
    measurement = LocalSettings(UNITARIES, readout_of(FLIPS, LOSSES))
    chances, frame = token_chances(STATE, UNITARIES, FLIPS, LOSSES), make_frame(measurement, evened=True)
    for site, effects in enumerate(measurement.effects()):
        # The weights of a reading of 0 and of 1 with which either bit counts once.
        weights = np.linalg.solve(response(FLIPS[site], LOSSES[site])[:2].T, np.ones(2))
        evened = site_chances(chances, site)[:-1] * np.tile(weights, SETTINGS)
        np.testing.assert_allclose(np.einsum("kij,ji->k", effects, reduced(STATE, [site])), evened, atol=1e-12)
        np.testing.assert_allclose(frame.values[site, :, :-1] @ evened, BLOCH[site], atol=1e-12)


def test_the_frames_snapshots_invert_the_measurement_channel():
    """Huang, Kueng and Preskill (2020), Eq. 2, with the channel as a matrix on the entries of ρ."""
    frame = make_frame(LocalSettings(UNITARIES))
    for site in range(SITES):
        seen = np.array(
            [(turn.conj().T @ np.diag(bit) @ turn).ravel() for turn in UNITARIES[:, site] for bit in np.eye(2)]
        )
        channel = seen.T @ seen.conj() / SETTINGS
        snapshots = np.linalg.solve(channel, seen.T).T.reshape(-1, 2, 2)
        np.testing.assert_allclose(frame.values[site, :, :-1], np.einsum("aij,kji->ak", SIGMA, snapshots), atol=1e-10)


@pytest.mark.parametrize("detector", DETECTORS)
def test_the_frame_gives_each_bloch_vector_through_any_detector(detector):
    frame = make_frame(LocalSettings(UNITARIES, readout_of(*DETECTORS[detector])))
    chances = token_chances(STATE, UNITARIES, *DETECTORS[detector])
    np.testing.assert_allclose(bloch_vectors(frame, chances), BLOCH, atol=1e-10)


@pytest.mark.parametrize("detector", DETECTORS)
def test_the_frame_gives_every_pauli_string_where_the_sites_are_turned_independently(detector):
    unitaries = UNITARIES[list(product(range(3), repeat=SITES)), range(SITES)]
    frame = make_frame(LocalSettings(unitaries, readout_of(*DETECTORS[detector])))
    chances = token_chances(STATE, unitaries, *DETECTORS[detector])
    tokens = np.transpose(np.nonzero(chances))
    # A lost qubit has no setting in its token, and counts for no string that acts on it.
    found = [
        (chances[*tokens.T] @ frame.values[range(SITES), axes, tokens].prod(1))
        / (chances[*tokens.T] @ frame.weights[range(SITES), axes, tokens].prod(1))
        for axes in product(range(4), repeat=SITES)
    ]
    np.testing.assert_allclose(found, pauli_values(STATE, SITES), atol=1e-8)


@pytest.mark.parametrize("detector", DETECTORS)
def test_turning_x_y_and_z_into_z_is_the_pauli_measurement(detector):
    turns = np.array([np.linalg.eigh(-pauli)[1].conj().T for pauli in SIGMA[1:]])
    readout = readout_of(*DETECTORS[detector])
    turned = LocalSettings(np.repeat(turns[:, None], SITES, 1), readout)
    pauli = OnePovm(make_povm("pauli6", SITES), SITES, readout)
    np.testing.assert_allclose(turned.effects(), pauli.effects() if readout else [PAULI6] * SITES, atol=1e-12)
    found, expected = (make_frame(measurement, "inverse") for measurement in (turned, pauli))
    np.testing.assert_allclose(found.values, expected.values, atol=1e-12)
    np.testing.assert_allclose(found.weights, expected.weights, atol=1e-12)


def test_turns_about_y_tell_of_x_and_z_and_nothing_of_y():
    halves = np.random.default_rng(1).uniform(0, np.pi, (SETTINGS, SITES, 1, 1))
    unitaries = np.cos(halves) * SIGMA[0] - 1j * np.sin(halves) * SIGMA[2]
    frame = make_frame(LocalSettings(unitaries, readout_of(FLIPS, NEVER)))
    assert not frame.weights[:, 2].any()
    found = bloch_vectors(frame, token_chances(STATE, unitaries, FLIPS))
    np.testing.assert_allclose(found, BLOCH * [1, 1, 0, 1], atol=1e-10)


def test_a_stuck_qubit_tells_nothing_and_leaves_the_others_alone():
    flips = np.array([FLIPS[0], [0, 1], FLIPS[2]])
    frame = make_frame(LocalSettings(UNITARIES, readout_of(flips, NEVER)))
    assert not frame.weights[1, 1:].any()
    found = bloch_vectors(frame, token_chances(STATE, UNITARIES, flips))
    np.testing.assert_allclose(found, [BLOCH[0], [1, 0, 0, 0], BLOCH[2]], atol=1e-10)
