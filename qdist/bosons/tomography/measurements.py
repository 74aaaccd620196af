"""Maps as linear measurements of a state, and the density matrix of any rank that fits them best.

The unknowns are a state's N² real numbers, times the maps' contrast, and then the maps' offset.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, lapack, solve_triangular

from qdist.bosons.operators import to_densities, to_vectors
from qdist.bosons.wigner import WignerTransform

FREE = 10.0
"""The error of a contrast or an offset that nobody has stated."""


@dataclass(frozen=True)
class Calibration:
    """How well the maps are known to have a contrast of 1 and an offset of 0: a standard error of each."""

    contrast: float = FREE
    offset: float = FREE


class Design:
    """What R maps say of a state: the least-squares problem over their pixels, reduced to N² + 1 equations or fewer."""

    def __init__(self, transform: WignerTransform, transfers: Sequence[Any] = (None,)) -> None:
        """`transfers` (N², N²) hold what each map's channel makes of each entry of the state; None changes nothing."""
        self.transform, self.transfers, self.levels = transform, transfers, transform.levels
        flat = np.full((1, len(transfers), *transform.grid.shape), self.offset_unit)
        self.pixels, border = flat.size, self.projections(flat)[0]
        self.gram = np.zeros((len(border), len(border)))
        for transfer in transfers:
            self.gram[:-1, :-1] += transform.gram if transfer is None else transfer @ (transfer @ transform.gram).T
        self.gram[-1], self.gram[:, -1] = border, border
        self.precision = self.gram.diagonal()[:-1].max()
        triangle, order, rank, _ = lapack.dpstrf(self.gram, tol=1e-13 * self.precision)
        self._triangle, self._order = np.triu(triangle[:rank]), order - 1
        self.matrix = self._triangle[:, self._order.argsort()]

    @property
    def offset_unit(self) -> float:
        """In this unit an offset changes the maps about as much as a state's entry does."""
        grid = self.transform.grid
        return float(2 * np.pi * grid.steps.prod() * np.prod(grid.shape)) ** -0.5

    @cached_property
    def operators(self) -> np.ndarray:
        """(equations, N, N): each equation measures tr(operator · ρ)."""
        return to_densities(np.ascontiguousarray(self.matrix[:, :-1]))

    @cached_property
    def outside(self) -> np.ndarray:
        """(N, N): the operator whose mean is the share of a state that lies outside the window."""
        inside = self.gram[-1, :-1] * self.transform.grid.steps.prod() / self.offset_unit / len(self.transfers)
        shares, kets = np.linalg.eigh(to_densities(inside))
        return (kets * (1 - shares).clip(0, 1)) @ kets.conj().T

    def maps(self, unknowns: np.ndarray) -> np.ndarray:
        """(B, N² + 1) → (B, R, P, Q)"""
        states = unknowns[:, :-1]
        after = np.stack([states if transfer is None else states @ transfer for transfer in self.transfers], 1)
        return self.transform.maps(after) + self.offset_unit * unknowns[:, -1, None, None, None]

    def projections(self, maps: np.ndarray) -> np.ndarray:
        """The adjoint of `maps`."""
        pairs = zip(self.transform.adjoint(maps).swapaxes(0, 1), self.transfers, strict=True)
        of_state = np.sum([vector if transfer is None else vector @ transfer.T for vector, transfer in pairs], 0)
        return np.column_stack([of_state, self.offset_unit * maps.sum((1, 2, 3))])

    def values(self, maps: np.ndarray) -> np.ndarray:
        """The right-hand sides (B, equations) of `matrix`."""
        rank = len(self.matrix)
        projections = self.projections(maps)[:, self._order[:rank]]
        return solve_triangular(self._triangle[:, :rank], projections.T, trans="T", check_finite=False).T

    def nearest_states(self, values: np.ndarray, calibration: Calibration, iterations: int = 25) -> np.ndarray:
        """Least squares over all positive matrices (B, N² + 1), by ADMM (Boyd et al. 2011, section 5)."""
        wanted = values @ self.matrix
        unknowns, dual, penalty = np.zeros_like(wanted), np.zeros_like(wanted), 0.1 * self.precision
        for _ in range(2):  # a high penalty is quick on what is well measured, and a low one on the rest
            shifted = self.gram.copy()
            shifted.flat[:: len(shifted) + 1] += penalty
            factor = cho_factor(shifted.T, overwrite_a=True, check_finite=False)
            for _ in range(iterations):
                free = cho_solve(factor, (wanted + penalty * (unknowns - dual)).T, check_finite=False).T
                unknowns = _physical(free + dual, calibration)
                dual += free - unknowns
            penalty, dual = penalty / 20, 20 * dual
        return unknowns


def _physical(unknowns: np.ndarray, calibration: Calibration) -> np.ndarray:
    """The nearest that have no negative eigenvalue, and keep to a calibration that is known."""
    weights, kets = np.linalg.eigh(to_densities(unknowns[:, :-1]))
    if calibration.contrast < FREE:
        weights -= ((weights[:, ::-1].cumsum(1) - 1) / np.arange(1, weights.shape[1] + 1)).max(1, keepdims=True)
    states = to_vectors((kets * weights.clip(0)[:, None]) @ kets.conj().mT)
    return np.column_stack([states, unknowns[:, -1] * (calibration.offset >= FREE)])
