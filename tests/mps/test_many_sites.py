"""Noise, likelihoods and whole-system properties of matrix product states, against dense matrices."""

from functools import reduce
from itertools import pairwise, product

import numpy as np
import pytest
import quimb.tensor as qtn
import torch
from hypothesis import given
from hypothesis import strategies as st

import qdist
from qdist.mps.channels import after_channels
from qdist.mps.dense_state import DenseState
from qdist.mps.noisy_likelihood import noisy_log_weights, plain_log_weights, summed_log_weights
from qdist.mps.pauli_chain import PauliChain
from qdist.mps.state import Mps
from qdist.schema.axes import axes_of_tokens, axes_of_unitaries, haar_axes, tokens_along, unitaries_along
from tests.bases import haar
from tests.systems import SIGMA, operator, projector, random_vector, reduced

SITES = 5


def random_tensors(rng, bonds, legs):
    return [rng.normal(size=(a, legs, b, 2)) @ [1, 1j] for a, b in pairwise(bonds)]


def density_of(tensors):
    whole = reduce(lambda left, right: np.tensordot(left, right, 1), tensors)
    whole = whole.reshape(len(whole), *[size for tensor in tensors for size in (2, tensor.shape[1] // 2)])
    kets = np.moveaxis(whole, range(1, 2 * len(tensors), 2), range(len(tensors))).reshape(2 ** len(tensors), -1)
    return kets @ kets.conj().T


@given(st.integers(0, 99), st.sets(st.integers(0, SITES - 1), min_size=1), st.sampled_from([(1, 2), (3, 2), (2, 4)]))
def test_a_pauli_chain_gives_what_the_reduced_density_matrix_does(seed, sites, sizes):
    rng, sites = np.random.default_rng(seed), sorted(sites)
    state = Mps.canonical(random_tensors(rng, [sizes[0], 3, 4, 3, 2, 1], sizes[1]))
    density, chain = reduced(density_of(state.tensors), sites), PauliChain(state, sites)
    target, axes = random_vector(len(sites), seed), haar_axes(rng, 2, len(sites))
    assert (
        chain.purity() == pytest.approx(np.linalg.norm(density) ** 2) == pytest.approx(chain.purity_by_weight().sum())
    )
    assert chain.fidelity(Mps.of_vectors(target[None])) == pytest.approx((target.conj() @ density @ target).real)
    factors = [[(np.eye(2), np.tensordot(axis, SIGMA[1:], 1)) for axis in own] for own in axes]
    parities = [[np.trace(density @ reduce(np.kron, chosen)).real for chosen in product(*own)] for own in factors]
    np.testing.assert_allclose(chain.parities(axes), parities, atol=1e-10)


@pytest.mark.parametrize("sites", [1, 4, 5])
def test_a_vector_and_its_chain_have_the_strings_of_each_weight(sites):
    vector, axes = random_vector(sites, 0), haar_axes(np.random.default_rng(0), 3, sites)
    expected = np.zeros(sites + 1)
    for string in product(range(4), repeat=sites):
        expected[np.count_nonzero(string)] += np.trace(projector(vector) @ operator(enumerate(string), sites)).real ** 2
    both = DenseState(vector.reshape([2] * sites)), PauliChain(Mps.of_vectors(vector[None]), range(sites))
    np.testing.assert_allclose([one.purity_by_weight() for one in both], [expected / 2**sites] * 2, atol=1e-10)
    np.testing.assert_allclose(*(one.parities(axes) for one in both), atol=1e-10)


def test_a_channel_in_the_traced_out_leg_is_amplitude_damping():
    state, decay = Mps.of_vectors(random_vector(2, 0)[None]), 0.3
    channel = np.diag([1, (1 - decay) ** 0.5, (1 - decay) ** 0.5, 1 - decay])
    channel[3, 0] = decay
    kraus = [np.kron(np.eye(2), one) for one in (np.diag([1, (1 - decay) ** 0.5]), np.array([[0, decay**0.5], [0, 0]]))]
    expected = sum(one @ projector(random_vector(2, 0)) @ one.T for one in kraus)
    np.testing.assert_allclose(density_of(after_channels(state, [np.eye(4), channel]).tensors), expected, atol=1e-12)


def test_the_whole_of_a_long_quimb_state_has_exact_fidelities_and_entropies():
    asked = {
        "fidelities": ["ghz", "w", "0" * 60, "ghz@" + ",".join(map(str, range(20)))],
        "subsystems": ["all", range(5, 30)],
    }
    found = qdist.estimate(qtn.MPS_ghz_state(60), **asked)
    np.testing.assert_allclose(found["fidelities"], [[1, 0, 0.5, 0.5]], atol=1e-10)
    np.testing.assert_allclose(found["entropies"], [[0, np.log(2)]], atol=1e-10)


def test_a_token_keeps_the_axis_that_its_unitary_turns_into_z():
    unitaries = haar(50, 2, np.random.default_rng(0))
    axes = axes_of_tokens(tokens_along(axes_of_unitaries(unitaries), 1))
    for turns in (unitaries, unitaries_along(axes)):
        np.testing.assert_allclose(turns.conj().mT @ SIGMA[3] @ turns, np.tensordot(axes, SIGMA[1:], 1), atol=3e-6)


@pytest.mark.parametrize(("states", "shots", "legs", "threads"), [(3, 37, 2, 2), (1, 700, 4, 2), (2, 1, 2, 1)])
def test_the_compiled_likelihood_is_borns_rule_and_has_the_plain_ones_gradient(states, shots, legs, threads):
    rng, bonds = np.random.default_rng(0), np.array([2, 4, 3, 4, 2, 1])
    tensors = torch.tensor(np.array([random_tensors(rng, [4] * 6, legs) for _ in range(states)]), dtype=torch.complex64)
    components = np.concatenate([np.ones((states, shots, SITES, 1)), 0.9 * haar_axes(rng, states, shots, SITES)], 3) / 2
    inputs, counts = (
        (tensors.requires_grad_(), torch.tensor(components).float().requires_grad_()),
        torch.rand(states, shots),
    )
    before = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        values = noisy_log_weights(*inputs, bonds)
        sums = (values * counts).sum(), summed_log_weights(*inputs, bonds, counts)
        found = [torch.autograd.grad(total, inputs) for total in sums]
    finally:
        torch.set_num_threads(before)
    density = density_of(
        [t[:a, :, :b] for t, a, b in zip(tensors[-1].detach().numpy(), bonds, bonds[1:], strict=False)]
    )
    effect = reduce(np.kron, np.tensordot(components[-1, -1], SIGMA, 1))
    assert values[-1, -1].item() == pytest.approx(np.log(np.trace(density @ effect).real), abs=1e-4)
    expected = torch.autograd.grad((plain_log_weights(*inputs, bonds) * counts).sum(), inputs)
    for gradients in found:
        torch.testing.assert_close(gradients, expected, rtol=1e-3, atol=1e-3)
