"""The most probable state of one rank, ρ = TT† + ε ρ₀, and Laplace's approximation around it.

The broad ρ₀ stands for eigenvalues that are each too small to be seen. The prior is Wishart's,
∝ det(T†T) exp(−tr ρ/ρ₀). Its second factor knows only photon numbers, and its first gives each column of T all the
weight that the data allow.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import cho_factor, cho_solve, cholesky, solve_triangular

from qdist.bosons.operators import to_densities, to_vectors
from qdist.bosons.tomography.measurements import FREE, Calibration, Design

_REMAINDER_ERROR = 0.2
_OUTSIDE = 0.01  # the share of a state that is expected outside the window
_MOST_STEPS = 30


@dataclass(frozen=True)
class Problem:
    design: Design
    values: np.ndarray
    variance: float
    """Of a pixel."""
    calibration: Calibration
    populations: np.ndarray
    """(N,): the diagonal of ρ₀."""

    @cached_property
    def calibration_weights(self) -> np.ndarray:
        """Of the trace and of the offset. One that is known only has to outweigh the maps, or the steps get short."""
        errors = [self.calibration.contrast, self.calibration.offset / self.design.offset_unit]
        return 1 / np.maximum(errors, 0.1 * np.sqrt(self.variance / self.design.precision))

    @cached_property
    def penalty(self) -> np.ndarray:
        """(N, N): the prior is exp(−tr(penalty · ρ)). With a free contrast, only this limits what nobody has seen."""
        unseen = self.design.outside / _OUTSIDE if self.calibration.contrast >= FREE else 0
        return np.diag(1 / self.populations) + unseen

    @cached_property
    def remainder(self) -> np.ndarray:
        """ρ₀, as a real vector."""
        return np.diag(self.populations).ravel()


@dataclass(frozen=True)
class Fit:
    problem: Problem
    factor: np.ndarray
    """T (N, rank), with orthogonal columns."""
    remainder: float
    offset: float

    @cached_property
    def weights(self) -> np.ndarray:
        """The eigenvalues of TT†."""
        return np.square(np.abs(self.factor)).sum(0)

    @cached_property
    def unknowns(self) -> np.ndarray:
        state = to_vectors(self.factor @ self.factor.conj().T) + self.remainder * self.problem.remainder
        return np.append(state, self.offset)

    @cached_property
    def residuals(self) -> np.ndarray:
        """In standard errors: of the design's equations, then of the trace and the offset."""
        problem = self.problem
        of_maps = (problem.design.matrix @ self.unknowns - problem.values) / problem.variance**0.5
        of_calibration = problem.calibration_weights * [self.weights.sum() + self.remainder - 1, self.offset]
        return np.append(of_maps, of_calibration)

    @property
    def squares(self) -> float:
        """The sum of squared residuals of the design's equations."""
        return float(np.square(self.residuals[:-2]).sum() * self.problem.variance)

    @cached_property
    def cost(self) -> float:
        """Minus the logarithm of the posterior."""
        prior = self.unknowns[:-1] @ to_vectors(self.problem.penalty) - np.log(self.weights).sum()
        return float(self.residuals @ self.residuals / 2 + prior + (self.remainder / _REMAINDER_ERROR) ** 2 / 2)

    def optimised(self) -> "Fit":
        """By Levenberg and Marquardt's method."""
        fit, damping = self, 1e-6
        for _ in range(_MOST_STEPS):
            gradient, hessian = fit._quadratic_model()
            scale = np.median(hessian.diagonal())
            while True:
                trial = fit._moved(fit._step(gradient, hessian + damping * scale * np.eye(len(hessian))))
                if trial.cost < fit.cost:
                    break
                if (damping := max(10 * damping, 1e-4)) > 1e3:
                    return fit
            gain, fit, damping = fit.cost - trial.cost, trial, max(damping / 8, 1e-12)
            # Neither a rank that is far from fitting nor the last of many directions need be polished.
            if gain < max(0.1, (len(gradient) - 200) / 150) + 0.02 * max(
                0, fit.residuals @ fit.residuals - len(fit.residuals)
            ):
                break
        return fit

    @cached_property
    def freedom(self) -> float:
        """How many directions the data fix."""
        return float((self._steps @ self._information * self._steps).sum())

    @cached_property
    def deviations(self) -> np.ndarray:
        """(k, N² + 1): independent changes of the unknowns, each of one standard error."""
        halves = self._as_factors(self._steps) @ self.factor.conj().T
        states = to_vectors(halves + halves.conj().mT) + self._steps[:, -2:-1] * self.problem.remainder
        return np.column_stack([states, self._steps[:, -1]])

    @cached_property
    def _steps(self) -> np.ndarray:
        """The same changes, of the parameters."""
        precision = self._information + self._curvature(np.diag(1 / self.problem.populations))
        precision.flat[:: len(precision) + 1] *= 1 + 1e-12
        triangle = cholesky(precision, lower=True, check_finite=False)
        return solve_triangular(triangle, np.eye(len(triangle)), lower=True, check_finite=False)

    @cached_property
    def _jacobian(self) -> np.ndarray:
        """Of the residuals, by the parameters: T's real and imaginary parts side by side, then ε and the offset."""
        problem, design = self.problem, self.problem.design
        pulls = design.operators.reshape(-1, design.levels) @ (2 * self.factor)
        jacobian = np.zeros((len(self.residuals), 2 * self.factor.size + 2))
        jacobian[:-2, :-2] = pulls.view(float).reshape(len(design.matrix), -1)
        jacobian[:-2, -2] = design.matrix[:, : -1 : design.levels + 1] @ problem.populations
        jacobian[:-2, -1] = design.matrix[:, -1]
        jacobian /= problem.variance**0.5
        jacobian[-2, :-1] = problem.calibration_weights[0] * np.append(2 * self.factor.view(float), 1)
        jacobian[-1, -1] = problem.calibration_weights[1]
        return jacobian

    @cached_property
    def _information(self) -> np.ndarray:
        return self._jacobian.T @ self._jacobian

    def _quadratic_model(self) -> tuple[np.ndarray, np.ndarray]:
        problem = self.problem
        of_prior = 2 * (problem.penalty @ self.factor - self.factor / self.weights)
        of_remainder = problem.penalty.diagonal().real @ problem.populations + self.remainder / _REMAINDER_ERROR**2
        gradient = self.residuals @ self._jacobian
        gradient[:-1] += np.append(of_prior.view(float), of_remainder)
        # A small column feels the cost's slope in ρ more than Gauss and Newton's term; the positive part is kept.
        slope = to_densities((self.residuals[:-2] @ problem.design.matrix)[:-1] / problem.variance**0.5)
        slope += problem.penalty + self.residuals[-2] * problem.calibration_weights[0] * np.eye(len(slope))
        strengths, kets = np.linalg.eigh(slope)
        hessian = self._information + self._curvature((kets * strengths.clip(1)) @ kets.conj().T)
        return gradient, hessian

    def _step(self, gradient: np.ndarray, hessian: np.ndarray) -> np.ndarray:
        """To the lowest point of the quadratic model at which ε is not negative."""
        factor = cho_factor(hessian, check_finite=False)
        step, along = cho_solve(factor, np.column_stack([-gradient, np.eye(len(gradient))[-2]]), check_finite=False).T
        return step - along / along[-2] * min(0, self.remainder + step[-2])

    def _curvature(self, slope: np.ndarray) -> np.ndarray:
        """The Hessian of tr(`slope` TT†), with the convex part of the other priors'."""
        (levels, rank), size = self.factor.shape, 2 * self.factor.size
        support = (self.factor / self.weights) @ self.factor.conj().T
        blocks = 2 * (slope + support / self.weights[:, None, None])
        of_factor, columns = np.zeros((levels, rank, 2, levels, rank, 2)), np.arange(rank)
        for row, column, part in ((0, 0, blocks.real), (1, 1, blocks.real), (1, 0, blocks.imag), (0, 1, -blocks.imag)):
            of_factor[:, columns, row, :, columns, column] = part
        hessian = np.zeros((size + 2, size + 2))
        hessian[:size, :size], hessian[-2, -2] = of_factor.reshape(size, size), _REMAINDER_ERROR**-2
        return hessian

    def _as_factors(self, parameters: np.ndarray) -> np.ndarray:
        entries = np.ascontiguousarray(parameters[..., :-2]).view(complex)
        return entries.reshape(*parameters.shape[:-1], *self.factor.shape)

    def _moved(self, step: np.ndarray) -> "Fit":
        change = self._as_factors(step)
        remainder = max(0.0, self.remainder + step[-2])
        # The trace keeps to the step's linear prediction, since it is often known far better than the rest.
        trace = self.weights.sum() + 2 * np.vdot(self.factor, change).real
        factor = orthogonal(self.factor + change)
        factor *= np.sqrt(max(trace, 0.1 * self.weights.sum())) / np.linalg.norm(factor)
        return replace(self, factor=factor, remainder=remainder, offset=self.offset + step[-1])


def orthogonal(factor: np.ndarray) -> np.ndarray:
    """The same TT†, from orthogonal columns."""
    kets, roots, _ = np.linalg.svd(factor, full_matrices=False)
    return np.ascontiguousarray(kets * roots.clip(1e-8))
