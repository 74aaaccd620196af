"""The parts of the supplement's section II. Features are (B, H, W, C), and the time embedding is (B, E)."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def time_features(tau: Tensor, step: Tensor) -> Tensor:
    """The supplement's Eq. 2, before its projection."""
    return torch.stack([0.1 * tau, (0.5 * tau).tanh(), tau.tanh(), (3 * tau).tanh(), 10 * step], -1)


class AdaLN(nn.Module):
    """The supplement's Eq. 3. Scale and shift each come from a two-layer network of their own."""

    def __init__(self, width: int, embedding: int, spread: float) -> None:
        """Their last weights start with the standard deviation `spread`."""
        super().__init__()
        self.scale, self.shift = (
            nn.Sequential(nn.Linear(embedding, embedding), nn.SiLU(), nn.Linear(embedding, width)) for _ in range(2)
        )
        for branch in (self.scale, self.shift):
            weight, bias = branch[2].parameters()
            weight.data, bias.data = spread * torch.randn_like(weight), torch.zeros_like(bias)

    def forward(self, hidden: Tensor, time: Tensor) -> Tensor:
        time = time[:, None, None]
        return torch.addcmul(self.shift(time), 1 + self.scale(time), F.layer_norm(hidden, hidden.shape[-1:]))


class WindowAttention(nn.Module):
    """Swin V2's: cosines with a learned temperature, and a position bias that is a network of log-spaced offsets."""

    offsets: Tensor
    offset_of: Tensor
    mask: Tensor

    def __init__(self, width: int, heads: int, shape: tuple[int, int], window: int, shifted: bool, bias: int) -> None:
        super().__init__()
        self.heads, self.shape = heads, shape
        self.window = [min(window, side) for side in shape]
        self.shift = [window // 2 if shifted and side > window else 0 for side in shape]
        self.padding = [-side % size for side, size in zip(shape, self.window, strict=True)]
        self.qkv, self.merge = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.temperature = nn.Parameter(torch.full((heads,), math.log(10)))
        self.position = nn.Sequential(nn.Linear(2, bias), nn.ReLU(), nn.Linear(bias, heads, bias=False))

        places = torch.cartesian_prod(*map(torch.arange, self.window))
        offsets, offset_of = (places[:, None] - places).flatten(0, 1).unique(dim=0, return_inverse=True)
        offsets = 8 * offsets / (torch.tensor(self.window) - 1).clamp(min=1)
        self.register_buffer("offsets", offsets.sign() * (offsets.abs() + 1).log2() / 3, persistent=False)
        self.register_buffer("offset_of", offset_of.view(len(places), -1), persistent=False)
        # The shift wraps the far edges round, and neither they nor the padding are anyone's neighbours.
        rows, columns = (torch.arange(side) < shift for side, shift in zip(shape, self.shift, strict=True))
        region = self._windows((1.0 + rows[:, None] + 2 * columns)[None, :, :, None])[0]
        self.register_buffer("mask", -100.0 * (region != region.mT)[:, None], persistent=False)

    def forward(self, hidden: Tensor) -> Tensor:
        windows = self._windows(hidden)
        query, key, value = self.qkv(windows).unflatten(-1, (3, self.heads, -1)).permute(3, 0, 1, 4, 2, 5)
        query = F.normalize(query, dim=-1) * self.temperature.clamp(max=math.log(100)).exp()[:, None, None]
        bias = 16 * self.position(self.offsets).sigmoid().T[:, self.offset_of] + self.mask
        attended = (query @ F.normalize(key, dim=-1).mT + bias).softmax(-1) @ value
        merged = self.merge(attended.transpose(2, 3).flatten(3))
        (height, width), rows = self.shape, (self.shape[0] + self.padding[0]) // self.window[0]
        tiles = merged.view(len(hidden), rows, -1, *self.window, hidden.shape[-1])
        return tiles.transpose(2, 3).flatten(3, 4).flatten(1, 2).roll(self.shift, (1, 2))[:, :height, :width]

    def _windows(self, hidden: Tensor) -> Tensor:
        """(B, windows, places, C)"""
        padded = F.pad(hidden, (0, 0, 0, self.padding[1], 0, self.padding[0]))
        tiles = padded.roll([-shift for shift in self.shift], (1, 2)).unflatten(2, (-1, self.window[1]))
        return tiles.unflatten(1, (-1, self.window[0])).transpose(2, 3).flatten(3, 4).flatten(1, 2)


def feed_forward(width: int, ratio: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(width, ratio * width), nn.GELU(), nn.Linear(ratio * width, width))


class SwinBlock(nn.Module):
    """Each branch is normalised before it is added, as in Swin V2."""

    def __init__(self, attention: WindowAttention, mlp: nn.Module, norms: list[AdaLN]) -> None:
        super().__init__()
        self.attention, self.mlp, self.norms = attention, mlp, nn.ModuleList(norms)

    def forward(self, hidden: Tensor, time: Tensor) -> Tensor:
        hidden = hidden + self.norms[0](self.attention(hidden), time)
        return hidden + self.norms[1](self.mlp(hidden), time)


class ConvNextBlock(nn.Module):
    def __init__(self, width: int, mlp: nn.Module, norm: AdaLN) -> None:
        super().__init__()
        self.depthwise, self.norm, self.mlp = nn.Conv2d(width, width, 7, padding=3, groups=width), norm, mlp

    def forward(self, hidden: Tensor, time: Tensor) -> Tensor:
        return hidden + self.mlp(self.norm(self.depthwise(hidden.permute(0, 3, 1, 2)).permute(0, 2, 3, 1), time))


class PatchMerging(nn.Module):
    """2×2 patches become one of twice the width; an odd side is padded with zeros."""

    def __init__(self, width: int, norm: AdaLN) -> None:
        super().__init__()
        self.reduce, self.norm = nn.Linear(4 * width, 2 * width, bias=False), norm

    def forward(self, hidden: Tensor, time: Tensor) -> Tensor:
        padded = F.pad(hidden, (0, 0, 0, hidden.shape[2] % 2, 0, hidden.shape[1] % 2))
        return self.norm(
            self.reduce(padded.unflatten(2, (-1, 2)).unflatten(1, (-1, 2)).transpose(2, 3).flatten(3)), time
        )


class PatchUnmerging(nn.Module):
    """The reverse, to `width` channels."""

    def __init__(self, width: int, shape: tuple[int, int], norm: AdaLN) -> None:
        super().__init__()
        self.expand, self.mix = nn.Linear(2 * width, 4 * width, bias=False), nn.Linear(width, width, bias=False)
        self.shape, self.norm = shape, norm

    def forward(self, hidden: Tensor, time: Tensor) -> Tensor:
        spread = self.expand(hidden).unflatten(3, (2, 2, -1)).transpose(2, 3).flatten(3, 4).flatten(1, 2)
        return self.mix(self.norm(spread[:, : self.shape[0], : self.shape[1]], time))
