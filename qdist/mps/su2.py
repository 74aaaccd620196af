"""An SU(2)-symmetric matrix product state: one number for each pair of multiplets, so it cannot break the symmetry."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import product

import numpy as np
from scipy.linalg.lapack import dsyevd

from qdist.mps.recoupling import clebsch_gordan, fuse
from qdist.mps.state import Mps


@dataclass(frozen=True)
class Su2Mps:
    """The even mixture over one multiplet of the whole system.

    `spins[i]` lists 2j for the multiplets of sites i, i + 1, …; the first holds the total spin and the last is
    [0]. `tensors[i]` builds those from site i and `spins[i + 1]`, and its rows of equal spin are orthonormal.
    """

    spins: Sequence[np.ndarray]
    tensors: Sequence[np.ndarray]

    @classmethod
    def canonical(cls, spins: Sequence[np.ndarray], tensors: Sequence[np.ndarray]) -> "Su2Mps":
        """From tensors in any gauge and of any norm. Multiplets that repeat others are dropped."""
        new_spins, isometries, rest = [spins[-1]], [], np.eye(1)
        for tensor, before in zip(tensors[::-1], spins[-2::-1], strict=True):
            tensor = tensor @ rest
            values, vectors = eigh_by_spin(tensor @ tensor.T, before)
            kept = values > 1e-13 * values.max()
            new_spins.append(before[kept])
            isometries.append((vectors[:, kept] / np.sqrt(values[kept])).T @ tensor)
            rest = vectors[:, kept] * np.sqrt(values[kept] / values.max())
        return cls(new_spins[::-1], isometries[::-1])

    def correlations(self) -> np.ndarray:
        """C_ij = ⟨σ_i·σ_j⟩ / 3 (…, L, L). The tensors may be in any gauge, and may have leading axes."""
        sites, batch = len(self.tensors), self.tensors[0].shape[:-2]
        correlation, densities = np.zeros((*batch, sites, sites)), self._densities()
        # σ_j of every site to the right, as (…, m, m, j): with j last, every pass runs along memory.
        operators, gram = np.zeros((*batch, 1, 1, 0), self.tensors[0].dtype), np.ones((*batch, 1, 1))
        for i in reversed(range(sites)):
            fusion, kept, old = fuse(self.spins[i + 1]), len(self.spins[i]), len(self.spins[i + 1])
            tensor = self.tensors[i][..., fusion.parents] * (self.spins[i][:, None] == fusion.spins)
            scalar, vector, with_new, new_spin = fusion.factors()
            overlaps, weights = fusion.lift(gram), tensor.mT @ densities[i] @ tensor
            norm = (weights * overlaps * scalar).sum((-2, -1), keepdims=True)
            tensor, children = tensor / np.sqrt(norm), np.eye(old)[fusion.parents]
            closing = (children.T @ (weights * with_new / (3 * norm)) @ children).reshape(*batch, 1, -1)
            correlation[..., i, None, i + 1 :] = closing.astype(operators.dtype) @ operators.reshape(*batch, old**2, -1)
            gram, fresh = (tensor @ (overlaps * factors) @ tensor.mT for factors in (scalar, new_spin))

            tensor, lifted = tensor.astype(operators.dtype), operators.take(fusion.parents, -2).take(fusion.parents, -3)
            lifted *= vector[..., None].astype(operators.dtype)
            half = (tensor @ lifted.reshape(*batch, len(children), -1)).reshape(*batch, kept, len(children), -1)
            operators = np.concatenate([fresh[..., None], tensor[..., None, :, :] @ half], -1, dtype=operators.dtype)
        return correlation + correlation.mT + np.eye(sites)

    def truncated(self, weight: float) -> "Su2Mps":
        """The state with at most `weight` discarded at each bond."""
        spins, bases = [], []
        for density, sector in zip(self._densities(), self.spins, strict=True):
            values, vectors = eigh_by_spin(density, sector)
            order = np.argsort(values)
            kept = np.sort(order[np.cumsum(values[order]) > weight])
            spins.append(sector[kept])
            bases.append(vectors[:, kept])
        return Su2Mps.canonical(spins, [bases[i].T @ tensor @ bases[i + 1] for i, tensor in enumerate(self.tensors)])

    def expand(self) -> Mps:
        """The same state with every multiplet's members written out."""
        tensors = list(map(expand_tensor, self.tensors, self.spins, self.spins[1:]))
        return Mps([tensors[0] / np.sqrt(len(tensors[0])), *tensors[1:]])

    def _densities(self) -> list[np.ndarray]:
        """The density matrix of each bond's multiplets."""
        densities = [np.eye(1)]
        for tensor, after in zip(self.tensors, self.spins[1:], strict=True):
            density = tensor.mT @ densities[-1] @ tensor * (after[:, None] == after)
            densities.append(density / np.trace(density, 0, -2, -1)[..., None, None])
        return densities


def expand_tensor(reduced: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The tensor (left, 2, right) over all members of the multiplets with spins `before` and `after`."""
    rows, columns = np.repeat(before, before + 1), np.repeat(after, after + 1)
    full = np.zeros((len(rows), 2, len(columns)))
    for new, old in product(sectors(rows).items(), sectors(columns).items()):
        if abs(new[0] - old[0]) == 1:
            block = reduced[np.ix_(before == new[0], after == old[0])][:, None, None, :, None]
            part = full[new[1], :, old[1]]
            part[:] = (block * clebsch_gordan(new[0], old[0])[:, :, None]).reshape(part.shape)
    return full


def sectors(spins: np.ndarray) -> dict[int, slice]:
    """Where each spin lies in a sorted list of them."""
    return _sectors(tuple(spins.tolist()))


@lru_cache(maxsize=2048)
def _sectors(listed: tuple[int, ...]) -> dict[int, slice]:
    places = ((spin, bisect_left(listed, spin), bisect_right(listed, spin)) for spin in sorted(set(listed)))
    return {spin: slice(start, stop) for spin, start, stop in places}


def eigh_by_spin(matrix: np.ndarray, spins: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Eigenvalues and eigenvectors of the blocks of equal spin; each vector keeps its place's spin."""
    values, vectors = np.empty(len(spins)), np.zeros(matrix.shape)
    for part in sectors(spins).values():
        values[part], vectors[part, part], _ = dsyevd(matrix[part, part])  # NumPy's wrapper costs as much as this
    return values, vectors
