import numpy as np
import pytest
import torch

from qdist.mps.collapse import collapse, collapse_on_cpu
from qdist.mps.sampling import MpsSampler
from qdist.mps.state import Mps
from qdist.schema.measurement import Measurement
from qdist.schema.povm import make_povm
from qdist.spins.noise import Noise
from tests.systems import PAULI6, SIGMA, chi_square_p, operator, outcome_probabilities, projector, random_vector

UNSHARP = [
    [[0.3, "0.1-0.2j"], ["0.1+0.2j", 0.2]],
    [[0.2, "0.1j"], ["-0.1j", 0.7]],
    [[0.5, "-0.1+0.1j"], ["-0.1-0.1j", 0.1]],
]
CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU"))
TETRAHEDRON = [
    (0, 0, 1),
    (8**0.5 / 3, 0, -1 / 3),
    (-(2**0.5) / 3, (2 / 3) ** 0.5, -1 / 3),
    (-(2**0.5) / 3, -((2 / 3) ** 0.5), -1 / 3),
]
EFFECTS = {
    "pauli6": PAULI6,
    "tetrahedral": np.array([(SIGMA[0] + np.tensordot(s, SIGMA[1:], 1)) / 4 for s in TETRAHEDRON]),
    "XYZY": np.array([3 * PAULI6 * (np.arange(6) // 2 == basis)[:, None, None] for basis in (0, 1, 2, 1)]),
    "unsharp": np.vectorize(complex)(np.array(UNSHARP, object)),
}


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("name", EFFECTS)
def test_shots_follow_borns_rule(name, device):
    vector = random_vector(4, 0)
    povm = make_povm(UNSHARP if name == "unsharp" else name, 4)
    sampler = MpsSampler(Mps.of_vectors(vector[None]), povm.effects(4), torch.device(device))
    records = sampler(60_000, np.random.default_rng(1))
    assert chi_square_p(records, outcome_probabilities(projector(vector), EFFECTS[name])) > 1e-3
    assert chi_square_p(records, outcome_probabilities(projector(vector.conj()), EFFECTS[name])) < 1e-9


def test_shots_of_a_real_mixture_follow_borns_rule():
    vectors = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 3)))[0].T
    records = MpsSampler(Mps.of_vectors(vectors), np.array([PAULI6] * 3))(40_000, np.random.default_rng(2))
    assert chi_square_p(records, outcome_probabilities(vectors.T @ vectors / 3, PAULI6)) > 1e-3


def test_noisy_shots_follow_the_channel_and_then_the_misreading():
    vector, noise = random_vector(3, 3), Noise(depolarising=0.2, readout=(0.02, 0.15))
    density = projector(vector)
    for site in range(3):
        density = 0.8 * density + 0.05 * sum(
            operator([(site, a)], 3) @ density @ operator([(site, a)], 3) for a in range(4)
        )
    misread = np.kron(np.eye(3), [[0.98, 0.15], [0.02, 0.85]])
    expected = np.einsum("ai,bj,ck,ijk->abc", misread, misread, misread, outcome_probabilities(density, PAULI6))
    povm = make_povm("pauli6", 3)
    effects = Measurement(povm, 3, noise.known_readout(povm, 3)).effects(1 - noise.depolarising)
    sampler = MpsSampler(Mps.of_vectors(vector[None]), effects)
    assert chi_square_p(sampler(60_000, np.random.default_rng(4)), expected) > 1e-3


def test_the_compiled_step_equals_the_one_that_runs_on_a_gpu():
    generator = torch.Generator().manual_seed(0)
    opened, bras = torch.randn(4, 5, 2, 300, generator=generator), torch.randn(2, 7, 4, generator=generator)
    uniform, drawn = torch.rand(300, generator=generator), torch.empty(2, 300, dtype=torch.long)
    compiled = collapse_on_cpu(*(tensor.numpy() for tensor in (opened, bras, uniform, drawn[0])))
    torch.testing.assert_close(torch.from_numpy(compiled), collapse(opened, bras, uniform, drawn[1]))
    assert drawn[0].tolist() == drawn[1].tolist()
