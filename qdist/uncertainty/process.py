"""Gaussian processes along the conditions, one for each column, averaged over their kernels and amplitudes.

A column is a smooth function, plus an independent deviation at each condition, plus the shots' known noise. The
average is weighted by the evidence (Rasmussen and Williams, 2006, Eqs. 2.11 and 2.30), so a feature that the shots
only hint at widens the bar, where one best fit would either take it or drop it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qdist.uncertainty.priors import SIZES, Pool, pooled_prior

Kernel = Callable[[np.ndarray, np.ndarray], np.ndarray]
"""The correlation (A, B) of two sets of conditions."""
_MOST_MODES = 80
_ALIKE = 0.2  # the mean relative difference of two patterns of noise
_NEGLIGIBLE = 1e-3


class Smoothed(NamedTuple):
    """Each (Q, J)."""

    value: np.ndarray
    variance: np.ndarray
    scatter: np.ndarray
    """The variance of a condition's own deviation from the smooth function."""


def constant(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.ones((len(first), len(second)))


@dataclass(frozen=True)
class _Modes:
    """One kernel's R leading eigenfunctions, turned for each column so that its noise is diagonal too."""

    kernel: Kernel
    projection: np.ndarray
    """(N, R): from correlations with the N conditions to the eigenfunctions' values (Nyström)."""
    functions: np.ndarray
    """(N, R): those values at the N conditions."""
    turns: np.ndarray
    """(G, R, R), one for each pattern of noise."""
    precisions: np.ndarray
    """(J, R)"""

    @classmethod
    def of(cls, kernel: Kernel, conditions: np.ndarray, noise: "_Patterns") -> "_Modes":
        values, vectors = np.linalg.eigh(kernel(conditions, conditions))
        count = min(_MOST_MODES, (values > 1e-6 * values[-1]).sum())
        roots, vectors = np.sqrt(values[-count:]), vectors[:, -count:]
        functions = vectors * roots
        products = noise.weights.T @ (functions[:, :, None] * functions[:, None]).reshape(len(functions), -1)
        precisions, turns = np.linalg.eigh(products.reshape(-1, count, count))
        return cls(kernel, vectors / roots, functions, turns, precisions.clip(0)[noise.which] * noise.scales[:, None])

    def loadings(self, weighted: np.ndarray, which: np.ndarray) -> np.ndarray:
        """(J, R), of targets (N, J) times their weights."""
        plain = weighted.T @ self.functions
        found = plain @ self.turns[0]
        found[which > 0] = np.einsum("jr,jrs->js", plain[which > 0], self.turns[1:])
        return found


class _Patterns(NamedTuple):
    """Most columns' noise just follows each state's number of shots. They share pattern 0, and so its algebra."""

    weights: np.ndarray
    """(N, G)"""
    which: np.ndarray
    """(J,)"""
    scales: np.ndarray
    """(J,): each column's weights over its pattern's."""

    @classmethod
    def of(cls, weights: np.ndarray, teaching: np.ndarray) -> "_Patterns":
        shapes = weights / weights.mean(0).clip(1e-300)
        common = np.median(shapes[:, teaching], 1, keepdims=True)
        misfits = np.abs(np.log((shapes + 1e-9) / (common + 1e-9)))
        is_own = (misfits.max(0) > 2.5 * _ALIKE) | (misfits.mean(0) > _ALIKE)
        scales = np.where(is_own, 1, weights.mean(0) / common.mean().clip(1e-300))
        return cls(np.hstack([common, weights[:, is_own]]), is_own.cumsum() * is_own, scales)


@dataclass(frozen=True, eq=False)
class Processes:
    """All that follows from where J columns were measured, and how well."""

    conditions: np.ndarray
    noise: np.ndarray
    """Variances (N, J); infinite where no shot tells."""
    kernels: Sequence[Kernel]
    half_ranges: np.ndarray
    pool: Pool

    @cached_property
    def patterns(self) -> _Patterns:
        return _Patterns.of(1 / self.noise, self.pool.teaching)

    @cached_property
    def weights(self) -> np.ndarray:
        return self.patterns.weights[:, self.patterns.which] * self.patterns.scales

    @cached_property
    def typical_noise(self) -> np.ndarray:
        """(J,)"""
        is_known = self.weights > 0
        logarithms = np.log(np.where(is_known, self.noise, 1)).sum(0) / is_known.sum(0).clip(1)
        return np.where(is_known.any(0), np.exp(logarithms), self.half_ranges**2)

    @cached_property
    def amplitudes(self) -> np.ndarray:
        """(J, K): the variances that either part may have."""
        return np.minimum(self.typical_noise[:, None] * SIZES**2, 2 * self.half_ranges[:, None] ** 2)

    @cached_property
    def modes(self) -> list[_Modes]:
        return [_Modes.of(kernel, self.conditions, self.patterns) for kernel in self.kernels]

    def fit(self, targets: np.ndarray, *, smooth_tilt: float, scatter_tilt: float) -> "Fit":
        """To values (N, J) that are 0 on average beforehand. The tilts are those of `pooled_prior`."""
        targets, pool = np.where(self.weights > 0, targets, 0), self.pool
        loadings = [modes.loadings(targets * self.weights, self.patterns.which) for modes in self.modes]
        inflations = 1 + self.amplitudes / self.typical_noise[:, None]
        likelihoods = self._likelihoods(targets, loadings, inflations)
        count, kernels = likelihoods.shape[:2]
        of_kernels, of_scatter = np.full(kernels, 1 / kernels), np.tile(1 / (1 + SIZES), (count, 1))
        for _ in range(2):  # each of the three priors in turn, given the other two
            given_scatter = np.einsum("jsac,jc->jsa", likelihoods, of_scatter)
            of_smooth = pooled_prior(of_kernels @ given_scatter, pool, smooth_tilt)
            by_kernel = _normalised(np.einsum("jsa,ja->js", given_scatter[pool.teaching], of_smooth[pool.teaching]))
            of_kernels = _favourites(by_kernel)
            given_smooth = np.einsum("jsac,jsa->jc", likelihoods, of_kernels[:, None] * of_smooth[:, None])
            of_scatter = pooled_prior(given_smooth, pool, scatter_tilt)
        likelihoods *= (of_kernels[:, None] * of_smooth[:, None])[..., None]
        likelihoods *= of_scatter[:, None, None]
        posterior = _normalised(likelihoods.reshape(count, -1)).reshape(likelihoods.shape)
        inflated = np.einsum("jsac,jc->jsa", posterior, inflations)
        scatter = np.einsum("jsac,jc->j", posterior, self.amplitudes)
        return Fit(self, loadings, posterior.sum(3), inflated, scatter)

    def _likelihoods(self, targets: np.ndarray, loadings: list[np.ndarray], inflations: np.ndarray) -> np.ndarray:
        """(J, kernel, amplitude, inflation), up to a factor. The covariance is inflation · (amplitude · K + noise)."""
        squares, counts = (targets**2 * self.weights).sum(0), (self.weights > 0).sum(0)
        misfits, volumes = [], []
        for modes, loading in zip(self.modes, loadings, strict=True):
            gains = 1 + self.amplitudes[:, :, None] * modes.precisions[:, None]
            misfits.append(squares[:, None] - self.amplitudes * (loading[:, None] ** 2 / gains).sum(2))
            volumes.append(np.log(gains).sum(2))
        found = np.stack(misfits, 1).clip(0)[..., None] / inflations[:, None, None]
        found += np.stack(volumes, 1)[..., None] + (counts[:, None] * np.log(inflations))[:, None, None]
        found -= found.min((1, 2, 3), keepdims=True)
        return np.exp(-0.5 * np.minimum(found, 1000, out=found), out=found)


@dataclass(frozen=True, eq=False)
class Fit:
    processes: Processes
    loadings: list[np.ndarray]
    chances: np.ndarray
    """(J, kernel, amplitude)"""
    inflated: np.ndarray
    """The same, times the mean inflation of the noise."""
    scatter: np.ndarray
    """(J,)"""

    def at(self, conditions: np.ndarray) -> Smoothed:
        known = self.processes
        mean, second_moment = np.zeros((2, len(self.scatter), len(conditions)))
        for number, modes in enumerate(known.modes):
            own = np.flatnonzero(self.chances[:, number].sum(1) > _NEGLIGIBLE)
            functions = modes.kernel(conditions, known.conditions) @ modes.projection
            beyond = (1 - np.square(functions).sum(1)).clip(0)  # the part of the kernel that the modes leave out
            is_shared = known.patterns.which[own] == 0
            alone = np.array_split(own[~is_shared], 1 + (~is_shared).sum() * functions.size // 2**22)
            for some, is_one in [(own[is_shared], True), *((part, False) for part in alone)]:
                chances, inflated = self.chances[some, number, None], self.inflated[some, number, None]
                turned = (functions @ modes.turns[0 if is_one else known.patterns.which[some]]).mT
                amplitudes = known.amplitudes[some, :, None]
                variances = amplitudes / (1 + amplitudes * modes.precisions[some, None])
                means = _times(variances * self.loadings[number][some, None], turned)
                mean[some] += (chances @ means)[:, 0]
                second_moment[some] += (chances @ means**2 + _times(inflated @ variances, turned**2))[:, 0]
                second_moment[some] += (inflated @ amplitudes)[:, 0] * beyond
        return Smoothed(mean.T, (second_moment - mean**2).clip(0).T, np.broadcast_to(self.scatter, mean.T.shape))


def _times(rows: np.ndarray, matrices: np.ndarray) -> np.ndarray:
    """(J, K, R) times each column's matrix (J, R, Q), or in one product times the one that they share (R, Q)."""
    return rows @ matrices if matrices.ndim == 3 else np.tensordot(rows, matrices, 1)


def _favourites(likelihoods: np.ndarray) -> np.ndarray:
    """A prior (S,) over the kernels, by expectation–maximisation over the columns (J, S). None is ruled out."""
    even = prior = np.full(likelihoods.shape[1], 1 / likelihoods.shape[1])
    for _ in range(20):
        prior = (_normalised(likelihoods * prior).sum(0) + 2 * even) / (len(likelihoods) + 2)
    return 0.9 * prior + 0.1 * even


def _normalised(rows: np.ndarray) -> np.ndarray:
    return rows / rows.sum(1, keepdims=True)
