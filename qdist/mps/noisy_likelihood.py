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

from qdist.environment import usable_threads
from qdist.mps.noisy_kernel import contract
from qdist.schema.pauli import PAULI


def noisy_log_weights(tensors: Tensor, effects: Tensor, bonds: np.ndarray, wanted: Tensor | None = None) -> Tensor:
    """log ⟨ψ|E|ψ⟩ (B, S) for complex tensors (B, L, D, 2P, D) and effects Σ_a effects_a σ_a (B, S, L, 4).

    Only so many vectors of each bond count, `bonds` (L + 1,). Those of the first are mixed, as is each site's leg P,
    and the last is 1. Shots that are not `wanted` (B, S) may be given any value.
    """
    if tensors.is_cuda:
        return plain_log_weights(tensors, effects, bonds)
    chosen = np.ones(effects.shape[:2], np.float32) if wanted is None else wanted.float().numpy()
    return _EachShot.apply(tensors.to(torch.complex64), effects.float(), bonds, chosen)


def summed_log_weights(tensors: Tensor, effects: Tensor, bonds: np.ndarray, counts: Tensor) -> Tensor:
    """The sum of those, with each shot so many times (B, S). It contracts each shot once, gradient and all."""
    if tensors.is_cuda:
        return (plain_log_weights(tensors, effects, bonds).double() * counts).sum()
    return _AllShots.apply(tensors.to(torch.complex64), effects.float(), bonds, counts.float().numpy())


def plain_log_weights(tensors: Tensor, effects: Tensor, bonds: np.ndarray) -> Tensor:
    """`noisy_log_weights` on any device."""
    matrices = torch.tensordot(effects.to(tensors.dtype), tensors.new_tensor(PAULI), 1)
    densities, total = tensors.new_ones(*effects.shape[:2], 1, 1), effects.new_zeros(effects.shape[:2])
    for site in reversed(range(tensors.shape[1])):
        tensor = tensors[:, site, : bonds[site], :, : bonds[site + 1]].unflatten(2, (2, -1))
        kets = torch.einsum("zaspb,zmbd->zmaspd", tensor, densities)
        measured = torch.einsum("zmts,zmaspd->zmatpd", matrices[:, :, site], kets)
        densities = torch.einsum("zmatpd,zctpd->zmac", measured, tensor.conj())
        traces = densities.diagonal(dim1=-2, dim2=-1).real.sum(-1).clamp(min=1e-30)
        densities, total = densities / traces[..., None, None], total + traces.log()
    return total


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
