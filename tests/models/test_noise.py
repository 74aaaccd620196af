"""The random numbers that training draws on a GPU."""

import numpy as np
import torch
from scipy import stats

from qdist.models.records.splitmix import SplitMix

CPU = torch.device("cpu")


def test_a_stream_is_splitmix64():
    words = [0xE220A8397B1DCDAF, 0x6E789E6AA1B965F4, 0x06C45D188009454F]
    assert SplitMix([0], CPU).uniform(3)[0].tolist() == [((word >> 41) + 0.5) / 2**23 for word in words]


def test_a_groups_numbers_do_not_depend_on_the_others_or_on_how_they_are_asked_for():
    together, alone = SplitMix([5, 1 << 61, 6], CPU), SplitMix([1 << 61], CPU)
    assert torch.equal(together.uniform(2, 4)[1], torch.cat([alone.uniform(4), alone.uniform(4)]))


def test_neighbouring_seeds_give_independent_normal_numbers():
    drawn = SplitMix(range(8), CPU).normal(50_000).numpy()
    assert stats.kstest(drawn.ravel(), "norm").pvalue > 0.01
    assert np.abs(np.corrcoef([*drawn[:, 1:], *drawn[:, :-1]]) - np.eye(16)).max() < 4 / 50_000**0.5
