"""SplitMix64 (Steele, Lea and Flood, 2014): a stream's n-th number is a hash of its seed and n."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from qdist.devices import sent

# As signed numbers, whose products wrap round to the same bits.
_STEP, _FIRST, _SECOND = (n - (1 << 64) for n in (0x9E3779B97F4A7C15, 0xBF58476D1CE4E5B9, 0x94D049BB133111EB))
_BITS = 23  # with half a unit added, they are exact in float32


class SplitMix:
    """A stream for each of G seeds, all drawn by the same few operations."""

    def __init__(self, seeds: Sequence[int], device: torch.device) -> None:
        self.seeds, self.drawn = sent(np.array(seeds, np.int64), device)[:, None], 0

    def uniform(self, *shape: int) -> Tensor:
        """(G, *shape), strictly between 0 and 1."""
        first, self.drawn = self.drawn + 1, self.drawn + math.prod(shape)
        bits = self.seeds + torch.arange(first, self.drawn + 1, device=self.seeds.device) * _STEP
        bits = (bits ^ _shifted(bits, 30)) * _FIRST
        bits = (bits ^ _shifted(bits, 27)) * _SECOND
        return ((_shifted(bits, 64 - _BITS) + 0.5) / (1 << _BITS)).view(len(bits), *shape)

    def normal(self, *shape: int) -> Tensor:
        """(G, *shape)"""
        return torch.erfinv(2 * self.uniform(*shape) - 1) * 2**0.5


def _shifted(bits: Tensor, places: int) -> Tensor:
    """To the right, as an unsigned number is."""
    return (bits >> places) & ((1 << 64 - places) - 1)
