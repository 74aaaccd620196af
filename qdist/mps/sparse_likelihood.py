"""`pure_log_weights` on a CPU, for real qubit tensors that are mostly zero, as those with SU(2) symmetry are.

Each state's tensors are `values` (B, L, n) at the places that a `Pattern` lists. Shots lie side by side in
rows [real parts | imaginary parts], so every inner loop is a vector operation over them.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

_LANES = 64  # shots at a time; their vectors at one site stay in the first-level cache
_RESCALE_EVERY = 4
_jit = partial(njit, fastmath=True, nogil=True, error_model="numpy")
_inlined = _jit(forceinline=True)
"""A part that is called, and not inlined, rounds differently when fresh from the compiler than from its cache."""


class Pattern(NamedTuple):
    """Compressed rows of the matrix (left, physical · right), for sites at an even and an odd place from the right."""

    starts: np.ndarray
    """(2, D + 1)"""
    columns: np.ndarray
    """(2, n)"""


class SparseTensors(NamedTuple):
    values: Tensor
    pattern: Pattern
    places: Tensor
    """(L, n): where each value lies in its site's flattened tensor."""
    bond: int

    def dense(self) -> Tensor:
        """(B, L, D, 2, D)"""
        states, sites, _ = self.values.shape
        flat = self.values.new_zeros(states, sites, 2 * self.bond**2)
        flat = flat.scatter_add(2, self.places.expand(states, -1, -1), self.values)
        return flat.view(states, sites, self.bond, 2, self.bond)


def sparse_log_weights(tensors: SparseTensors, bras: Tensor, records: Tensor, mixture: int) -> Tensor:
    parts, tokens = np.ascontiguousarray(torch.view_as_real(bras).numpy()), records.mT.byte().contiguous().numpy()
    return _SparseLogWeights.apply(tensors.values.float().contiguous(), tensors.pattern, parts, tokens, mixture)


class _SparseLogWeights(torch.autograd.Function):
    """The backward pass contracts each shot again, which is faster than fetching its vectors from memory."""

    @staticmethod
    def forward(
        ctx: Any, values: Tensor, pattern: Pattern, bras: np.ndarray, tokens: np.ndarray, mixture: int
    ) -> Tensor:
        ctx.contract = partial(_on_all_threads, values.detach().numpy(), pattern, bras, tokens, mixture)
        return ctx.contract(np.zeros((len(values), 0), np.float32), 0)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return ctx.contract(upstream.contiguous().numpy(), 1), None, None, None, None


def _on_all_threads(
    values: np.ndarray,
    pattern: Pattern,
    bras: np.ndarray,
    tokens: np.ndarray,
    mixture: int,
    upstream: np.ndarray,
    output: int,
) -> Tensor:
    def contract(values: np.ndarray, tokens: np.ndarray, upstream: np.ndarray) -> np.ndarray:
        return _contract(values, *pattern, bras, tokens, mixture, upstream)[output]

    threads = min(torch.get_num_threads(), len(values))
    with ThreadPoolExecutor(threads) as pool:
        shares = (np.array_split(array, threads) for array in (values, tokens, upstream))
        return torch.from_numpy(np.concatenate(list(pool.map(contract, *shares))))


@_jit(cache=True)
def _contract(
    values: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    bras: np.ndarray,
    tokens: np.ndarray,
    mixture: int,
    upstream: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Log weights (B, S) and, where `upstream` is given, the gradient of their weighted sum."""
    states, sites, shots = tokens.shape
    bond = starts.shape[1] - 1
    weights, gradient = np.zeros((states, shots), np.float32), np.zeros_like(values)
    vectors = np.zeros((sites + 1, bond, 2 * _LANES), np.float32)
    chosen = np.zeros((sites, 2, 2 * _LANES), np.float32)
    opened, pulled = np.zeros((2 * bond, 2 * _LANES), np.float32), np.zeros((2 * bond, 2 * _LANES), np.float32)
    back, norm = np.zeros((bond, 2 * _LANES), np.float32), np.zeros(_LANES, np.float32)
    vectors[sites, 0, :_LANES] = 1
    for state in range(states):
        for first in range(0, shots, _LANES):
            count = min(_LANES, shots - first)
            scales = np.zeros(_LANES)
            for site in range(sites - 1, -1, -1):
                rescales = site % _RESCALE_EVERY == 0
                if rescales:
                    _norms(vectors[site + 1], bond, norm)
                for m in range(_LANES):
                    token = tokens[state, site, first + min(m, count - 1)]
                    factor = np.float32(1)
                    if rescales:
                        factor = np.float32(1) / np.sqrt(norm[m])
                        scales[m] += np.log(norm[m])
                    for s in range(2):
                        chosen[site, s, m] = factor * bras[site, token, s, 0]
                        chosen[site, s, _LANES + m] = factor * bras[site, token, s, 1]
                parity = (sites - 1 - site) % 2
                _open(chosen[site], vectors[site + 1], opened)
                _multiply(values[state, site], starts[parity], columns[parity], opened, vectors[site])
            _norms(vectors[0], mixture, norm)
            weights[state, first : first + count] = (scales + np.log(norm))[:count]
            if upstream.size == 0:
                continue
            back[:] = 0
            for a in range(mixture):
                for m in range(count):
                    factor = 2 * upstream[state, first + m] / norm[m]
                    back[a, m], back[a, _LANES + m] = factor * vectors[0, a, m], factor * vectors[0, a, _LANES + m]
            for site in range(sites):
                parity = (sites - 1 - site) % 2
                _open(chosen[site], vectors[site + 1], opened)
                _pull(values[state, site], starts[parity], columns[parity], opened, back, pulled, gradient[state, site])
                _close(chosen[site], pulled, back)
    return weights, gradient


@_inlined
def _norms(vectors: np.ndarray, rows: int, out: np.ndarray) -> None:
    out[:] = 1e-30
    for a in range(rows):
        for m in range(_LANES):
            out[m] += vectors[a, m] ** 2 + vectors[a, _LANES + m] ** 2


@_inlined
def _open(bras: np.ndarray, vectors: np.ndarray, out: np.ndarray) -> None:
    """out[s, b] = bra[s] · vector[b]"""
    for s in range(2):
        for b in range(len(vectors)):
            row = s * len(vectors) + b
            for m in range(_LANES):
                x, y, u, v = bras[s, m], bras[s, _LANES + m], vectors[b, m], vectors[b, _LANES + m]
                out[row, m], out[row, _LANES + m] = x * u - y * v, x * v + y * u


@_inlined
def _close(bras: np.ndarray, pulled: np.ndarray, out: np.ndarray) -> None:
    """The adjoint of `_open`."""
    bond = len(out)
    for b in range(bond):
        for m in range(_LANES):
            x, y, u, v = bras[0, m], bras[0, _LANES + m], pulled[b, m], pulled[b, _LANES + m]
            p, q, r, t = bras[1, m], bras[1, _LANES + m], pulled[bond + b, m], pulled[bond + b, _LANES + m]
            out[b, m], out[b, _LANES + m] = x * u + y * v + p * r + q * t, x * v - y * u + p * t - q * r


@_inlined
def _multiply(values: np.ndarray, starts: np.ndarray, columns: np.ndarray, opened: np.ndarray, out: np.ndarray) -> None:
    """Rows have a multiple of four entries, so that each pass over the shots does four products."""
    for a in range(len(out)):
        out[a] = 0
        for n in range(starts[a], starts[a + 1], 4):
            w, x, y, z = values[n], values[n + 1], values[n + 2], values[n + 3]
            i, j, k, h = columns[n], columns[n + 1], columns[n + 2], columns[n + 3]
            for m in range(2 * _LANES):
                out[a, m] += w * opened[i, m] + x * opened[j, m] + y * opened[k, m] + z * opened[h, m]


@_inlined
def _pull(
    values: np.ndarray,
    starts: np.ndarray,
    columns: np.ndarray,
    opened: np.ndarray,
    back: np.ndarray,
    pulled: np.ndarray,
    gradient: np.ndarray,
) -> None:
    """The adjoint of `_multiply`, for its vectors and for its values."""
    pulled[:] = 0
    for a in range(len(back)):
        for n in range(starts[a], starts[a + 1], 4):
            i, j, k, h = columns[n], columns[n + 1], columns[n + 2], columns[n + 3]
            w = x = y = z = np.float32(0)
            for m in range(2 * _LANES):
                w += back[a, m] * opened[i, m]
                x += back[a, m] * opened[j, m]
                y += back[a, m] * opened[k, m]
                z += back[a, m] * opened[h, m]
            for entry, total in enumerate((w, x, y, z)):
                value, column = values[n + entry], columns[n + entry]
                gradient[n + entry] += total
                for m in range(2 * _LANES):
                    pulled[column, m] += value * back[a, m]
