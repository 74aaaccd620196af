"""A sum of Pauli strings as a matrix product operator with the fewest channels."""

from collections import defaultdict
from typing import Any

import numpy as np

from qdist.mps.state import PHASES, REAL_PAULI
from qdist.schema.pauli import PauliString, PauliSum


def operator_tensors(hamiltonian: PauliSum, sites: int) -> list[np.ndarray]:
    """For each site (left, right, 2, 2), for weights of order 1. They are real if H is.

    On a bond the first channel is the identity on all sites to its left, and the last holds the terms that have ended.
    """
    starting: dict[int, list[tuple[complex, PauliString]]] = defaultdict(list)
    for weight, string in hamiltonian.terms:
        starting[string[0][0]].append((weight * PHASES[[axis for _, axis in string]].prod(), string))
    tensors, channels, shares = [], 0, dict[PauliString, Any]()
    for site in range(sites):
        # What is left of each term, with its weight in each incoming channel and Pauli matrix of this site.
        rests: dict[PauliString, np.ndarray] = {(): np.zeros((1 + channels, 4), complex)}
        parts: list[Any] = [(0, weight, string) for weight, string in starting[site]]
        for rows, weights, string in parts + [(slice(1, None), share, rest) for rest, share in shares.items()]:
            axis, rest = (string[0][1], string[1:]) if string[0][0] == site else (0, string)
            rests.setdefault(rest, np.zeros_like(rests[()]))[rows, axis] += weights
        table = np.stack(list(rests.values()), -1)
        table = table if table.imag.any() else table.real
        vectors, values, rows = np.linalg.svd(table[..., 1:].reshape(4 * len(table), -1), full_matrices=False)
        kept = values > 1e-13
        shares = dict(zip(list(rests)[1:], (values[kept, None] * rows[kept]).T, strict=True))
        tensor = np.zeros((channels + 2, 4, (channels := int(kept.sum())) + 2), table.dtype)
        tensor[:-1, :, 1:-1], tensor[:-1, :, -1] = vectors[:, kept].reshape(len(table), 4, channels), table[..., 0]
        tensor[0, 0, 0] = tensor[-1, 0, -1] = 1
        tensors.append(np.einsum("lar,ast->lrst", tensor, REAL_PAULI))
    return tensors
