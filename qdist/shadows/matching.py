"""Sums over many Pauli strings, compiled. Each string visits only the shots that measure it, which bit masks find.

For each of U distinct factors, `tokens` (U, M) are those of its site, and `values` and `weights` (U, T) the frame's.
The other arguments are the fields of `Terms`.
"""

import numpy as np
from numba import njit

from qdist.shadows.counting import popcount


@njit(cache=True, nogil=True)
def _masks(tokens: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Bits (U + 1, words): whether each shot measures each factor; the last row has every shot."""
    distinct, shots = tokens.shape
    masks = np.zeros((distinct + 1, (shots + 63) // 64), np.uint64)
    for row in range(distinct + 1):
        for shot in range(shots):
            measured = row == distinct or weights[row, tokens[row, shot]] != 0
            masks[row, shot >> 6] |= np.uint64(measured) << np.uint64(shot & 63)
    return masks


@njit(cache=True, nogil=True)
def _matches(masks: np.ndarray, factors: np.ndarray, shots: np.ndarray) -> np.ndarray:
    """The shots that measure all these factors, written at the start of `shots`."""
    count, one = 0, np.uint64(1)
    for word in range(masks.shape[1]):
        bits = masks[-1, word]
        for factor in factors:
            bits &= masks[factor, word]
            if not bits:
                break
        while bits:
            shots[count] = 64 * word + popcount(~bits & (bits - one))
            bits &= bits - one
            count += 1
    return shots[:count]


@njit(cache=True, nogil=True)
def add_sums(
    tokens: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    first_factors: np.ndarray,
    sums: np.ndarray,
    without: np.ndarray,
) -> None:
    """Adds to the two results of `Terms.sums`."""
    masks, shots, before = _masks(tokens, weights), np.empty(tokens.shape[1], np.int64), np.empty(len(tokens))
    for term in range(len(first_factors) - 1):
        first = first_factors[term]
        own = factors[first : first_factors[term + 1]]
        weight_sum = total = squares = products = weight_squares = 0.0
        for shot in _matches(masks, own, shots):
            value = weight = 1.0
            for place in range(len(own)):
                token, before[place] = tokens[own[place], shot], value
                value *= values[own[place], token]
                weight *= weights[own[place], token]
            weight_sum += weight
            total += value
            squares += value * value
            products += value * weight
            weight_squares += weight * weight
            if len(without):
                after = 1.0
                for place in range(len(own) - 1, -1, -1):
                    token = tokens[own[place], shot]
                    without[first + place] += before[place] * weights[own[place], token] * after
                    after *= values[own[place], token]
        for field, found in enumerate((weight_sum, total, squares, products, weight_squares)):
            sums[field, term] += found


@njit(cache=True, nogil=True)
def add_covariances(
    tokens: np.ndarray,
    values: np.ndarray,
    weights: np.ndarray,
    factors: np.ndarray,
    first_factors: np.ndarray,
    first_terms: np.ndarray,
    shares: np.ndarray,
    means: np.ndarray,
    found: np.ndarray,
) -> None:
    """Adds to the result of `Terms.covariances`."""
    masks, shots, earlier = _masks(tokens, weights), np.empty(tokens.shape[1], np.int64), np.empty(tokens.shape[1])
    for observable in range(len(found)):
        if first_terms[observable + 1] - first_terms[observable] < 2:
            continue
        earlier[:], covariance = 0, 0.0  # each shot's influence through the terms so far
        for term in range(first_terms[observable], first_terms[observable + 1]):
            own = factors[first_factors[term] : first_factors[term + 1]]
            for shot in _matches(masks, own, shots):
                value = weight = 1.0
                for factor in own:
                    value *= values[factor, tokens[factor, shot]]
                    weight *= weights[factor, tokens[factor, shot]]
                influence = shares[term] * (value - means[term] * weight)
                covariance += 2 * influence * earlier[shot]
                earlier[shot] += influence
        found[observable] += covariance
