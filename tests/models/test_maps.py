import numpy as np
import pytest
import torch

from qdist.models.maps.base import Examples, Pairs
from qdist.models.maps.extrapolate import extrapolate
from qdist.models.maps.swin.blocks import WindowAttention, time_features
from qdist.models.maps.swin.model import Swin
from qdist.models.maps.swin.settings import SwinSettings
from qdist.models.maps.unet import Unet, UnetSettings
from qdist.schema.maps import Grid, Maps, MapSpace, similarity

RATES = (0.3, 0.4, 0.5, 0.6, 0.7)
SPACE = MapSpace(grid=Grid(), rates=RATES)


def damped(rates, time=1.0):
    q, p = Grid().axes
    centres = 2 * np.exp(-np.array(rates) * time / 2)[:, None, None]
    return torch.tensor(np.exp(-((q - centres) ** 2) - p[:, None] ** 2) / np.pi)


def test_noiseless_extrapolation_is_the_polynomial_through_all_rates():
    noisy = damped(RATES)
    expected = np.polynomial.polynomial.polyfit(RATES, noisy.flatten(1).numpy(), 4)[0].reshape(48, 48)
    np.testing.assert_allclose(
        extrapolate(noisy[None], RATES, torch.tensor([1e-10])).terms.sum(1)[0], expected, atol=1e-6
    )


@pytest.mark.parametrize("noise", [1e-5, 1e-3, 1e-2])
def test_with_noise_extrapolation_beats_every_fixed_order_and_knows_its_error(noise):
    torch.manual_seed(0)
    noisy, ideal = damped(RATES) + noise * torch.randn(5, 48, 48), damped([0])[0].numpy()
    found = extrapolate(noisy[None], RATES, torch.tensor([noise]))
    ours = found.terms.sum(1)[0].numpy()
    fixed = [np.polynomial.polynomial.polyfit(RATES, noisy.flatten(1).numpy(), k)[0].reshape(48, 48) for k in range(5)]
    assert similarity(ours, ideal) > similarity(np.array(fixed), ideal).max()
    assert (np.abs(ours - ideal) < 2 * found.error[0].numpy()).mean() > 0.9


@pytest.mark.parametrize(("protocol", "sides"), [("direct", [24, 12, 6, 3]), ("stepwise", [12, 6, 3, 2])])
def test_the_papers_swin_has_the_stages_of_its_table(protocol, sides):
    model, shapes = Swin(SPACE, SwinSettings(preset="paper", protocol=protocol)), []
    for stage in model.network.encoder:
        stage[-1].register_forward_hook(lambda _, __, output: shapes.append(tuple(output.shape[1:])))
    one = torch.ones(2)
    pairs = Pairs(torch.randn(2, 5 if protocol == "direct" else 1, 48, 48), one, -one, one, one)
    target = torch.randn(2, 48, 48)
    loss, clean = model.loss(Examples(pairs, target)), model(pairs)[0]
    assert shapes[:4] == [(side, side, 48 << stage) for stage, side in enumerate(sides)]
    assert [len(stage) for stage in model.network.decoder] == [2, 2, 6, 2]
    assert 13e6 < sum(p.numel() for p in model.parameters()) < 17e6
    expected = (clean[0] - target[0]).abs().mean()
    if protocol == "stepwise":
        expected += 0.1 * ((clean[0].mean() - target[0].mean()).abs() + 0.75 * (clean[0].std() - target[0].std()).abs())
    torch.testing.assert_close(loss[0, 0], expected)
    loss.sum().backward()
    assert all(p.grad is not None for p in model.parameters())


def test_the_time_features_are_the_supplements():
    expected = [0.2, np.tanh(1), np.tanh(2), np.tanh(6), -1]
    np.testing.assert_allclose(time_features(torch.tensor(2.0), torch.tensor(-0.1)), expected, rtol=1e-6)


@pytest.mark.parametrize("shifted", [False, True])
def test_a_place_attends_to_its_own_window_and_never_round_the_edge(shifted):
    torch.manual_seed(0)
    attention, shift = WindowAttention(4, 2, (7, 8), 4, shifted, 8), 2 * shifted
    reach = torch.autograd.functional.jacobian(attention, torch.randn(1, 7, 8, 4)).abs().sum((0, 3, 4, 7))
    rows, columns = ((np.arange(side) + shift) // 4 for side in (7, 8))
    window = 10 * rows[:, None] + columns
    np.testing.assert_array_equal(reach > 1e-20, window[:, :, None, None] == window)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [(Unet, UnetSettings(width=2)), (Swin, SwinSettings(width=4)), (Swin, SwinSettings(width=4, protocol="stepwise"))],
)
def test_networks_take_any_grid_and_treat_each_map_alone(kind, settings):
    space = MapSpace(grid=Grid(q=(-4, 4, 13), p=(-3, 3, 22)), rates=RATES, shots=100)
    model, wigner, time = (
        kind(space, settings).eval(),
        np.random.default_rng(0).normal(size=(2, 5, 22, 13)),
        np.array([0.25, 0.4]),
    )
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.add_(0.05)
        both, first = (model.mitigate(Maps(space, wigner[:n], time[:n])).wigner for n in (2, 1))
    assert both.shape == (2, 22, 13)
    np.testing.assert_allclose(both[0], first[0], rtol=1e-3, atol=1e-4)
