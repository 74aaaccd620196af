"""What a physicist asks of a cavity's state, each with its standard error."""

from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache

import numpy as np

from qdist.bosons.operators import InitialState, projectors, to_densities, to_vectors
from qdist.bosons.tomography.extent import cutoff_for, reach
from qdist.bosons.tomography.measurements import Calibration, Design
from qdist.bosons.wigner import WignerTransform, wigner_transform
from qdist.schema.estimate import Estimate, Estimates, stack
from qdist.schema.maps import Grid

_DRAWS = 24
_MOST_NEAREST_LEVELS = 46
_QUADRATURE = 3e-3  # the relative error of a sum over pixels


def quantities(state: np.ndarray, deviations: np.ndarray, targets: Sequence[InitialState] = ()) -> Estimates:
    """Of a state (N²,) whose independent changes (k, N²) are each of one standard error."""
    levels = round(len(state) ** 0.5)
    numbers = np.arange(levels)

    def expectation(operators: np.ndarray, largest_error: float) -> Estimate:
        vectors = to_vectors(operators)
        return Estimate(vectors @ state, np.linalg.norm(deviations @ vectors.T, axis=0).clip(max=largest_error))

    # Purity is quadratic, and its second-order term matters where much of the state is unknown.
    purity_error = np.hypot(2 * np.linalg.norm(deviations @ state), np.square(deviations).sum())
    found = {
        "purity": Estimate(state @ state, np.minimum(purity_error, 0.5)),
        "parity": expectation(np.diag((-1.0) ** numbers), 1),
        "photons": _photons(state[:: levels + 1], deviations[:, :: levels + 1]),
        "negativity": _negativity(state, deviations),
    }
    if targets:
        found["fidelities"] = expectation(projectors(np.array([target.ket(levels) for target in targets])), 0.5)
    return found


def without_knowledge(estimates: Estimates, which: np.ndarray) -> Estimates:
    """With errors of at least half each quantity's range, for these rows (B,)."""
    half_ranges = {"purity": 0.5, "parity": 1, "fidelities": 0.5}
    half_ranges |= {"photons": 0.5 + estimates["photons"].value / 2, "negativity": 0.2 + estimates["negativity"].value}
    widened = dict(estimates)
    for name in half_ranges.keys() & estimates.keys():
        widened[name] = replace(estimates[name], error=np.maximum(estimates[name].error.T, which * half_ranges[name]).T)
    return widened


def nearest_quantities(
    wigner: np.ndarray, error: np.ndarray, grid: Grid, targets: Sequence[InitialState]
) -> tuple[np.ndarray, Estimates]:
    """The states (B, N, N) nearest to maps (B, P, Q), and their quantities.

    Nothing is known of how the pixels' errors go together, so half of their whole size may lie along any quantity.
    """
    levels = cutoff_for(min(reach(wigner, grid).max() + 3, _MOST_NEAREST_LEVELS))
    design = Design(wigner_transform(grid, levels))
    states = design.nearest_states(design.values(wigner[:, None].astype(float)), Calibration(0, 0))[:, :-1]
    numbers = np.arange(levels)
    operators = [np.diag((-1.0) ** numbers), np.diag(numbers), *(projectors(one.ket(levels)) for one in targets)]
    rows = []
    for state, size in zip(states, np.sqrt(2 * np.pi * grid.integral(np.square(error))), strict=True):
        directions = np.linalg.qr(np.column_stack([state, *map(to_vectors, operators)]))[0].T
        rows.append(quantities(state, size / 2 * directions, targets))
    return to_densities(states), stack(rows)


def _photons(populations: np.ndarray, deviations: np.ndarray) -> Estimate:
    """Noise can only add to an empty level, so half of what the doubtful levels contribute is part of the error."""
    numbers = np.arange(len(populations))
    mean, is_doubtful = populations @ numbers, populations < (2 * np.linalg.norm(deviations, axis=0)).clip(max=0.005)
    bias = (populations * is_doubtful) @ (numbers - mean) / 2
    return Estimate(mean, np.minimum(np.hypot(np.linalg.norm(deviations @ numbers), bias), len(numbers) / 2))


def _negativity(state: np.ndarray, deviations: np.ndarray) -> Estimate:
    """The volume of the Wigner function below zero, over the whole plane: half of Kenfack and Życzkowski's δ (2004).

    Noise adds to it wherever the function is near zero. Adding as much noise again shows by how much: that raises it by
    √2 − 1 of the bias where the function is truly zero, and by all of the bias where it crosses zero.
    """
    transform = _whole_plane(round(len(state) ** 0.5))
    draws = np.random.default_rng(0).normal(size=(_DRAWS, len(deviations))) @ deviations
    maps = transform.maps(np.vstack([state, draws]))
    own = transform.grid.integral((-maps[0]).clip(0))
    up, down = (transform.grid.integral((sign * maps[1:] - maps[0]).clip(0)) for sign in (1, -1))
    rise = (up + down).mean() / 2 - own
    error = np.sqrt(np.square((up - down) / 2).mean() + rise**2 + (_QUADRATURE * own) ** 2)
    return Estimate(np.maximum(own - 1.7 * rise, 0), np.minimum(error, 0.2 + own))


@lru_cache(maxsize=3)
def _whole_plane(levels: int) -> WignerTransform:
    edge = np.sqrt(2 * levels) + 1.5
    axis = (-edge, edge, max(96, 2 * round(edge**2)))
    return WignerTransform(Grid(q=axis, p=axis), levels)
