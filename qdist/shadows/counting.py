"""How often each pair of sites shows each pair of tokens.

This is the matrix product AᵀA of the one-hot records A, taken over bits: 64 shots to a machine word.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

_CHUNK = 8192  # shots whose bits stay in the second-level cache


def pair_counts(symbols: np.ndarray, kinds: int) -> np.ndarray:
    """Counts (pairs, T, T) for sites i < j in `np.triu_indices` order, from symbols (M, L) below T = `kinds`."""
    shots, sites = symbols.shape
    counts = np.zeros((sites * (sites - 1) // 2, kinds, kinds), np.int64)
    singles = np.zeros((sites, kinds), np.int64)
    # The counts of the highest symbol that occurs follow from the others by subtraction.
    last = int(symbols.max(initial=0))
    for start in range(0, shots, _CHUNK):
        _count(_pack(symbols[start : start + _CHUNK], last), counts, singles)
    singles[:, last] = shots - singles.sum(1)
    _complete(counts, singles, last)
    return counts


def _pack(symbols: np.ndarray, planes: int) -> np.ndarray:
    """Bits (L, planes, words): whether each shot has each symbol."""
    columns = np.full((symbols.shape[1], -(-len(symbols) // 64) * 64), 255, np.uint8)
    columns[:, : len(symbols)] = symbols.T
    return np.packbits(columns[:, None] == np.arange(planes, dtype=np.uint8)[:, None], axis=-1).view(np.uint64)


@intrinsic
def _popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, signature, arguments: builder.ctpop(arguments[0])


@njit(cache=True, nogil=True)
def _count(bits: np.ndarray, counts: np.ndarray, singles: np.ndarray) -> None:
    sites, planes, words = bits.shape
    pair = 0
    for i in range(sites):
        for a in range(planes):
            for w in range(words):
                singles[i, a] += _popcount(bits[i, a, w])
        for j in range(i + 1, sites):
            for a in range(planes):
                for b in range(planes):
                    total = 0
                    for w in range(words):
                        total += _popcount(bits[i, a, w] & bits[j, b, w])
                    counts[pair, a, b] += total
            pair += 1


@njit(cache=True, nogil=True)
def _complete(counts: np.ndarray, singles: np.ndarray, last: int) -> None:
    pair = 0
    for i in range(len(singles)):
        for j in range(i + 1, len(singles)):
            table = counts[pair]
            for a in range(last):
                table[a, last] = singles[i, a]
                for b in range(last):
                    table[a, last] -= table[a, b]
            for b in range(last + 1):
                table[last, b] = singles[j, b]
                for a in range(last):
                    table[last, b] -= table[a, b]
            pair += 1
