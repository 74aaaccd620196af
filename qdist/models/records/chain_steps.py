"""The steps of `ChainNetwork` that have no weights, on features (E, 2, G, L, width).

Each has two forms that agree to rounding: a plain one for a CPU, and one with fewer operations for a GPU, where
launching an operation takes longer than these small ones do.
"""

from functools import lru_cache
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from qdist.devices import memory_of

_NO_BOND = -30  # the field at the first site


def mirror(features: Tensor) -> Tensor:
    """Each site's features as seen from the other end."""
    return features.flip(1, 3)


def normalised(features: Tensor) -> Tensor:
    """The loss ignores the tensors' scale, so nothing else keeps the features from growing until they overflow."""
    width = features.shape[-1]
    return F.rms_norm(features, (width,)) if features.is_cpu else _of_length(features, width**0.5)


def unit_vectors(vectors: Tensor) -> Tensor:
    return F.normalize(vectors, dim=-1) if vectors.is_cpu else _of_length(vectors, 1.0)


def _of_length(vectors: Tensor, length: float) -> Tensor:
    """Weight normalisation does that in one operation, and its gradient in another."""
    rows = vectors.flatten(0, -2)
    return torch._weight_norm(rows, _lengths(len(rows), length, rows.dtype, rows.device)).view(vectors.shape)


@lru_cache(maxsize=16)
@torch.inference_mode(False)  # training may use what a read-out made
def _lengths(rows: int, length: float, dtype: torch.dtype, device: torch.device) -> Tensor:
    return torch.full((rows, 1), length, dtype=dtype, device=device)


def with_neighbours(features: Tensor) -> Tensor:
    """(…, 4 · width): those of the site before, its own, those of the site after, and its mirror image's."""
    if features.is_cpu:
        padded = F.pad(features, (0, 0, 1, 1))
        return torch.cat([padded[..., :-2, :], features, padded[..., 2:, :], mirror(features)], -1)
    places = _neighbour_places(*features.shape[2:4], features.device)
    return F.pad(features.flatten(1, 3), (0, 0, 1, 0)).index_select(1, places).view(*features.shape[:-1], -1)


@lru_cache(maxsize=8)
@torch.inference_mode(False)
def _neighbour_places(groups: int, sites: int, device: torch.device) -> Tensor:
    """Sites count from 1, and 0 lies beyond an end."""
    numbers = torch.arange(1, 2 * groups * sites + 1).view(1, 2, groups, sites, 1)
    return with_neighbours(numbers).flatten().to(device, non_blocking=True)


def partners(left: Tensor) -> Tensor:
    """From the fields h of each site's left bond: p(pairs left) − p(pairs right), and 2 p(stays single)."""
    if left.is_cpu:
        total = F.softplus(torch.logaddexp(left, mirror(left)))
        paired = (left - total).exp()
        return torch.cat([paired - mirror(paired), 2 * (-total).exp()], -1)
    to_left, to_right, single = torch.stack([left, mirror(left), torch.zeros_like(left)]).softmax(0)
    return torch.cat([to_left - to_right, 2 * single], -1)


def beliefs(weights: Tensor) -> Tensor:
    """h_i = u_i − softplus(h_{i−1}) along the sites."""
    if weights.is_cpu or 16 * weights.nbytes * weights.shape[3] > memory_of(weights.device):
        return _SweptBeliefs.apply(weights.movedim(3, 0)).movedim(0, 3)
    return _ScannedBeliefs.apply(weights.float().mT).mT


class _SweptBeliefs(torch.autograd.Function):
    """Along the first axis. Autograd would record three small operations a site."""

    @staticmethod
    def forward(ctx: Any, weights: Tensor) -> Tensor:
        fields = weights.clone(memory_format=torch.contiguous_format)
        fields[0] = _NO_BOND
        for previous, field in pairwise(fields.unbind()):
            field -= F.softplus(previous)
        ctx.save_for_backward(fields)
        return fields

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        slopes = ctx.saved_tensors[0].sigmoid().unbind()
        gradient = upstream.clone(memory_format=torch.contiguous_format)
        for slope, (later, own) in zip(slopes[-2::-1], pairwise(gradient.unbind()[::-1]), strict=True):
            own.addcmul_(slope, later, value=-1)
        gradient[0] = 0
        return gradient


class _ScannedBeliefs(torch.autograd.Function):
    """Along the last axis, in log₂ L rounds (Hillis and Steele, 1986).

    For x = eʰ a step is the Möbius map x → eᵘ / (x + 1), with the matrix [[0, eᵘ], [1, 1]]. The products of those
    are kept as logarithms, in float64 since they grow with the length. The gradient solves a bidiagonal system.
    """

    @staticmethod
    def forward(ctx: Any, weights: Tensor) -> Tensor:
        sites = weights.shape[-1]
        maps = weights.new_zeros(*weights.shape, 2, 2, dtype=torch.float64)
        maps[..., 0, 0], maps[..., 1:, 0, 1], maps[..., 0, 0, 1] = -torch.inf, weights[..., 1:], _NO_BOND
        for reach in (1 << level for level in range((sites - 1).bit_length())):
            terms = maps[..., reach:, :, :, None] + maps[..., :-reach, None, :, :]
            torch.logaddexp(*terms.unbind(-2), out=maps[..., reach:, :, :])
        fields = torch.sub(maps[..., 0, 1], maps[..., 1, 1], out=torch.empty_like(weights))  # the image of x = 0
        ctx.save_for_backward(fields)
        return fields

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Tensor:
        slopes = ctx.saved_tensors[0][..., :-1].sigmoid().diag_embed(1)
        gradient = torch.linalg.solve_triangular(slopes, upstream[..., None], upper=True, unitriangular=True)[..., 0]
        gradient[..., 0] = 0
        return gradient
