"""Arrays over all outcomes of k qubits, or over all sets of them. The first qubit is the most significant bit."""

from functools import reduce

import numpy as np

_TOGETHER = 4  # qubits; their matrix is still cheaper than one more pass over the array


def sizes_of_sets(qubits: int) -> np.ndarray:
    """(2^k,)"""
    return np.bitwise_count(np.arange(2**qubits))


def on_each_qubit(matrices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """The Kronecker products of `matrices` (S or 1, k, 2, 2) on `rows` (S or 1, 2^k)."""
    qubits = matrices.shape[1]
    for group in np.array_split(range(qubits), -(-qubits // _TOGETHER)):
        product = reduce(_kron, [matrices[:, qubit] for qubit in group.tolist()])
        rows = rows.reshape(len(rows), product.shape[2], -1).mT @ product.mT
    return rows.reshape(len(rows), -1)


def _kron(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    both = first[:, :, None, :, None] * second[:, None, :, None]
    return both.reshape(len(both), first.shape[1] * second.shape[1], -1)
