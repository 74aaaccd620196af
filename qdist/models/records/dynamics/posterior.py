"""The mode of a posterior, and the Gaussian priors that the data supports. A prior variance of 0 fixes a value at 0."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]

NEVER_SHRUNK = -1
"""As a class."""
_MOST_STEPS = 25
_STANDS_OUT = 12
"""The z² from which one value is believed, though the others of its class are 0."""
_SIGNIFICANCE = 3.5
"""Standard deviations by which a class's mean z² must pass 1."""


class Point(NamedTuple):
    theta: np.ndarray
    loss: float
    """Without the prior, as is the gradient."""
    gradient: np.ndarray

    @classmethod
    def at(cls, theta: np.ndarray, loss: Loss) -> "Point":
        return cls(theta, *loss(theta))

    def with_prior(self, variances: np.ndarray) -> float:
        free = variances > 0
        return self.loss + self.theta[free] ** 2 @ (0.5 / variances[free])


class Limits(NamedTuple):
    """On each value."""

    is_bounded: np.ndarray
    """Whether it cannot be negative."""
    radii: np.ndarray
    """How far it may move in one step."""

    @property
    def least(self) -> np.ndarray:
        return np.where(self.is_bounded, 0, -np.inf)


def mode(
    loss: Loss,
    start: Point,
    information: np.ndarray,
    variances: np.ndarray,
    limits: Limits,
    *,
    tolerance: float,
    slack: float = 0,
) -> Point:
    """By BFGS from Fisher's `information`, damped as by Marquardt, until a step promises less than `tolerance` nats."""
    free, point, damping = variances > 0, start, 0.0
    if start.theta[~free].any():
        nearest = _nearest_mode(start, information, variances, limits.least)
        is_near = (np.abs(nearest - start.theta) <= 2 * limits.radii).all()
        point = Point.at(nearest if is_near else start.theta * free, loss)
    precisions, least, radii = 1 / variances[free], limits.least[free], limits.radii[free]
    curvature = information[np.ix_(free, free)] + np.diag(precisions)

    def total(point: Point) -> tuple[float, np.ndarray]:
        return point.with_prior(variances), point.gradient[free] + precisions * point.theta[free]

    for _ in range(_MOST_STEPS):
        value, gradient = total(point)
        # The loss rises steeply as noise that is really there goes to 0, so a bound is neared in several steps.
        lowest = least + (point.theta[free] / 3 - radii / 100).clip(0)
        for _ in range(40):
            step = _newton_step(curvature + np.diag(damping / radii**2), gradient, lowest - point.theta[free])
            promise = -step @ (gradient + curvature @ step / 2)
            if promise >= 0 and (np.abs(step) <= radii).all():
                break
            damping = 4 * damping + 1
        if not promise > tolerance:
            break
        theta = point.theta.copy()
        theta[free] = np.maximum(theta[free] + step, least)
        new_value, new_gradient = total(trial := Point.at(theta, loss))
        if new_value < value + slack:
            point, curvature = trial, _updated(curvature, step, new_gradient - gradient)
        if value - new_value + slack > promise / 4:
            damping /= 4
        else:  # enough to halve this step
            damping = 2 * damping + 2 * promise / np.square(step / radii).sum()
    return point


def _updated(curvature: np.ndarray, step: np.ndarray, change: np.ndarray) -> np.ndarray:
    """BFGS, damped so that it stays positive (Powell, 1978)."""
    expected = curvature @ step
    bend, seen = step @ expected, step @ change
    if seen < 0.2 * bend:
        change = expected + 0.8 * bend / (bend - seen) * (change - expected)
    return curvature - np.outer(expected, expected) / bend + np.outer(change, change) / (step @ change)


def _newton_step(curvature: np.ndarray, gradient: np.ndarray, least: np.ndarray) -> np.ndarray:
    """The minimum of a quadratic over steps of at `least` so much, by primal-dual active sets."""
    is_held = (least >= 0) & (gradient > 0)
    for _ in range(10):
        step, free = np.where(is_held, least, 0), ~is_held
        pull = torch.from_numpy((gradient + curvature @ step)[free])
        step[free] = -torch.linalg.solve(torch.from_numpy(curvature[np.ix_(free, free)]), pull).numpy()
        was_held, is_held = is_held, np.where(is_held, gradient + curvature @ step > 0, step < least)
        if (was_held == is_held).all():
            break
    return np.maximum(step, least)


def _nearest_mode(point: Point, information: np.ndarray, variances: np.ndarray, least: np.ndarray) -> np.ndarray:
    """That of the quadratic loss around this point, where the free values make up for those that go to 0."""
    free, theta = variances > 0, np.zeros(len(variances))
    gradient = (point.gradient - information @ point.theta)[free]
    curvature = information[np.ix_(free, free)] + np.diag(1 / variances[free])
    theta[free] = _newton_step(curvature, gradient, least[free])
    return theta


def covariance(information: np.ndarray, variances: np.ndarray) -> np.ndarray:
    free, found = np.ix_(variances > 0, variances > 0), np.zeros(information.shape)
    roots = np.sqrt(np.outer(variances, variances))[free]
    scaled = torch.from_numpy(roots * information[free] + np.eye(len(roots)))
    found[free] = roots * torch.cholesky_inverse(torch.linalg.cholesky(scaled)).numpy()
    return found


def supported(
    point: Point, information: np.ndarray, broad: np.ndarray, classes: np.ndarray, is_bounded: np.ndarray
) -> np.ndarray:
    """The prior variance of each class, by its evidence (MacKay, 1992), and 0 where chance could have given it.

    A bounded value that is supported keeps its `broad` variance.
    """
    considered, is_kept = broad > 0, classes[broad > 0] == NEVER_SHRUNK
    target = (information @ point.theta - point.gradient)[considered]
    information = information[np.ix_(considered, considered)]
    classes, is_bounded, most = classes[considered].clip(0), is_bounded[considered], broad[considered]
    least, variances = 1e-4 / (information.diagonal() + 1 / most), most
    sizes = np.bincount(classes)[classes] / (1 + is_bounded)  # chance puts half of a bounded class on its bound
    penalties = 1 + _SIGNIFICANCE * np.sqrt(2 / sizes)
    usual, is_live = most, np.ones(len(most), bool)
    for round in range(24):
        posterior = covariance(information, variances)
        means, determined = posterior @ target, (1 - posterior.diagonal() / variances).clip(1e-12)
        is_negative = is_bounded & (means < 0)
        squares = np.square(means) * ~is_negative
        scores, own = squares / posterior.diagonal() / determined, squares / determined**2
        stands_out = (scores > _STANDS_OUT) & (own > _STANDS_OUT * usual)
        sums, counts = (np.bincount(classes, part * ~stands_out)[classes] for part in (squares, determined))
        usual = sums / counts.clip(1e-12)
        if round < 20:  # only the choice is strict, and the last rounds take back its bias
            is_live = np.bincount(classes, scores * determined * ~stands_out)[classes] > 0.95 * penalties * counts
        of_class = usual / penalties if round < 20 else usual * is_live
        variances = np.where(is_kept, most, np.where(stands_out, own, of_class * ~is_negative).clip(least, 100 * most))
    found = np.zeros(len(broad))
    found[considered] = np.where(is_bounded, most, variances) * (is_live | stands_out | is_kept)
    return found
