from itertools import product

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from qdist.models.records.quadim.model import Quadim
from qdist.models.records.quadim.process import reverse, square_root_levels
from qdist.models.records.quadim.settings import QuadimSettings, Sampler
from qdist.schema.geometry import chain_edges, couplings_on
from qdist.schema.symmetries import HEISENBERG
from tests.models.batches import batch_of
from tests.systems import PAULI6, chain_space, chi_square_p, draw, outcome_probabilities, projector

SINGLET = outcome_probabilities(projector(np.array([0, 1, -1, 0]) / 2**0.5), PAULI6)
CHAIN = chain_space(6, conditions=couplings_on(chain_edges(6)), symmetries=HEISENBERG)


def with_the_exact_posterior(sampler):
    """A model whose network is replaced by Bayes's rule for a singlet, so that only the sampler is on trial."""
    model = Quadim(chain_space(2), QuadimSettings(sampler=sampler))
    prior, embeddings = torch.tensor(SINGLET).float(), model.denoiser.embed(torch.arange(6)).detach()

    def exact(u, level, context):
        own = level[..., None, None] * (u @ embeddings.T)
        likelihood = own.softmax(-1)
        return own + torch.stack([likelihood[..., 1, :] @ prior.T, likelihood[..., 0, :] @ prior], -2).log()

    model.denoiser.round = exact
    return model


@pytest.mark.parametrize("sampler", [Sampler(), Sampler(order=1, steps=300), Sampler(method="ancestral", steps=300)])
def test_given_the_exact_denoiser_the_samplers_draw_the_exact_distribution(sampler):
    with torch.no_grad():
        records = (
            with_the_exact_posterior(sampler).sample(torch.zeros(0), 10_000, torch.Generator().manual_seed(0)).numpy()
        )
    parallel = records[:, 0] == records[:, 1]  # impossible in a singlet; it remains where a token is unreadable
    assert parallel.mean() < 0.002
    assert chi_square_p(records[~parallel], SINGLET) > 1e-3


def test_given_the_exact_denoiser_the_bound_is_the_entropy():
    records = draw(SINGLET, 20_000, np.random.default_rng(0))[None]
    with torch.no_grad():
        bound = with_the_exact_posterior(Sampler()).negative_log_likelihood_bound(batch_of(records, np.zeros((1, 0))))
    entropy = -(SINGLET[SINGLET > 1e-12] * np.log(SINGLET[SINGLET > 1e-12])).sum()
    assert bound.mean().item() == pytest.approx(entropy, abs=4 * bound.std().item() / 20_000**0.5)


def test_an_ancestral_step_is_the_papers_equation_3():
    levels = square_root_levels(2000)
    noise = 1 / (1 + levels**2)  # β̄
    t, estimate, z = 700, torch.tensor(0.7), torch.full((200_000,), -0.4)
    beta = 1 - (1 - noise[t]) / (1 - noise[t - 1])
    u = reverse(
        lambda *_: estimate,
        z / noise[t] ** 0.5,
        levels[[t, t - 1]],
        Sampler(method="ancestral"),
        torch.Generator().manual_seed(0),
    )
    previous, variance = u.double() * noise[t - 1] ** 0.5, beta * noise[t - 1] / noise[t]
    mean = (noise[t - 1] * (1 - beta) ** 0.5 * -0.4 + beta * (1 - noise[t - 1]) ** 0.5 * 0.7) / noise[t]
    assert previous.mean().item() == pytest.approx(mean, abs=4 * (variance / len(z)) ** 0.5)
    assert previous.var().item() == pytest.approx(variance, rel=4 * (2 / len(z)) ** 0.5)


def test_the_paper_preset_has_the_papers_shape():
    settings = QuadimSettings(preset="paper")
    assert (settings.width, settings.layers, settings.heads, settings.position) == (128, 4, 4, "absolute")
    assert (settings.sampler.method, settings.sampler.steps) == ("ancestral", 2000)


@pytest.mark.parametrize(
    ("preset", "method", "steps"), list(product(["tuned", "paper"], ["ddim", "ancestral"], [1, 3]))
)
@pytest.mark.parametrize("bfloat16", [False, True])
def test_every_preset_and_sampler_gives_tokens_and_gradients(preset, method, steps, bfloat16):
    model = Quadim(
        CHAIN, QuadimSettings(preset=preset, width=8, layers=1, heads=2, sampler={"method": method, "steps": steps})
    )
    with torch.autocast("cpu", enabled=bfloat16):
        model.loss(batch_of(np.arange(48).reshape(2, 4, 6) % 6, np.ones((2, 5)))).sum().backward()
        records = model.sample(torch.ones(5), 7, torch.Generator())
    assert all(p.grad is not None and p.grad.isfinite().all() for p in model.parameters() if p.requires_grad)
    assert records.shape == (7, 6)
    assert 0 <= records.min() <= records.max() < 6


def test_the_tuned_network_respects_reflection_and_scale():
    torch.manual_seed(0)
    denoiser = Quadim(CHAIN, QuadimSettings()).denoiser
    denoiser.output.reset_parameters()
    couplings, u, level = torch.rand(1, 5), torch.randn(1, 3, 6, 6), torch.tensor(1.5)
    logits = denoiser.round(u, level, denoiser.encode(couplings))
    mirrored = denoiser.round(u.flip(2), level, denoiser.encode(7 * couplings.flip(1)))
    torch.testing.assert_close(mirrored.flip(2), logits, atol=1e-4, rtol=1e-4)
    assert F.mse_loss(denoiser.round(u, level, denoiser.encode(couplings.flip(1))), logits) > 1e-5
