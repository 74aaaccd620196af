"""The three ways to evolve, their likelihoods and their derivatives."""

from functools import reduce
from itertools import product

import numpy as np
import pytest
import torch
from scipy.linalg import expm

from qdist.models.records.dynamics.posterior import NEVER_SHRUNK, Limits, Point, mode, supported
from qdist.models.records.dynamics.problem import Fit, from_nearest_poles
from qdist.models.records.dynamics.registers import DensityLikelihood, VectorLikelihood, noise_places
from qdist.models.records.dynamics.settings import DynamicsSettings
from qdist.models.records.dynamics.snapshots import Snapshot, overdispersion
from qdist.models.records.dynamics.system import System
from qdist.models.records.dynamics.trajectories import Trajectory
from qdist.models.records.dynamics.unknowns import Unknowns
from qdist.models.records.dynamics.windows import ChainLikelihood, WindowLikelihood
from qdist.mps.state import Mps
from qdist.properties.states import reduced_state
from qdist.schema.axes import haar_axes, tokens_along
from qdist.schema.geometry import chain_edges
from qdist.schema.pauli import spell
from qdist.schema.povm import MISSING
from tests.models.dynamics.machines import densities
from tests.systems import (
    PAULI6,
    chain_space,
    chi_square_p,
    off_diagonal,
    outcome_probabilities,
    pair_paulis,
    projector,
    random_vector,
    reduced,
)


def random_system(sites, seed=0):
    """With every term between neighbours, a tilted and entangled start, and every kind of noise."""
    rng, pairs = np.random.default_rng(seed), chain_edges(sites)
    groups = [(site,) for site in range(sites)] + list(pairs)
    strings = [tuple(zip(own, axes, strict=True)) for own in groups for axes in product((1, 2, 3), repeat=len(own))]
    system = System(tuple(strings), pairs, tuple(rng.integers(6, size=sites).tolist()))
    physical = 0.3 * rng.normal(size=system.size)
    physical[noise_places(system)] = rng.uniform(0.01, 0.05, noise_places(system).shape)
    return system, physical


@pytest.mark.parametrize("method", ["vector", "density", "chain"])
def test_a_trajectory_is_qutips(method):
    (system, physical), rates = random_system(4), np.outer([0, 0.1, 0.2, 0.3], [0, 0, 1, 0.5, 0]) * (method != "vector")
    physical[system.places.rates], physical[system.places.errors] = rates, 0
    start = projector(system.initial_vector(system.parts(torch.from_numpy(physical))).numpy())
    hamiltonian = dict(zip(map(spell, system.strings), physical, strict=False))
    expected = densities(hamiltonian, start, [1.3], rates[:, 2], rates[:, 3])[0]
    state = Trajectory(system, physical, method, 16).at(1.3)
    np.testing.assert_allclose(off_diagonal(state.pair_paulis()), off_diagonal(pair_paulis(expected)), atol=3e-3)

    part, target = reduced(expected, [0, 2, 3]), random_vector(3, 1)
    found = reduced_state(state, [0, 2, 3])
    assert found.purity() == pytest.approx(np.vdot(part, part).real, abs=3e-3)
    assert found.fidelity(Mps.of_vectors(target[None])) == pytest.approx((target.conj() @ part @ target).real, abs=3e-3)

    chances, measurement = outcome_probabilities(expected, PAULI6), chain_space(4).measurement
    records = state.shots(measurement.effects(), 20_000, np.random.default_rng(0))
    assert 1e-3 < chi_square_p(records, chances) < 0.999
    records[:, 3] = MISSING
    found = np.exp(state.log_chances(measurement.components_of(records[:200])))
    np.testing.assert_allclose(found, chances.sum(3)[tuple(records[:200, :3].T)], rtol=0.03)


def test_truncation_spares_the_short_strings():
    system, physical = random_system(10)
    physical[noise_places(system)] = 0
    exact, chain = (Trajectory(system, physical, method, 24).at(1.5) for method in ("vector", "chain"))
    assert max(map(len, chain.tensors)) == 24
    assert off_diagonal(exact.pair_paulis() - chain.pair_paulis()).std() < 0.006


@pytest.mark.parametrize("kind", ["vector", "density", "windows", "chain"])
@pytest.mark.parametrize("povm", ["pauli6", "tetrahedral"])
def test_a_gradient_is_the_slope_of_the_loss_and_the_sum_of_the_scores(kind, povm):
    (system, physical), rng, space = random_system(5), np.random.default_rng(0), chain_space(5, povm)
    physical[noise_places(system)] /= 5 if kind == "chain" else 1  # its slopes are of first order in the noise
    trajectory = Trajectory(system, physical * 0.8, "density", 0)
    snapshots = [
        Snapshot(space, time, trajectory.at(time).shots(space.measurement.effects(), 400, rng), None, 0.5 + time)
        for time in (0, 0.4, 1)
    ]
    likelihood = {
        "vector": VectorLikelihood(system, snapshots),
        "density": DensityLikelihood(system, snapshots, 3),
        "windows": WindowLikelihood(system, snapshots, 5),
        "chain": ChainLikelihood(system, snapshots, 5, 16),
    }[kind]
    gradient = likelihood.loss(physical)[1]
    each = zip(snapshots, likelihood.scores(physical, 400, np.ones(system.size, bool)), strict=True)
    scores = sum(snapshot.weight * own.sum(0).numpy() for snapshot, own in each)
    for places in map(np.ravel, system.places):
        size, step = np.linalg.norm(gradient[places]), np.zeros(system.size)
        step[places] = 1e-3 * gradient[places] / size
        slope = (likelihood.loss(physical + step)[0] - likelihood.loss(physical - step)[0]) / 2e-3
        assert slope == pytest.approx(size, rel=0.1 if kind == "chain" else 0.01)
        assert np.linalg.norm(scores[places] + gradient[places]) < 0.1 * size


def test_other_poles_leave_the_initial_state_as_it_is():
    unknowns, rng = Unknowns(chain_space(3), DynamicsSettings(), np.zeros(0)), np.random.default_rng(0)
    before = Fit(2 * rng.normal(size=unknowns.size), (0, 1, 2), np.zeros(0))
    after = from_nearest_poles(before, unknowns)

    def start(fit):
        system, physical = unknowns.system(fit.poles), unknowns.mapping(np.zeros(0)) @ fit.theta
        return projector(system.initial_vector(system.parts(torch.from_numpy(physical))).numpy())

    assert after.poles != before.poles
    assert np.linalg.norm(after.theta[unknowns.places.tilts], axis=1).max() < 0.52
    np.testing.assert_allclose(start(after), start(before), atol=1e-12)


def test_a_start_without_pairs_is_the_product_of_its_poles():
    system = System((), (), (2, 5, 0, 4))
    vector = system.initial_vector(system.parts(torch.zeros(system.size, dtype=torch.float64))).numpy()
    expected = reduce(np.kron, [[1, 0], [0, 1], [1, 1], [1, -1j]]) / 2
    assert abs(np.vdot(expected, vector)) == pytest.approx(1)


def test_a_class_of_noise_is_shrunk_away_and_one_that_stands_out_stays():
    rng, classes = np.random.default_rng(0), np.append(np.repeat([0, 1, 2], 30), NEVER_SHRUNK)
    truth = np.concatenate([5 * rng.normal(size=30), np.zeros(59), [9, 0]])
    seen = truth + rng.normal(size=91)
    variances = supported(Point(seen, 0, np.zeros(91)), np.eye(91), np.full(91, 100.0), classes, np.zeros(91, bool))
    assert np.flatnonzero(variances).tolist() == [*range(30), 89, 90]
    assert np.median(variances[:30]) == pytest.approx(np.mean(truth[:30] ** 2), rel=0.25)


def test_the_mode_of_a_bounded_quadratic_is_that_of_least_squares():
    from scipy.optimize import lsq_linear

    rng = np.random.default_rng(0)
    design, target, is_bounded = (
        rng.normal(size=(40, 12)) @ expm(rng.normal(size=(12, 12)) / 3),
        rng.normal(size=40),
        np.arange(12) < 8,
    )

    def loss(x):
        return np.square(design @ x - target).sum() / 2, design.T @ (design @ x - target)

    limits, start = Limits(is_bounded, np.ones(12)), Point.at(np.full(12, 0.5), loss)
    found = mode(loss, start, design.T @ design, np.full(12, 1e12), limits, tolerance=1e-12)
    expected = lsq_linear(design, target, (np.where(is_bounded, 0, -np.inf), np.inf), tol=1e-14).x
    assert (expected[:8] < 1e-9).any()
    np.testing.assert_allclose(found.theta, expected, atol=1e-5)


@pytest.mark.parametrize("wobble", [0, 0.1])
def test_shots_whose_rotations_err_count_as_fewer(wobble):
    rng, space = np.random.default_rng(0), chain_space(6, "haar")
    axes = haar_axes(rng, 300, 1, 6)
    means = 0.6 * axes[..., 2] + wobble * rng.normal(size=(300, 1, 6))
    records = tokens_along(axes, rng.random((300, 100, 6)) > (1 + means) / 2).reshape(-1, 6)
    expected = 1 + 100 * wobble**2 / (1 - np.mean(means**2))
    assert overdispersion(space, records) == pytest.approx(expected, abs=0.3 if wobble else 0)
