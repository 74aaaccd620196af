from itertools import product

import pytest
import torch

from qdist.models.records.attention import attend, attend_on_cpu
from qdist.models.records.transformer import Transformer, TransformerSettings
from qdist.schema.alphabet import Alphabet
from qdist.schema.geometry import Geometry, chain_edges, couplings_on
from qdist.schema.space import RecordSpace
from tests.models.batches import batch_of
from tests.systems import chain_space, chi_square_p


def test_cached_sampling_follows_the_likelihood_which_sums_to_one():
    torch.manual_seed(0)
    space = chain_space(4, "tetrahedral", couplings_on(chain_edges(4)))
    model, conditions = (
        Transformer(space, TransformerSettings(width=16, layers=2)).eval(),
        torch.tensor([0.2, 1.0, 1.7]),
    )
    with torch.no_grad():
        exact = (-model.negative_log_likelihood(batch_of([list(product(range(4), repeat=4))], conditions[None]))).exp()
        records = model.sample(conditions, 30_000, torch.Generator().manual_seed(0))
    assert exact.sum().item() == pytest.approx(1, abs=1e-5)
    assert chi_square_p(records.numpy(), exact.double().view(4, 4, 4, 4).numpy()) > 1e-3


def test_the_default_has_the_size_of_the_papers_gpt2():
    model = Transformer(
        RecordSpace(vocabulary=Alphabet(letters="ACGU"), geometry=Geometry(sites=113)), TransformerSettings()
    )
    assert sum(parameter.numel() for parameter in model.parameters()) == pytest.approx(0.8e6, rel=0.03)


def test_the_compiled_attention_equals_the_one_that_runs_on_a_gpu():
    projected = torch.randn(5, 3, 3, 2, 6, generator=torch.Generator().manual_seed(0))
    caches = torch.zeros(2, 2, 3, 2, 5, 6)
    for site, one in enumerate(projected):
        torch.testing.assert_close(attend_on_cpu(one, caches[0], site), attend(one, caches[1], site))
