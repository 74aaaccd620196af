"""The likelihood of shots of qubits whose effects have rank two, as any noise makes them. It costs D³ a site.

Each shot has its own effect at each site, given by Pauli components, so any bases and any local channel fit.
On a CPU shots lie side by side in the last axis, real and imaginary parts apart, and a site is two real matrix
products: the ket's tensor, and after the effect the bra's. The bond's density matrix is Hermitian, so the second
product is the first with its indices exchanged, and both give the same gradient.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numba import njit
from threadpoolctl import ThreadpoolController
from torch import Tensor

from qdist.schema.pauli import PAULI

_jit = partial(njit, fastmath=True, nogil=True, error_model="numpy")
_inlined = _jit(forceinline=True)
_NUMBERS_AT_ONCE = 4096  # of the shots' density matrices at one site, which then stay in the cache
_VECTOR = 16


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
        ctx.contract = partial(_on_all_threads, tensors.detach(), effects.detach(), bonds)
        return ctx.contract(wanted, False)[0]

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return *ctx.contract(upstream.numpy(), True)[1:], None, None


class _AllShots(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, tensors: Tensor, effects: Tensor, bonds: np.ndarray, counts: np.ndarray) -> Tensor:
        values, *ctx.gradients = _on_all_threads(tensors.detach(), effects.detach(), bonds, counts, True)
        return (values.double() * torch.from_numpy(counts)).sum()

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return *(upstream.float() * gradient for gradient in ctx.gradients), None, None


@cache
def _libraries() -> ThreadpoolController:
    import scipy.linalg  # noqa: F401 (its BLAS is the one that compiled code calls)

    return ThreadpoolController()


def _on_all_threads(
    tensors: Tensor, effects: Tensor, bonds: np.ndarray, counts: np.ndarray, with_gradient: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The values, and the gradients of their sum by the tensors and the effects. Threads share states, or shots."""
    (states, shots), threads = counts.shape, torch.get_num_threads()
    of_tensors, of_effects = (np.ascontiguousarray(part.resolve_conj().numpy()) for part in (tensors, effects))
    values, by_effects = np.zeros(counts.shape, np.float32), np.zeros(effects.shape * with_gradient or (0,) * 4, "f")
    shares = max(1, min(threads // states, shots // 256))
    by_tensors = np.zeros((shares, *tensors.shape), np.complex64)
    lanes = max(_VECTOR, _NUMBERS_AT_ONCE // (2 * int(bonds.max()) ** 2) // _VECTOR * _VECTOR)
    arrays = of_tensors, of_effects, bonds.astype(np.int64), np.ascontiguousarray(counts), min(lanes, 256)

    def work(job: int) -> None:
        group, share = divmod(job, shares)
        own = np.arange(group, states, threads), share * shots // shares, (share + 1) * shots // shares
        _contract(*arrays, *own, with_gradient, values, by_tensors[share], by_effects)

    jobs = range(min(threads, states) * shares)
    with _libraries().limit(limits=1, user_api="blas"), ThreadPoolExecutor(len(jobs)) as pool:
        list((pool.map if len(jobs) > 1 else map)(work, jobs))
    return torch.from_numpy(values), torch.from_numpy(by_tensors.sum(0)), torch.from_numpy(by_effects)


@_jit(cache=True)
def _contract(
    tensors: np.ndarray,
    effects: np.ndarray,
    bonds: np.ndarray,
    counts: np.ndarray,
    most_lanes: int,
    states: np.ndarray,
    first: int,
    stop: int,
    with_gradient: bool,
    values: np.ndarray,
    by_tensors: np.ndarray,
    by_effects: np.ndarray,
) -> None:
    """Fills the last three, for these `states` and their shots from `first` up to `stop`."""
    sites, legs, area = tensors.shape[1], tensors.shape[3], 2 * bonds.max() ** 2
    kets = np.zeros((sites, 2 * legs * area), np.float32)
    bras, slopes = np.zeros_like(kets), np.zeros_like(kets)
    densities = np.empty((sites + 1, area * most_lanes), np.float32)
    opened = np.empty((sites, legs * area * most_lanes), np.float32)
    measured, pulled, back = np.empty_like(opened[0]), np.empty_like(opened[0]), np.empty_like(opened[0])
    slope = np.empty_like(kets[0])
    entries, scales = np.empty((sites, 4, most_lanes), np.float32), np.empty((sites, most_lanes), np.float32)
    by_entries = np.empty((4, most_lanes), np.float32)
    for state in states:
        for site in range(sites):
            _as_real_matrices(tensors[state, site], bonds[site], bonds[site + 1], kets[site], bras[site])
        slopes[:] = 0
        wanted = first + np.flatnonzero(counts[state, first:stop])
        for start in range(0, len(wanted), most_lanes):
            shots = wanted[start : start + most_lanes]
            lanes = len(shots) if len(shots) < 4 else -(-len(shots) // _VECTOR) * _VECTOR
            densities[sites, :lanes], densities[sites, lanes : 2 * lanes] = 1, 0
            weights = np.ones(lanes)
            for site in range(sites - 1, -1, -1):
                left, right = bonds[site], bonds[site + 1]
                _load_entries(effects[state, :, site], shots, lanes, entries[site])
                ket, bra = (
                    _shaped(kets[site], 2 * legs * left, 2 * right),
                    _shaped(bras[site], 2 * left, 2 * legs * right),
                )
                np.dot(
                    ket,
                    _shaped(densities[site + 1], 2 * right, right * lanes),
                    _shaped(opened[site], len(ket), right * lanes),
                )
                _measure(opened[site], entries[site], legs // 2, left, right, lanes, measured)
                np.dot(
                    bra,
                    _shaped(measured, 2 * legs * right, left * lanes),
                    _shaped(densities[site], 2 * left, left * lanes),
                )
                _normalise(densities[site], left, lanes, scales[site])
                for lane in range(lanes):
                    weights[lane] *= scales[site, lane]
                if site % 8 == 0:  # a longer product could overflow
                    for lane in range(len(shots)):
                        values[state, shots[lane]] -= np.log(weights[lane])
                    weights[:] = 1
            if not with_gradient:
                continue
            boundary = back[: 2 * bonds[0] ** 2 * lanes].reshape(bonds[0], 2, bonds[0], lanes)
            boundary[:] = 0
            for a in range(bonds[0]):
                for lane in range(len(shots)):
                    boundary[a, 0, a, lane] = counts[state, shots[lane]]
            for site in range(sites):
                left, right = bonds[site], bonds[site + 1]
                ket, bra = (
                    _shaped(kets[site], 2 * legs * left, 2 * right),
                    _shaped(bras[site], 2 * left, 2 * legs * right),
                )
                _scale(_shaped(back, 2 * left * left, lanes), scales[site])
                np.dot(bra.T, _shaped(back, 2 * left, left * lanes), _shaped(measured, 2 * legs * right, left * lanes))
                entries[site, 3] *= -1  # going back, the effect is transposed
                _measure(measured, entries[site], legs // 2, right, left, lanes, pulled)
                _by_entries(opened[site], measured, legs // 2, left, right, lanes, by_entries)
                _store_entries(by_entries, shots, by_effects[state, :, site])
                by_opened, before = (
                    _shaped(pulled, len(ket), right * lanes),
                    _shaped(densities[site + 1], 2 * right, right * lanes),
                )
                np.dot(by_opened, before.T, _shaped(slope, len(ket), 2 * right))
                for place in range(ket.size):
                    slopes[site, place] += slope[place]
                np.dot(ket.T, by_opened, _shaped(back, 2 * right, right * lanes))
        for site in range(sites * with_gradient):
            _as_complex_tensor(slopes[site], bonds[site], bonds[site + 1], by_tensors[state, site])


@_inlined
def _shaped(numbers: np.ndarray, rows: int, columns: int) -> np.ndarray:
    return numbers[: rows * columns].reshape(rows, columns)


@_inlined
def _as_real_matrices(tensor: np.ndarray, left: int, right: int, ket: np.ndarray, bra: np.ndarray) -> None:
    """The tensor as a map from (right, part) to (leg, left, part), and from (leg, right, part) to (left, part)."""
    legs = tensor.shape[1]
    opens = ket[: 4 * legs * left * right].reshape(legs, left, 2, right, 2)
    closes = bra[: 4 * legs * left * right].reshape(left, 2, legs, right, 2)
    for a in range(left):
        for s in range(legs):
            for b in range(right):
                x, y = tensor[a, s, b].real, tensor[a, s, b].imag
                opens[s, a, 0, b, 0], opens[s, a, 0, b, 1], opens[s, a, 1, b, 0], opens[s, a, 1, b, 1] = x, -y, y, x
                closes[a, 0, s, b, 0], closes[a, 0, s, b, 1], closes[a, 1, s, b, 0], closes[a, 1, s, b, 1] = x, -y, y, x


@_inlined
def _as_complex_tensor(slopes: np.ndarray, left: int, right: int, gradient: np.ndarray) -> None:
    legs = gradient.shape[1]
    by_ket = slopes[: 4 * legs * left * right].reshape(legs, left, 2, right, 2)
    for a in range(left):
        for s in range(legs):
            for b in range(right):
                x, y = by_ket[s, a, 0, b, 0] + by_ket[s, a, 1, b, 1], by_ket[s, a, 1, b, 0] - by_ket[s, a, 0, b, 1]
                gradient[a, s, b] = 2 * complex(x, y)


@_inlined
def _load_entries(effects: np.ndarray, shots: np.ndarray, lanes: int, entries: np.ndarray) -> None:
    """E₀₀, E₁₁, and the two parts of E₁₀. Spare lanes repeat the last shot."""
    for lane in range(lanes):
        shot = shots[min(lane, len(shots) - 1)]
        entries[0, lane], entries[1, lane] = effects[shot, 0] + effects[shot, 3], effects[shot, 0] - effects[shot, 3]
        entries[2, lane], entries[3, lane] = effects[shot, 1], effects[shot, 2]


@_inlined
def _store_entries(by_entries: np.ndarray, shots: np.ndarray, gradient: np.ndarray) -> None:
    for lane, shot in enumerate(shots):
        gradient[shot, 0], gradient[shot, 3] = (
            by_entries[0, lane] + by_entries[1, lane],
            by_entries[0, lane] - by_entries[1, lane],
        )
        gradient[shot, 1], gradient[shot, 2] = by_entries[2, lane], by_entries[3, lane]


@_inlined
def _measure(
    opened: np.ndarray, entries: np.ndarray, hidden: int, left: int, right: int, lanes: int, out: np.ndarray
) -> None:
    """out[t, p, b, a] = conj Σ_s E[t, s] opened[s, p, a, b]"""
    size = 4 * hidden * left * right * lanes
    source, target = (
        opened[:size].reshape(2, hidden, left, 2, right, lanes),
        out[:size].reshape(2, hidden, right, 2, left, lanes),
    )
    for p in range(hidden):
        for a in range(left):
            for b in range(right):
                for m in range(lanes):
                    up, down, x, y = entries[0, m], entries[1, m], entries[2, m], entries[3, m]
                    r0, i0 = source[0, p, a, 0, b, m], source[0, p, a, 1, b, m]
                    r1, i1 = source[1, p, a, 0, b, m], source[1, p, a, 1, b, m]
                    target[0, p, b, 0, a, m] = up * r0 + x * r1 + y * i1
                    target[0, p, b, 1, a, m] = y * r1 - x * i1 - up * i0
                    target[1, p, b, 0, a, m] = down * r1 + x * r0 - y * i0
                    target[1, p, b, 1, a, m] = -down * i1 - x * i0 - y * r0


@_inlined
def _by_entries(
    opened: np.ndarray, back: np.ndarray, hidden: int, left: int, right: int, lanes: int, out: np.ndarray
) -> None:
    """The gradient by the entries of `_measure`, from that by its result."""
    size = 4 * hidden * left * right * lanes
    source, target = (
        opened[:size].reshape(2, hidden, left, 2, right, lanes),
        back[:size].reshape(2, hidden, right, 2, left, lanes),
    )
    out[:, :lanes] = 0
    for p in range(hidden):
        for a in range(left):
            for b in range(right):
                for m in range(lanes):
                    r0, i0 = source[0, p, a, 0, b, m], source[0, p, a, 1, b, m]
                    r1, i1 = source[1, p, a, 0, b, m], source[1, p, a, 1, b, m]
                    u0, v0 = target[0, p, b, 0, a, m], target[0, p, b, 1, a, m]
                    u1, v1 = target[1, p, b, 0, a, m], target[1, p, b, 1, a, m]
                    out[0, m] += u0 * r0 - v0 * i0
                    out[1, m] += u1 * r1 - v1 * i1
                    out[2, m] += u0 * r1 - v0 * i1 + u1 * r0 - v1 * i0
                    out[3, m] += u0 * i1 + v0 * r1 - u1 * i0 - v1 * r0


@_inlined
def _normalise(densities: np.ndarray, bond: int, lanes: int, scales: np.ndarray) -> None:
    """To a trace of 1, by these `scales`."""
    matrices = densities[: 2 * bond * bond * lanes].reshape(bond, 2, bond, lanes)
    scales[:lanes] = 0
    for a in range(bond):
        for m in range(lanes):
            scales[m] += matrices[a, 0, a, m]
    for m in range(lanes):
        scales[m] = np.float32(1) / max(scales[m], np.float32(1e-30))
    _scale(_shaped(densities, 2 * bond * bond, lanes), scales)


@_inlined
def _scale(rows: np.ndarray, scales: np.ndarray) -> None:
    for row in range(len(rows)):
        for m in range(rows.shape[1]):
            rows[row, m] *= scales[m]
