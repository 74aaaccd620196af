"""`noisy_log_weights` and its gradient on a CPU.

Shots lie side by side in the last axis, real and imaginary parts apart, and a site is two real matrix
products: the ket's tensor, and after the effect the bra's. The bond's density matrix is Hermitian, so the second
product is the first with its indices exchanged, and both give the same gradient.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from numba import njit

_jit = partial(njit, fastmath=True, nogil=True, error_model="numpy")
_inlined = _jit(forceinline=True)
_NUMBERS_AT_ONCE = 4096  # of the shots' density matrices at one site, which then stay in the cache
_VECTOR, _MOST_LANES = 16, 256


class _Chain(NamedTuple):
    """One state, and what some shots leave at each site for the way back. Each array has a flat row a site."""

    bonds: np.ndarray
    legs: int
    kets: np.ndarray
    bras: np.ndarray
    densities: np.ndarray
    opened: np.ndarray
    """The density matrix with the ket's tensor on it."""
    entries: np.ndarray
    """(L, 4, lanes), of the effects."""
    scales: np.ndarray


@_jit(cache=True)
def contract(
    tensors: np.ndarray,
    effects: np.ndarray,
    bonds: np.ndarray,
    counts: np.ndarray,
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
    most = min(max(_NUMBERS_AT_ONCE // area // _VECTOR, 1) * _VECTOR, _MOST_LANES)
    chain = _Chain(
        bonds,
        legs,
        np.zeros((sites, 2 * legs * area), np.float32),
        np.zeros((sites, 2 * legs * area), np.float32),
        np.empty((sites + 1, area * most), np.float32),
        np.empty((sites, legs * area * most), np.float32),
        np.empty((sites, 4, most), np.float32),
        np.empty((sites, most), np.float32),
    )
    spare = np.empty((4, legs * area * most), np.float32)
    for state in states:
        for site in range(sites):
            _as_real_matrices(tensors[state, site], bonds[site], bonds[site + 1], chain.kets[site], chain.bras[site])
        slopes, wanted = np.zeros_like(chain.kets), first + np.flatnonzero(counts[state, first:stop])
        for start in range(0, len(wanted), most):
            shots = wanted[start : start + most]
            lanes = len(shots) if len(shots) < 4 else -(-len(shots) // _VECTOR) * _VECTOR
            _forward(chain, effects[state], shots, lanes, spare[0], values[state])
            if with_gradient:
                _backward(chain, counts[state], shots, lanes, spare, slopes, by_effects[state])
        for site in range(sites * with_gradient):
            _as_complex_tensor(slopes[site], bonds[site], bonds[site + 1], by_tensors[state, site])


@_inlined
def _forward(
    chain: _Chain, effects: np.ndarray, shots: np.ndarray, lanes: int, measured: np.ndarray, values: np.ndarray
) -> None:
    """From the right end to the left."""
    bonds, legs, kets, bras, densities, opened, entries, scales = chain
    densities[-1, :lanes], densities[-1, lanes : 2 * lanes] = 1, 0
    factors = np.ones(lanes)
    for site in range(len(kets) - 1, -1, -1):
        left, right = bonds[site], bonds[site + 1]
        ket = _shaped(kets[site], 2 * legs * left, 2 * right)
        bra = _shaped(bras[site], 2 * left, 2 * legs * right)
        _load_entries(effects[:, site], shots, lanes, entries[site])
        _multiply(ket, densities[site + 1], right * lanes, opened[site])
        _measure(opened[site], entries[site], legs // 2, left, right, lanes, measured)
        _multiply(bra, measured, left * lanes, densities[site])
        _normalise(densities[site], left, lanes, scales[site])
        for lane in range(lanes):
            factors[lane] *= scales[site, lane]
        if site % 8 == 0:  # a longer product could overflow
            for lane, shot in enumerate(shots):
                values[shot] -= np.log(factors[lane])
            factors[:] = 1


@_inlined
def _backward(
    chain: _Chain,
    counts: np.ndarray,
    shots: np.ndarray,
    lanes: int,
    spare: np.ndarray,
    slopes: np.ndarray,
    by_effects: np.ndarray,
) -> None:
    """Adds the gradient by the kets to `slopes`."""
    bonds, legs, kets, bras, densities, opened, entries, scales = chain
    by_density, by_measured, by_opened, by_ket = spare[0], spare[1], spare[2], spare[3]
    by_entries = np.empty((4, lanes), np.float32)
    boundary = by_density[: 2 * bonds[0] ** 2 * lanes].reshape(bonds[0], 2, bonds[0], lanes)
    boundary[:] = 0
    for a in range(bonds[0]):
        for lane, shot in enumerate(shots):
            boundary[a, 0, a, lane] = counts[shot]
    for site in range(len(kets)):
        left, right = bonds[site], bonds[site + 1]
        ket = _shaped(kets[site], 2 * legs * left, 2 * right)
        bra = _shaped(bras[site], 2 * left, 2 * legs * right)
        _scale(_shaped(by_density, 2 * left * left, lanes), scales[site])
        _multiply(bra.T, by_density, left * lanes, by_measured)
        entries[site, 3] *= -1  # going back, the effect is transposed
        _measure(by_measured, entries[site], legs // 2, right, left, lanes, by_opened)
        _by_entries(opened[site], by_measured, legs // 2, left, right, lanes, by_entries)
        _store_entries(by_entries, shots, by_effects[:, site])
        before = _shaped(densities[site + 1], 2 * right, right * lanes)
        np.dot(_shaped(by_opened, len(ket), right * lanes), before.T, _shaped(by_ket, len(ket), 2 * right))
        for place in range(ket.size):
            slopes[site, place] += by_ket[place]
        _multiply(ket.T, by_opened, right * lanes, by_density)


@_inlined
def _multiply(matrix: np.ndarray, source: np.ndarray, columns: int, target: np.ndarray) -> None:
    np.dot(matrix, _shaped(source, matrix.shape[1], columns), _shaped(target, matrix.shape[0], columns))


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
