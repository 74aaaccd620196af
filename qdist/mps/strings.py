"""The order in which to contract many Pauli strings with a matrix product state. It does not depend on the state.

Each string is cut in two at a bond. The halves on either side of one bond form a tree, whose common beginnings are
contracted once.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from qdist.schema.pauli import PauliSum

_AT_ONCE = 2048  # strings; each may take a matrix on the bond


@dataclass(frozen=True)
class Branches:
    steps: list[list[tuple[int, np.ndarray]]]
    """For each site in turn, each Pauli axis with the branches so far that it continues."""
    leaves: np.ndarray
    """(n,): the branch that each string ends on."""

    @classmethod
    def of(cls, axes: np.ndarray) -> "Branches":
        """From each string's axis on each site (n, sites)."""
        steps, leaves, count = [], np.zeros(len(axes), np.int64), len(axes)
        for column in axes.T.astype(np.int64):
            grown, leaves = np.unique(column * count + leaves, return_inverse=True)
            steps.append([(axis, grown[grown // count == axis] % count) for axis in np.unique(column).tolist()])
        return cls(steps, leaves)


@dataclass(frozen=True)
class Cut:
    """Strings that lie on the sites from `first` up to `stop`, cut at the bond to the left of the site `middle`."""

    terms: np.ndarray
    axes: np.ndarray
    """(n, stop − first)"""
    first: int
    middle: int
    stop: int
    left: Branches
    right: Branches


@lru_cache(maxsize=8)  # every member of an ensemble, at every condition, is asked for the same
def cut_strings(observable: PauliSum) -> list[Cut]:
    """Of all its terms but the identity."""
    terms = np.array([term for term, (_, string) in enumerate(observable.terms) if string], np.int64)
    firsts, lasts = (np.array([s[end][0] if s else 0 for _, s in observable.terms], np.int64) for end in (0, -1))
    return [_cut(observable, some, middle) for some, middle in _by_bond(terms, firsts, lasts)]


def _by_bond(terms: np.ndarray, firsts: np.ndarray, lasts: np.ndarray) -> Iterator[tuple[np.ndarray, int]]:
    """The terms that reach over the middle site, and then likewise those on either side of it."""
    if not len(terms):
        return
    middle = (firsts[terms].min() + lasts[terms].max() + 1) // 2
    before, after = lasts[terms] < middle, firsts[terms] > middle
    across = terms[~before & ~after]
    across = across[np.lexsort((lasts[across], firsts[across]))]  # so that a batch has strings of like reach
    for start in range(0, len(across), _AT_ONCE):
        yield across[start : start + _AT_ONCE], middle
    yield from _by_bond(terms[before], firsts, lasts)
    yield from _by_bond(terms[after], firsts, lasts)


def _cut(observable: PauliSum, terms: np.ndarray, middle: int) -> Cut:
    factors = [(row, *factor) for row, term in enumerate(terms) for factor in observable.terms[term][1]]
    rows, sites, letters = np.array(factors).T
    first, stop = sites.min(), sites.max() + 1
    axes = np.zeros((len(terms), stop - first), np.uint8)
    axes[rows, sites - first] = letters
    left, right = axes[:, : middle - first], axes[:, middle - first :]
    return Cut(terms, axes, first, middle, stop, Branches.of(left), Branches.of(right[:, ::-1]))
