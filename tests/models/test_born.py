"""Both machines against brute force: every record is enumerated, from a density matrix built here."""

import os
import subprocess
import sys
from functools import reduce
from itertools import product

import numpy as np
import pytest
import quimb as qu
import quimb.tensor as qtn
import torch

from qdist.models.records.born.conditional import BornSettings, ConditionalBorn
from qdist.models.records.born.sequences import SequenceBorn, SequenceSettings
from qdist.models.records.chain_steps import _SweptBeliefs
from qdist.mps.likelihood import pure_log_weights
from qdist.mps.quimb_states import to_quimb
from qdist.mps.sparse_likelihood import sparse_log_weights
from qdist.properties.asked import Properties
from qdist.schema.alphabet import Alphabet
from qdist.schema.geometry import Geometry, chain_edges, couplings_on
from qdist.schema.pauli import PauliSum
from qdist.schema.space import RecordSpace
from qdist.schema.symmetries import HEISENBERG
from tests.models.batches import batch_of
from tests.systems import chain_space, chi_square_p, dense, operator, outcome_probabilities, reduced

COUPLINGS = [0.3, 1.4, 0.9, 0.5, 1.1]


def conditional(sites=4, povm="pauli6", **settings):
    torch.manual_seed(0)
    space = chain_space(sites, povm, couplings_on(chain_edges(sites)), HEISENBERG)
    model = ConditionalBorn(space, BornSettings(members=2, width=6, channels=3, **settings)).eval()
    for parameter in model.parameters():
        parameter.data += 0.1 * torch.randn_like(parameter)
    return model, torch.tensor(COUPLINGS[: sites - 1])


def sequences(**settings):
    torch.manual_seed(0)
    space = RecordSpace(vocabulary=Alphabet(letters="ACG"), geometry=Geometry(sites=5, edges=chain_edges(5)))
    model = SequenceBorn(space, SequenceSettings(bond=3, members=2, start="random", **settings)).eval()
    model.logits.data = torch.tensor([0.4, -0.3])
    return model, torch.zeros(0)


def member_densities(model, conditions):
    """Contract each member's raw tensors, trace out what is hidden, and apply its channel."""
    with torch.no_grad():
        full = model.head.full(model.head(model.network(conditions[None])))
        tensors = (full if torch.is_tensor(full) else full.dense()).numpy().astype(complex)
    sites = model.space.sites
    for member, kept in zip(tensors, model._kept(), strict=True):
        vector = reduce(lambda left, right: np.tensordot(left, right, 1), member)[: model.head.mixture, ..., 0]
        vector = np.moveaxis(
            vector.reshape(len(vector), *[2, model.settings.purification] * sites), range(1, 2 * sites, 2), range(sites)
        )
        density = vector.reshape(2**sites, -1) @ vector.reshape(2**sites, -1).conj().T
        for site in range(sites):
            twirled = sum(operator([(site, a)], sites) @ density @ operator([(site, a)], sites) for a in range(4)) / 4
            density = kept * density + (1 - kept) * twirled
        yield density / np.trace(density)


def brute_force(model, conditions):
    if isinstance(model, ConditionalBorn):
        return outcome_probabilities(
            np.mean(list(member_densities(model, conditions)), 0), model.space.povm.effects(model.space.sites)
        )
    with torch.no_grad():
        weights, tensors, effects = (
            model.logits.softmax(0).numpy(),
            model._isometries().numpy(),
            model._effects().numpy(),
        )
    vectors = [reduce(lambda left, right: np.tensordot(left, right, 1), member)[0].reshape(-1, 3) for member in tensors]
    return outcome_probabilities(sum(w * v @ v.conj().T for w, v in zip(weights, vectors, strict=True)), effects)


MACHINES = {
    "su2": lambda: conditional(symmetry="su2", bond=12),
    "su2, odd": lambda: conditional(3, symmetry="su2", bond=12),
    "su2, noisy, tetrahedral": lambda: conditional(povm="tetrahedral", symmetry="su2", bond=8, depolarised=True),
    "su2, any spin": lambda: conditional(symmetry="su2", bond=8, spin=2),
    "su2, any spin, odd": lambda: conditional(5, symmetry="su2", bond=4, spin=2.5),
    "free": lambda: conditional(bond=4),
    "free, fixed basis": lambda: conditional(povm="XYZY", bond=3),
    "free, purified": lambda: conditional(bond=3, purification=2, depolarised=True),
    "one-hot": sequences,
    "one-hot, complex": lambda: sequences(field="complex"),
    "trainable, d < K": lambda: sequences(field="complex", embedding="trainable", physical=2),
    "trainable, d > K": lambda: sequences(field="complex", embedding="trainable", physical=4),
}


@pytest.fixture(scope="module", params=MACHINES)
def machine(request):
    model, conditions = MACHINES[request.param]()
    return model, conditions, brute_force(model, conditions)


def probabilities_of(model, conditions, records):
    with torch.no_grad():
        return (-model.negative_log_likelihood(batch_of([records], conditions[None]))).exp()[0].numpy()


def common_record(exact):
    return np.array(np.unravel_index(exact.argmax(), exact.shape), np.uint8)


def test_the_likelihood_is_borns_rule_and_sums_to_one(machine):
    model, conditions, exact = machine
    assert exact.sum() == pytest.approx(1, abs=1e-5)
    found = probabilities_of(model, conditions, list(product(*map(range, exact.shape))))
    np.testing.assert_allclose(found, exact.ravel(), rtol=2e-3, atol=1e-8)


def test_missing_tokens_are_marginalised_exactly(machine):
    model, conditions, exact = machine
    masks = np.array(list(product([False, True], repeat=exact.ndim)))
    records = np.where(masks, 255, common_record(exact))
    expected = [exact[tuple(slice(None) if token == 255 else token for token in record)].sum() for record in records]
    np.testing.assert_allclose(probabilities_of(model, conditions, records), expected, rtol=1e-3)
    np.testing.assert_allclose(
        [np.exp(model.distribution(conditions).log_probability(r)) for r in records], expected, rtol=1e-3
    )


def test_conditionals_are_ratios_of_marginals(machine):
    model, conditions, exact = machine
    distribution, record = model.distribution(conditions), common_record(exact)
    given = np.where(np.arange(exact.ndim) == 1, record, 255)
    table = exact[:, record[1]].sum(tuple(range(2, exact.ndim - 1)))
    np.testing.assert_allclose(distribution.marginal([2, 0], given), table.T / table.sum(), atol=1e-5)
    for site, found in enumerate(distribution.site_probabilities(record)):
        line = exact[(*record[:site], slice(None), *record[site + 1 :])]
        np.testing.assert_allclose(found, line / line.sum(), atol=1e-5)


def test_samples_follow_the_likelihood_with_a_template_and_in_any_order(machine):
    model, conditions, exact = machine
    assert chi_square_p(model.sample(conditions, 30_000, torch.Generator().manual_seed(0)).numpy(), exact) > 1e-3
    token, rng = common_record(exact)[1], np.random.default_rng(0)
    template = np.where(np.arange(exact.ndim) == 1, token, 255)
    for shots, order in ((10_000, ()), (250, (2, 0))):
        filled = model.distribution(conditions).sample(shots, rng, template, order)
        assert (filled[:, 1] == token).all()
        assert chi_square_p(filled[:, [0, 2]], exact[:, token].sum(tuple(range(2, exact.ndim - 1)))) > 1e-3


def test_the_ensembles_state_in_quimb_gives_the_models_probabilities(machine):
    model, conditions, exact = machine
    with torch.no_grad():
        members = model.members(conditions)
        effects = model._effects().numpy() if model.space.alphabet else model.space.measurement.effects()
    np.testing.assert_allclose(outcome_probabilities(to_quimb(members).to_dense(), effects), exact, atol=1e-6)


@pytest.mark.parametrize(
    "name", ["su2", "su2, odd", "su2, any spin", "su2, noisy, tetrahedral", "free", "free, purified"]
)
def test_quimbs_expectation_values_of_each_member_and_of_the_ensemble_are_the_read_out(name):
    model, conditions = MACHINES[name]()
    sites = model.space.sites
    strings = ["XYZ", "YIY", "IZI", "ZZI"]
    texts = [" ".join(f"{letter}{site}" for site, letter in enumerate(s) if letter != "I") for s in strings]
    with torch.no_grad():
        members = model.members(conditions)
        read = model.read_out(conditions, Properties.read(sites, observables=texts))["observables"]
    operators = [qtn.MPO_product_operator([qu.pauli(letter) for letter in s.ljust(sites, "I")]) for s in strings]
    for chosen, expected in [(members, read.mean(0)), *(([member], read[n]) for n, member in enumerate(members))]:
        state = to_quimb(chosen)
        if isinstance(state, qtn.MatrixProductState):
            found = [qtn.expec_TN_1D(state.H, operator, state) for operator in operators]
        else:
            found = [operator.apply(state).trace() for operator in operators]
        np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    "name", ["su2", "su2, odd", "su2, any spin", "su2, noisy, tetrahedral", "free", "free, purified"]
)
def test_the_read_out_is_that_of_the_density_matrix(name):
    model, conditions = MACHINES[name]()
    sites, text = model.space.sites, "0.5 X0 Y1 Z2 - Y0 Y2 + 0.3 Z1 + 2"
    with torch.no_grad():
        pairs, named = (
            model.read_out(conditions, p)
            for p in (Properties(), Properties.read(sites, observables=[text], subsystems=[[2, 0, 1]]))
        )
    for member, density in enumerate(member_densities(model, conditions)):
        entropies = [
            -np.log(np.trace(reduced(density, kept) @ reduced(density, kept)).real) for kept in ([0, 2], [1], [0, 1, 2])
        ]
        values = [np.trace(density @ dense(PauliSum.parse(t), sites)).real for t in ("X0 X2 + Y0 Y2 + Z0 Z2", text)]
        np.testing.assert_allclose(
            [3 * pairs["correlation"][member, 0, 2], named["observables"][member, 0]], values, atol=1e-5
        )
        np.testing.assert_allclose(
            [*pairs["renyi2"][member, [2, 1], [0, 1]], named["entropies"][member, 0]], entropies, atol=1e-5
        )


@pytest.mark.parametrize("sites", [5, 6])
def test_the_compiled_likelihood_and_its_gradient_equal_the_plain_ones(sites):
    model, conditions = conditional(sites, symmetry="su2", bond=24)
    head, bras, records, upstream = (
        model.head,
        torch.view_as_complex(model.bras),
        torch.randint(6, (2, 150, sites)),
        torch.rand(2, 150),
    )
    tensors = head(model.network(conditions[None])).detach().requires_grad_()
    fast = sparse_log_weights(head.full(tensors), bras, records, head.mixture)
    plain = pure_log_weights(head.full(tensors).dense(), bras, records, head.mixture)
    possible = plain.detach() > plain.max() - 15  # a singlet forbids some shots, and their logs are rounding noise
    torch.testing.assert_close(fast[possible], plain[possible], atol=1e-3, rtol=1e-4)
    gradients = [torch.autograd.grad((weights * upstream * possible).sum(), tensors)[0] for weights in (fast, plain)]
    assert (gradients[0] - gradients[1]).norm() < 1e-3 * gradients[1].norm()


def test_a_mirrored_and_rescaled_chain_gets_the_mirrored_state():
    model, conditions = conditional(6, symmetry="su2", bond=24)
    with torch.no_grad():
        straight, mirrored = (
            model.read_out(x, Properties())["correlation"] for x in (conditions, 5 * conditions.flip(0))
        )
    np.testing.assert_allclose(mirrored[:, ::-1, ::-1], straight, atol=1e-4)


def test_the_trainable_embedding_is_a_povm():
    effects = MACHINES["trainable, d > K"]()[0]._effects().detach()
    torch.testing.assert_close(effects.sum(0), torch.eye(4, dtype=torch.complex64))
    assert torch.linalg.eigvalsh(effects).min() > -1e-6


@pytest.mark.parametrize("sites", [1, 2, 7])
def test_belief_propagations_own_gradient_equals_finite_differences(sites):
    weights = torch.randn(sites, 3, dtype=torch.float64, generator=torch.Generator().manual_seed(0), requires_grad=True)
    assert torch.autograd.gradcheck(_SweptBeliefs.apply, weights)


def test_the_compiled_gradient_has_the_same_bits_fresh_from_the_compiler_and_from_its_cache(tmp_path):
    code = """if True:
        import torch
        from qdist.models.records.born.symmetric import SymmetricTensors
        from qdist.mps.sparse_likelihood import sparse_log_weights

        torch.manual_seed(0)
        head, bras = SymmetricTensors(8, 2, 4, 16, 0, False), torch.randn(8, 6, 2, dtype=torch.complex64)
        tensors = head.full(head(torch.randn(2, 2, 1, 8, 4)))
        weights = sparse_log_weights(tensors, bras, torch.randint(6, (2, 64, 8)), 1)
        print(torch.autograd.grad(weights.sum(), tensors.values)[0].tolist())
    """
    variables = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    fresh, cached = (subprocess.check_output([sys.executable, "-c", code], env=variables) for _ in range(2))
    assert fresh == cached
