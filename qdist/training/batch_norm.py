"""Batch normalisation over the examples of all ranks, so that their number does not change the result.

torch's SyncBatchNorm needs a GPU, and would count the stand-in of a rank that has no example in a short batch.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from qdist.training.world import World

_LAYERS = (nn.BatchNorm1d, nn.BatchNorm2d, nn.BatchNorm3d)


class SharedStatistics:
    """Takes over the training pass of a model's batch norms."""

    def __init__(self, model: nn.Module, world: World) -> None:
        self.world = world
        self.counts = True
        """Whether this rank's next examples are real."""
        for layer in model.modules() if world.size > 1 else ():
            if isinstance(layer, _LAYERS):
                layer.forward = partial(self._normalised, layer)  # type: ignore[method-assign]

    def _normalised(self, layer: Any, values: Tensor) -> Tensor:
        """Of (B, channels, …)."""
        by_channel = values.float().movedim(1, -1)
        rows = by_channel.flatten(0, -2)
        count = self.world.sum(rows.new_full((), len(rows) * self.counts)).clamp(min=2)
        mean = _SumOverRanks.apply(rows.sum(0) * self.counts, self.world) / count
        variance = _SumOverRanks.apply((rows - mean).square().sum(0) * self.counts, self.world) / count
        if layer.track_running_stats:
            with torch.no_grad():
                layer.num_batches_tracked += 1
                weight = layer.momentum or 1 / layer.num_batches_tracked
                layer.running_mean.lerp_(mean, weight)
                layer.running_var.lerp_(variance * count / (count - 1), weight)
        found = (by_channel - mean) * (variance + layer.eps).rsqrt()
        return (found * layer.weight + layer.bias if layer.affine else found).movedim(-1, 1).to(values.dtype)


class _SumOverRanks(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, world: World) -> Tensor:
        ctx.world = world
        return world.sum(values.clone())

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return ctx.world.sum(upstream.clone(memory_format=torch.contiguous_format)), None
