"""The likelihood of a small register's shots, setting by setting: each gives the chances of all its outcomes at once.

It runs on a CPU. Settings lie side by side in the last axis, so each inner loop is a vector operation over them.
"""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import torch
from numba import njit
from torch import Tensor

from qdist.environment import usable_threads

_LANES = 32
_jit = partial(njit, fastmath=True, nogil=True, error_model="numpy")
_inlined = _jit(forceinline=True)


class Outcomes(NamedTuple):
    """Each distinct pair of a setting and an outcome that occurred, by rising setting."""

    settings: np.ndarray
    outcomes: np.ndarray
    """With the first qubit as the most significant bit."""
    counts: np.ndarray


def dense_log_likelihood(vectors: Tensor, unitaries: Tensor, misreading: Tensor, seen: Outcomes) -> Tensor:
    """Of all shots, for the state Σ |v⟩⟨v| of these `vectors` (r, 2^L).

    In each setting its qubits are turned by `unitaries` (S, L, 2, 2), and read with P(bit read | bit) (S, L, 2, 2).
    """
    return _LogLikelihood.apply(vectors, torch.view_as_real(unitaries).flatten(2), misreading.flatten(2), seen)


class _LogLikelihood(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, vectors: Tensor, unitaries: Tensor, misreading: Tensor, seen: Outcomes) -> Tensor:
        amplitudes, turns, flips = (np.ascontiguousarray(t.detach().numpy()) for t in (vectors, unitaries, misreading))
        blocks = np.arange(0, len(turns), _LANES)
        threads = min(usable_threads(), len(blocks))
        by_vectors, by_turns, by_flips = np.zeros((threads, *vectors.shape), np.complex64), 0 * turns, 0 * flips

        def work(thread: int) -> float:
            return _contract(
                amplitudes, turns, flips, seen, blocks[thread::threads], by_vectors[thread], by_turns, by_flips
            )

        with ThreadPoolExecutor(threads) as pool:
            total = sum((pool.map if threads > 1 else map)(work, range(threads)))
        ctx.gradients = tuple(map(torch.from_numpy, (by_vectors.sum(0), by_turns, by_flips)))
        return torch.tensor(total, dtype=torch.float64)

    @staticmethod
    def backward(ctx: Any, upstream: Tensor) -> Any:
        return *(upstream.float() * gradient for gradient in ctx.gradients), None


@_jit(cache=True)
def _contract(
    vectors: np.ndarray,
    turns: np.ndarray,
    flips: np.ndarray,
    seen: Outcomes,
    blocks: np.ndarray,
    by_vectors: np.ndarray,
    by_turns: np.ndarray,
    by_flips: np.ndarray,
) -> float:
    """Of the settings in these `blocks`, with the gradients in the last three."""
    (rank, size), sites, total = vectors.shape, turns.shape[1], 0.0
    amplitudes, by_amplitudes = np.empty((rank, size, 2, _LANES), np.float32), np.empty((size, 2, _LANES), np.float32)
    chances, by_chances = np.empty((sites + 1, size, _LANES), np.float32), np.empty((size, _LANES), np.float32)
    for first in blocks:
        lanes = np.minimum(np.arange(first, first + _LANES), len(turns) - 1)  # spare lanes have no shots
        turn, flip = (
            np.ascontiguousarray(turns[lanes].transpose(1, 2, 0)),
            np.ascontiguousarray(flips[lanes].transpose(1, 2, 0)),
        )
        by_turn, by_flip = np.zeros_like(turn), np.zeros_like(flip)

        chances[0] = 0
        for r in range(rank):
            _turn_all(vectors[r], turn, amplitudes[r], chances[0])
        for site in range(sites):
            _misread(chances[site], flip[site], size >> site + 1, chances[site + 1])
        by_chances[:] = 0
        for cell in range(np.searchsorted(seen.settings, first), np.searchsorted(seen.settings, first + _LANES)):
            outcome, lane = seen.outcomes[cell], seen.settings[cell] - first
            chance = max(chances[sites, outcome, lane], np.float32(1e-30))
            total += seen.counts[cell] * np.float64(np.log(chance))
            by_chances[outcome, lane] = seen.counts[cell] / chance

        for site in range(sites - 1, -1, -1):
            _misread_back(chances[site], flip[site], size >> site + 1, by_chances, by_flip[site])
        for r in range(rank):
            _turn_all_back(amplitudes[r], turn, by_chances, by_amplitudes, by_turn, by_vectors[r])
        for lane in range(min(_LANES, len(turns) - first)):
            by_turns[first + lane], by_flips[first + lane] = by_turn[:, :, lane], by_flip[:, :, lane]
    return total


@_inlined
def _partners(pair: int, step: int) -> tuple[np.uint64, np.uint64]:
    """The two outcomes that differ in the bit `step`, and have this number in the other bits."""
    zero = 2 * pair - (pair & (step - 1))
    return np.uint64(zero), np.uint64(zero + step)


@_inlined
def _turn_all(vector: np.ndarray, turn: np.ndarray, amplitudes: np.ndarray, chances: np.ndarray) -> None:
    """Fills `amplitudes`, and adds their squares to `chances`."""
    for outcome in range(len(vector)):
        for m in range(_LANES):
            amplitudes[outcome, 0, m], amplitudes[outcome, 1, m] = vector[outcome].real, vector[outcome].imag
    for site in range(len(turn)):
        _turn(amplitudes, turn[site], len(vector) >> site + 1)
    for outcome in range(len(vector)):
        for m in range(_LANES):
            chances[outcome, m] += amplitudes[outcome, 0, m] ** 2 + amplitudes[outcome, 1, m] ** 2


@_inlined
def _turn_all_back(
    amplitudes: np.ndarray,
    turn: np.ndarray,
    by_chances: np.ndarray,
    by_amplitudes: np.ndarray,
    by_turn: np.ndarray,
    by_vector: np.ndarray,
) -> None:
    """The amplitudes are turned back too, which is cheaper than keeping them."""
    size = len(amplitudes)
    for outcome in range(size):
        for part in range(2):
            for m in range(_LANES):
                by_amplitudes[outcome, part, m] = np.float32(2) * by_chances[outcome, m] * amplitudes[outcome, part, m]
    for site in range(len(turn) - 1, -1, -1):
        inverse, step = turn[site][np.array([0, 1, 4, 5, 2, 3, 6, 7])], size >> site + 1
        inverse[1::2] *= -1
        _turn(amplitudes, inverse, step)
        _add_outer_products(by_amplitudes, amplitudes, step, by_turn[site])
        _turn(by_amplitudes, inverse, step)
    for outcome in range(size):
        by_vector[outcome] += complex(by_amplitudes[outcome, 0].sum(), by_amplitudes[outcome, 1].sum())


@_inlined
def _turn(amplitudes: np.ndarray, matrix: np.ndarray, step: int) -> None:
    """`matrix` (8, lanes) has the two parts of each entry, row by row."""
    for pair in range(len(amplitudes) // 2):
        zero, one = _partners(pair, step)
        up, down = amplitudes[zero], amplitudes[one]
        for m in range(_LANES):
            r0, i0, r1, i1 = up[0, m], up[1, m], down[0, m], down[1, m]
            up[0, m] = matrix[0, m] * r0 - matrix[1, m] * i0 + matrix[2, m] * r1 - matrix[3, m] * i1
            up[1, m] = matrix[0, m] * i0 + matrix[1, m] * r0 + matrix[2, m] * i1 + matrix[3, m] * r1
            down[0, m] = matrix[4, m] * r0 - matrix[5, m] * i0 + matrix[6, m] * r1 - matrix[7, m] * i1
            down[1, m] = matrix[4, m] * i0 + matrix[5, m] * r0 + matrix[6, m] * i1 + matrix[7, m] * r1


@_inlined
def _add_outer_products(kets: np.ndarray, bras: np.ndarray, step: int, matrix: np.ndarray) -> None:
    """Of one qubit, with the others summed over."""
    for pair in range(len(kets) // 2):
        both = _partners(pair, step)
        for row in range(2):
            ket, up, down = kets[both[row]], bras[both[0]], bras[both[1]]
            for m in range(_LANES):
                matrix[4 * row, m] += ket[0, m] * up[0, m] + ket[1, m] * up[1, m]
                matrix[4 * row + 1, m] += ket[1, m] * up[0, m] - ket[0, m] * up[1, m]
                matrix[4 * row + 2, m] += ket[0, m] * down[0, m] + ket[1, m] * down[1, m]
                matrix[4 * row + 3, m] += ket[1, m] * down[0, m] - ket[0, m] * down[1, m]


@_inlined
def _misread(chances: np.ndarray, matrix: np.ndarray, step: int, read: np.ndarray) -> None:
    for pair in range(len(chances) // 2):
        zero, one = _partners(pair, step)
        for m in range(_LANES):
            read[zero, m] = matrix[0, m] * chances[zero, m] + matrix[1, m] * chances[one, m]
            read[one, m] = matrix[2, m] * chances[zero, m] + matrix[3, m] * chances[one, m]


@_inlined
def _misread_back(
    chances: np.ndarray, matrix: np.ndarray, step: int, slopes: np.ndarray, by_matrix: np.ndarray
) -> None:
    for pair in range(len(chances) // 2):
        zero, one = _partners(pair, step)
        for m in range(_LANES):
            by_zero, by_one = slopes[zero, m], slopes[one, m]
            by_matrix[0, m] += by_zero * chances[zero, m]
            by_matrix[1, m] += by_zero * chances[one, m]
            by_matrix[2, m] += by_one * chances[zero, m]
            by_matrix[3, m] += by_one * chances[one, m]
            slopes[zero, m] = matrix[0, m] * by_zero + matrix[2, m] * by_one
            slopes[one, m] = matrix[1, m] * by_zero + matrix[3, m] * by_one
