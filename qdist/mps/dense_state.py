"""A pure state of a few qubits as a vector: what `PauliChain` gives, where the bond would be too large for it."""

from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from math import comb

import numpy as np

from qdist.mps.state import Mps
from qdist.schema.axes import unitaries_along
from qdist.schema.qubit_products import on_each_qubit

WALSH = np.array([[1.0, 1.0], [1.0, -1.0]])


def vector_of(state: Mps) -> np.ndarray:
    """(2, …, 2), of a pure one."""
    return reduce(lambda left, right: np.tensordot(left, right, 1), state.tensors)[0, ..., 0]


@dataclass(frozen=True, eq=False)
class DenseState:
    vector: np.ndarray
    """(2, …, 2)"""

    def purity_by_weight(self) -> np.ndarray:
        """From its subsystems' purities, by the MacWilliams identities (Rains, 1998)."""
        sites, sums = self.vector.ndim, []
        for size in range(sites // 2 + 1):
            parts = (
                np.moveaxis(self.vector, part, range(size)).reshape(2**size, -1)
                for part in combinations(range(sites), size)
            )
            sums.append(sum(np.linalg.norm(part @ part.conj().T) ** 2 for part in parts))
        sizes = range(sites + 1)
        containing = [[comb(sites - k, size - k) if size >= k else 0 for k in sizes] for size in sizes]
        squares = np.linalg.solve(containing, [2**size * sums[min(size, sites - size)] for size in sizes])
        return np.where(squares > 1e-6, squares, 0) / 2**sites

    def parities(self, axes: np.ndarray) -> np.ndarray:
        amplitudes = on_each_qubit(unitaries_along(axes), self.vector.reshape(1, -1))
        return on_each_qubit(np.tile(WALSH, (1, self.vector.ndim, 1, 1)), amplitudes.real**2 + amplitudes.imag**2)
