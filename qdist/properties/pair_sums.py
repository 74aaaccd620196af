"""Weighted sums over all pairs of sites, held as arrays: a thousand sites have half a million pairs."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

_GROUPS_AT_ONCE = 4096


@dataclass(frozen=True, eq=False)
class PairSums:
    """C sums of the values of P pairs. The pairs fall into G groups, and each group is one sum, or a term of each.

    The site numbered L stands for the identity, so that its pair with site i is that site alone.
    """

    pairs: np.ndarray
    """(P, 2), one group after another."""
    weights: np.ndarray
    """(P,)"""
    starts: np.ndarray
    """(G + 1,): where each group's pairs begin."""
    constant: float = 0
    waves: tuple[np.ndarray, np.ndarray] | None = None
    """Wavevectors k (C, 2) and the groups' displacements d (G, 2), if a group adds to each sum with cos k·d."""

    @classmethod
    def of_one_group(cls, pairs: np.ndarray, weights: np.ndarray, constant: float = 0) -> "PairSums":
        return cls(pairs, weights, np.array([0, len(pairs)]), constant)

    @property
    def groups(self) -> int:
        return len(self.starts) - 1

    def __call__(self, values: np.ndarray) -> np.ndarray:
        """(C,), from the pairs' values (P,)."""
        of_groups = np.add.reduceat(self.weights * values, self.starts[:-1])
        return self.constant + self.mixed(lambda first, stop: of_groups[first:stop])

    def mixed(self, of_groups: Callable[[int, int], np.ndarray]) -> np.ndarray:
        """(C, …), from the sums (stop − first, …) that `of_groups` gives for a range of groups."""
        if self.waves is None:
            return of_groups(0, self.groups)
        total = np.zeros(())
        for first in range(0, self.groups, _GROUPS_AT_ONCE):
            stop = min(first + _GROUPS_AT_ONCE, self.groups)
            sums = of_groups(first, stop)
            wavevectors, displacements = (array.astype(sums.dtype) for array in self.waves)
            total = total + np.cos(wavevectors @ displacements[first:stop].T) @ sums
        return total

    def independent_variance(self, variances: np.ndarray) -> np.ndarray:
        """Of each sum, at most, from independent errors of the pairs (P,)."""
        of_groups = np.add.reduceat(self.weights**2 * variances, self.starts[:-1])
        return of_groups if self.waves is None else of_groups.sum(keepdims=True)

    def by_site(self, values: np.ndarray, sites: int) -> np.ndarray:
        """(C, L): each sum over the pairs that hold each site. `values` (P, 2) may differ for a pair's two sites."""
        group = np.repeat(np.arange(self.groups), np.diff(self.starts))

        def of_groups(first: int, stop: int) -> np.ndarray:
            own = slice(self.starts[first], self.starts[stop])
            cells = (group[own, None] - first) * (sites + 1) + self.pairs[own]
            terms = self.weights[own, None] * values[own]
            return np.bincount(cells.ravel(), terms.ravel(), (stop - first) * (sites + 1)).reshape(-1, sites + 1)

        return self.mixed(of_groups)[:, :sites]
