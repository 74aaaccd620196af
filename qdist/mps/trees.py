"""Contractions of a chain as a balanced tree of matrix products, in log₂ L rounds where a sweep takes L.

That is more arithmetic, D³ a site for D², and far fewer operations, each of which a GPU must be handed by the host.
Tensors are (B, L, D, d, D) with the boundaries of `likelihood`, whose sweeps are these functions' plain twins.
"""

import torch
from torch import Tensor
from torch.nn import functional as F

from qdist.devices import memory_of

_COPIES = 12
"""A tree's rounds and their gradients hold about half so many times the bytes of its leaves."""
_FACTORS_IN_RANGE = {4: 16, 8: 64}
"""So many factors can be multiplied with no underflow, by the bytes of a real number."""


def suits_a_tree(device: torch.device, chains: int, length: int, size: int) -> bool:
    """For so many products of `length` matrices (size, size). On a CPU a sweep is always the faster."""
    return device.type != "cpu" and _COPIES * 8 * chains * _next_power(length) * size**2 <= memory_of(device)


def sites_in_a_leaf(bond: int, physical: int) -> int:
    """Neighbours are joined before they are measured, which all of a state's shots share, while that stays cheap."""
    sites = 1
    while physical > 1 and physical ** (2 * sites) <= bond:
        sites *= 2
    return sites


def tree_log_weights(tensors: Tensor, bras: Tensor, records: Tensor, mixture: int) -> Tensor:
    """`pure_log_weights` (B, S) of records (B or 1, S, L) with no missing token."""
    states, sites, bond, physical, _ = tensors.shape
    chosen = bras[torch.arange(sites, device=records.device), records].transpose(1, 2)
    joined = sites_in_a_leaf(bond, physical)
    if extra := -sites % joined:  # sites that are read as 0, and pass their bond on
        passing = F.pad(torch.eye(bond, dtype=tensors.dtype, device=tensors.device)[:, None], (0, 0, 0, physical - 1))
        tensors = torch.cat([tensors, passing.expand(states, extra, -1, -1, -1)], 1)
        chosen = F.pad(chosen, (0, 0, 0, 0, 0, extra), value=1)
    while tensors.shape[3] < physical**joined:
        left, right = tensors.flatten(0, 1).unflatten(0, (-1, 2)).unbind(1)
        tensors = (left.flatten(1, 2) @ right.flatten(2)).view(states, -1, bond, left.shape[2] ** 2, bond)
        chosen = (chosen[:, ::2, :, :, None] * chosen[:, 1::2, :, None]).flatten(3)
    by_outcome = tensors.transpose(2, 3).to(bras.dtype, memory_format=torch.contiguous_format).flatten(3)
    leaves = (chosen @ by_outcome).unflatten(-1, (bond, bond)).transpose(1, 2)
    product, log_scale = scaled_product(leaves, joined)
    amplitudes = product[..., :mixture, 0].to(torch.promote_types(product.dtype, torch.float64))
    return 2 * (log_scale + (torch.linalg.vector_norm(amplitudes, dim=-1) + 1e-100).log().float())


def tree_log_norms(tensors: Tensor, mixture: int) -> Tensor:
    """log ⟨ψ|ψ⟩ (B,), from the transfer matrices Σ_s A_s ⊗ Ā_s."""
    bond = tensors.shape[2]
    transfers = torch.einsum("zlasb,zlcsd->zlacbd", tensors, tensors.conj()).flatten(4).flatten(2, 3)
    product, log_scale = scaled_product(transfers)
    return (log_scale + product[:, : mixture * (bond + 1) : bond + 1, 0].real.sum(1).log()).float()


def scaled_product(matrices: Tensor, factors: int = 1) -> tuple[Tensor, Tensor | float]:
    """The product along n of (…, n, D, D), and the logarithm (…) of what it was divided by to stay in range.

    Each matrix is a product of so many `factors` already.
    """
    *batch, count, size, _ = matrices.shape
    identities = torch.eye(size, dtype=matrices.dtype, device=matrices.device)
    matrices = torch.cat([matrices, identities.expand(*batch, _next_power(count) - count, -1, -1)], -3)
    matrices, log_scales = matrices.reshape(-1, size, size), []
    for _ in range((count - 1).bit_length()):
        if factors >= _FACTORS_IN_RANGE[matrices.dtype.to_real().itemsize]:
            scales = torch.linalg.vector_norm(matrices.detach(), torch.inf, (1, 2), keepdim=True)
            scales = scales.clamp(min=torch.finfo(scales.dtype).tiny)
            matrices, factors = matrices / scales, 1
            log_scales.append(scales.log().view(*batch, -1).sum(-1))
        matrices, factors = torch.bmm(*matrices.unflatten(0, (-1, 2)).unbind(1)), 2 * factors
    return matrices.view(*batch, size, size), sum(log_scales[1:], log_scales[0]) if log_scales else 0.0


def _next_power(count: int) -> int:
    return 1 << (count - 1).bit_length()
