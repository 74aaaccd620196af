"""The likelihood of shots of qubits whose effects have rank two, as any noise makes them. It costs D³ a site.

Each shot has its own effect at each site, given by Pauli components, so any bases and any local channel fit.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from threadpoolctl import ThreadpoolController
from torch import Tensor

from qdist.devices import sent
from qdist.environment import usable_threads
from qdist.mps.noisy_kernel import contract
from qdist.schema.pauli import PAULI

_RESCALE_EVERY = 4  # sites


def noisy_log_weights(tensors: Tensor, effects: Tensor, bonds: np.ndarray, wanted: Tensor | None = None) -> Tensor:
    """log ⟨ψ|E|ψ⟩ (B, S) for complex tensors (B, L, D, 2P, D) and effects Σ_a effects_a σ_a (B, S, L, 4).

    Only so many vectors of each bond count, `bonds` (L + 1,). Those of the first are mixed, as is each site's leg P,
    and the last is 1. Shots that are not `wanted` (B, S) may be given any value.
    """
    if not tensors.is_cpu:
        return plain_log_weights(tensors, effects, bonds)
    chosen = np.ones(effects.shape[:2], np.float32) if wanted is None else wanted.float().numpy()
    return _EachShot.apply(tensors.to(torch.complex64), effects.float(), bonds, chosen)


def summed_log_weights(tensors: Tensor, effects: Tensor, bonds: np.ndarray, counts: Tensor) -> Tensor:
    """The sum of those, with each shot so many times (B, S). It contracts each shot once, gradient and all."""
    if not tensors.is_cpu:
        return (plain_log_weights(tensors, effects, bonds).double() * counts).sum()
    return _AllShots.apply(tensors.to(torch.complex64), effects.float(), bonds, counts.float().numpy())


def plain_log_weights(tensors: Tensor, effects: Tensor, bonds: np.ndarray) -> Tensor:
    """`noisy_log_weights` on any device. All sites are measured at once, which leaves two products for each."""
    (states, shots, sites, _), bond, device = effects.shape, tensors.shape[2], tensors.device
    used = sent(np.arange(bond) < bonds[:, None], device)
    tensors = tensors * (used[:-1, :, None, None] & used[1:, None, None])
    tensors = tensors.to(torch.promote_types(tensors.dtype, torch.complex64)).unflatten(3, (2, -1))
    matrices = torch.tensordot(effects.to(tensors.dtype), sent(PAULI, device).to(tensors.dtype), 1)
    bras = torch.einsum("zmlts,zlctpd->lzmspdc", matrices, tensors.conj()).reshape(sites, states * shots, -1, bond)
    kets = tensors.transpose(0, 1)[:, :, None].expand(-1, -1, shots, -1, -1, -1, -1).reshape(bras.shape)
    densities, scales = torch.eye(bond, dtype=tensors.dtype, device=device).expand(states * shots, -1, -1), []
    for number, (ket, bra) in enumerate(zip(kets.unbind()[::-1], bras.unbind()[::-1], strict=True)):
        if number % _RESCALE_EVERY == 0:
            scales.append(_traces(densities.detach()))
            densities = densities / scales[-1][:, None, None]
        densities = torch.bmm(torch.bmm(ket, densities).view(len(ket), bond, -1), bra)
    return (torch.stack(scales).log().sum(0) + _traces(densities).log()).view(states, shots)


def _traces(densities: Tensor) -> Tensor:
    return densities.diagonal(dim1=-2, dim2=-1).real.sum(-1).clamp(min=1e-30)


class _EachShot(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensors: Tensor, effects: Tensor, bonds: np.ndarray, wanted: np.ndarray) -> Tensor:
        ctx.contract = partial(_on_threads, torch.get_num_threads(), tensors.detach(), effects.detach(), bonds)
        return ctx.contract(wanted, False)[0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return *ctx.contract(upstream.numpy(), True)[1:], None, None


class _AllShots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensors: Tensor, effects: Tensor, bonds: np.ndarray, counts: np.ndarray) -> Tensor:
        values, *ctx.gradients = _on_threads(usable_threads(), tensors.detach(), effects.detach(), bonds, counts, True)
        return (values.double() * torch.from_numpy(counts)).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return *(upstream.float() * gradient for gradient in ctx.gradients), None, None


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (its BLAS is the one that compiled code calls)

    return ThreadpoolController()


def _on_threads(
    threads: int, tensors: Tensor, effects: Tensor, bonds: np.ndarray, counts: np.ndarray, with_gradient: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The values, and the gradients of their sum by the tensors and the effects. Threads share states, or shots."""
    states, shots = counts.shape
    of_tensors, of_effects = (np.ascontiguousarray(part.resolve_conj().numpy()) for part in (tensors, effects))
    values, by_effects = np.zeros(counts.shape, np.float32), np.zeros(effects.shape * with_gradient or (0,) * 4, "f")
    shares = max(1, min(threads // states, shots // 256))
    by_tensors = np.zeros((shares, *tensors.shape), np.complex64)
    arrays = of_tensors, of_effects, bonds.astype(np.int64), np.ascontiguousarray(counts)

    def work(job: int) -> None:
        group, share = divmod(job, shares)
        own = np.arange(group, states, threads), share * shots // shares, (share + 1) * shots // shares
        contract(*arrays, *own, with_gradient, values, by_tensors[share], by_effects)

    jobs = range(min(threads, states) * shares)
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(len(jobs)) as pool:
        list((pool.map if len(jobs) > 1 else map)(work, jobs))
    return torch.from_numpy(values), torch.from_numpy(by_tensors.sum(0)), torch.from_numpy(by_effects)
