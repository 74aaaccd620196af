"""How often each pair of sites shows each pair of tokens.

This is the matrix product AᵀA of the one-hot records A, taken over bits: 64 shots to a machine word.
"""

from typing import Any

import numpy as np
from numba import njit, types
from numba.extending import intrinsic

_CHUNK = 8192  # shots whose bits stay in the second-level cache


def all_pairs(sites: int) -> np.ndarray:
    """Sites i < j (P, 2), in `np.triu_indices` order."""
    return np.column_stack(np.triu_indices(sites, 1))


def site_counts(symbols: np.ndarray, kinds: int) -> np.ndarray:
    """Counts (L, T) from symbols (M, L) below T = `kinds`."""
    counts = np.zeros((symbols.shape[1], kinds), np.int64)
    for start in range(0, len(symbols), _CHUNK):
        counts += np.bitwise_count(_pack(symbols[start : start + _CHUNK], kinds)).sum(2, dtype=np.int64)
    return counts


def pair_counts(symbols: np.ndarray, kinds: int) -> np.ndarray:
    """Counts (P, T, T) for `all_pairs`."""
    return site_and_pair_counts(symbols, kinds, all_pairs(symbols.shape[1]))[1]


def site_and_pair_counts(symbols: np.ndarray, kinds: int, pairs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Counts (L, T) of each site, and (P, T, T) of these `pairs` (P, 2)."""
    shots, sites = symbols.shape
    counts = np.zeros((len(pairs), kinds, kinds), np.int32)  # a dataset has under 2³¹ shots
    singles = np.zeros((sites, kinds), np.int64)
    # The counts of the highest symbol that occurs follow from the others by subtraction.
    last = int(symbols.max(initial=0))
    for start in range(0, shots, _CHUNK):
        _count(_pack(symbols[start : start + _CHUNK], last), pairs, counts, singles)
    singles[:, last] = shots - singles.sum(1)
    _complete(pairs, counts, singles, last)
    return singles, counts


def _pack(symbols: np.ndarray, planes: int) -> np.ndarray:
    """Bits (L, planes, words): whether each shot has each symbol."""
    columns = np.full((symbols.shape[1], -(-len(symbols) // 64) * 64), 255, np.uint8)
    columns[:, : len(symbols)] = symbols.T
    return np.packbits(columns[:, None] == np.arange(planes, dtype=np.uint8)[:, None], axis=-1).view(np.uint64)


@intrinsic
def popcount(context: Any, word: Any) -> Any:
    return types.int64(types.uint64), lambda _, builder, signature, arguments: builder.ctpop(arguments[0])


@njit(cache=True, nogil=True)
def _count(bits: np.ndarray, pairs: np.ndarray, counts: np.ndarray, singles: np.ndarray) -> None:
    sites, planes, words = bits.shape
    for i in range(sites):
        for a in range(planes):
            for w in range(words):
                singles[i, a] += popcount(bits[i, a, w])
    for pair in range(len(pairs)):
        i, j = pairs[pair, 0], pairs[pair, 1]
        first, second = bits[i], bits[j]
        for a in range(planes):
            if not singles[i, a]:  # in a fixed basis, most tokens never occur
                continue
            for b in range(planes):
                if not singles[j, b]:
                    continue
                total = 0
                for w in range(words):
                    total += popcount(first[a, w] & second[b, w])
                counts[pair, a, b] += total


@njit(cache=True, nogil=True)
def _complete(pairs: np.ndarray, counts: np.ndarray, singles: np.ndarray, last: int) -> None:
    for pair in range(len(pairs)):
        i, j, table = pairs[pair, 0], pairs[pair, 1], counts[pair]
        for a in range(last):
            table[a, last] = singles[i, a]
            for b in range(last):
                table[a, last] -= table[a, b]
        for b in range(last + 1):
            table[last, b] = singles[j, b]
            for a in range(last):
                table[last, b] -= table[a, b]
