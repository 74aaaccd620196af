"""The paper's baseline, after Liao et al. (2025): a convolutional U-Net, with time as one more channel."""

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.devices import without_tf32
from qdist.models.maps.base import Cleaned, Examples, MapModel, Pairs, direct_pairs
from qdist.schema.maps import Maps, MapSpace
from qdist.settings import Overrides, Settings


class UnetSettings(Settings):
    width: int = Field(8, ge=1, le=256)
    """Channels at full resolution; Liao et al. have 64."""


def _double_convolution(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 7, padding=3, bias=False), nn.BatchNorm2d(outputs), nn.LeakyReLU()]
    return nn.Sequential(*layers)


class Unet(MapModel):
    settings_type = UnetSettings

    def __init__(self, space: MapSpace, settings: UnetSettings) -> None:
        super().__init__(space, settings)
        w = settings.width
        widths = [(len(space.rates) + 1, w), (w, 2 * w), (2 * w, 4 * w), (4 * w, 4 * w)]
        self.down = nn.ModuleList(_double_convolution(*pair) for pair in widths)
        self.up = nn.ModuleList(_double_convolution(*pair) for pair in [(8 * w, 2 * w), (4 * w, w), (2 * w, w)])
        self.output = nn.Conv2d(w, 1, 1)

    @classmethod
    def training_defaults(cls, space: MapSpace, settings: UnetSettings, shots: int) -> Overrides:
        return {"steps": 1500, "batch": 16, "group": 1, "optimizer": "adamw", "average": 0.98, "validate_every": 250}

    def forward(self, pairs: Pairs) -> Tensor:
        hidden = torch.cat([pairs.noisy, pairs.tau[:, None, None, None].expand_as(pairs.noisy[:, :1])], 1)
        skips: list[Tensor] = []
        for block in self.down:
            skips.append(hidden := block(F.max_pool2d(hidden, 2, ceil_mode=True) if skips else hidden))
        for block, skip in zip(self.up, skips[-2::-1], strict=True):
            hidden = block(torch.cat([skip, F.interpolate(hidden, skip.shape[-2:], mode="bilinear")], 1))
        return self.output(hidden)[:, 0].float().tanh()

    def loss(self, examples: Examples) -> Tensor:
        return (self(examples.pairs) - examples.target).abs().mean((1, 2))[:, None]

    @without_tf32()
    def mitigate(self, maps: Maps) -> Cleaned:
        return Cleaned(self(direct_pairs(maps, self.output.weight.device)).cpu().numpy())
