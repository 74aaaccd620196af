"""The U-Net of the supplement's Table I."""

from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.maps.swin import blocks
from qdist.models.maps.swin.settings import SwinSettings


class SwinUnet(nn.Module):
    def __init__(self, channels: int, shape: tuple[int, int], settings: SwinSettings) -> None:
        super().__init__()
        width, paper, stepwise = settings.width, settings.preset == "paper", settings.protocol == "stepwise"
        self.stride = stride = 4 if paper and stepwise else 2
        self.embedding = nn.Linear(5, width)
        self.stem: nn.Module = nn.Conv2d(channels, width, 4, 4)
        if stride == 2:
            fused = width // 2
            self.stem = nn.Sequential(nn.Conv2d(channels, fused, 1), nn.GELU(), nn.Conv2d(fused, width, 7, 2, 3))
        widths = [width << stage for stage in range(len(settings.depths))]
        shapes = [(-(-shape[0] // (stride << n)), -(-shape[1] // (stride << n))) for n in range(len(widths))]

        def norm(size: int) -> blocks.AdaLN:
            return blocks.AdaLN(size, width, 0.02 if stepwise else 0)

        def block(stage: int, shifted: bool) -> blocks.SwinBlock:
            size, heads = widths[stage], settings.heads << stage
            attention = blocks.WindowAttention(
                size, heads, shapes[stage], settings.window, shifted, 512 if paper else 32
            )
            return blocks.SwinBlock(attention, blocks.feed_forward(size, settings.mlp_ratio), [norm(size), norm(size)])

        def stages() -> nn.ModuleList:
            return nn.ModuleList(
                nn.ModuleList(block(stage, number % 2 == 1) for number in range(depth))
                for stage, depth in enumerate(settings.depths)
            )

        self.encoder, self.decoder = stages(), stages()
        self.merging = nn.ModuleList(blocks.PatchMerging(size, norm(2 * size)) for size in widths[:-1])
        self.unmerging = nn.ModuleList(
            blocks.PatchUnmerging(size, shapes[stage], norm(size)) for stage, size in enumerate(widths[:-1])
        )
        self.skips = nn.ModuleList(
            blocks.ConvNextBlock(size, blocks.feed_forward(size, settings.mlp_ratio), norm(size))
            for size in widths[:-1]
        )
        # The supplement gives stride 4 for both protocols, which would not undo the Markovian stem's 2.
        self.recovery = nn.ConvTranspose2d(width, 1, stride, stride)
        self.mixup = nn.Conv2d(1, 1, 5, padding=2, bias=False)

    def forward(self, maps: Tensor, tau: Tensor, step: Tensor) -> Tensor:
        """(B, channels, P, Q) → (B, P, Q)"""
        time, (height, width) = self.embedding(blocks.time_features(tau, step)), maps.shape[-2:]
        hidden = self.stem(F.pad(maps, (0, -width % self.stride, 0, -height % self.stride))).permute(0, 2, 3, 1)
        skipped = []
        for stage, (merging, skip) in enumerate(zip(self.merging, self.skips, strict=True)):
            hidden = _through(self.encoder[stage], hidden, time)
            skipped.append(skip(hidden, time))
            hidden = merging(hidden, time)
        hidden = _through(self.decoder[-1], _through(self.encoder[-1], hidden, time), time)
        for stage in reversed(range(len(skipped))):
            hidden = _through(self.decoder[stage], self.unmerging[stage](hidden, time) + skipped[stage], time)
        return self.mixup(self.recovery(hidden.permute(0, 3, 1, 2)))[:, 0, :height, :width].float()


def _through(stage: nn.Module, hidden: Tensor, time: Tensor) -> Tensor:
    for block in stage.children():
        hidden = block(hidden, time)
    return hidden
