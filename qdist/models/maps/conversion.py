"""Bringing maps to the grid and rates that a network was trained on, where that loses nothing."""

from dataclasses import replace

import numpy as np

from qdist.errors import QdistError
from qdist.schema.maps import Grid, Maps, MapSpace, pixel_noise

_RATE_TOLERANCE = 0.005
_RESAMPLING_ERROR = 0.01


def converted(maps: Maps, space: MapSpace, *, lowest_rate_only: bool) -> Maps:
    given, wanted = np.array(maps.space.rates), np.array(space.rates[: 1 if lowest_rate_only else None])
    columns = np.abs(given / wanted[:, None] - 1).argmin(1)
    if np.abs(given[columns] / wanted - 1).max() > _RATE_TOLERANCE:
        raise QdistError(
            f"the maps have loss rates {given.tolist()}, and this model needs {wanted.tolist()}; measure those, or "
            "use lindblad or extrapolate, which take any."
        )
    wigner = maps.wigner[:, columns]
    if not maps.space.grid.matches(space.grid):
        wigner = _on_grid(wigner, maps.space, space.grid)
    return replace(maps, wigner=wigner, space=maps.space.model_copy(update={"grid": space.grid, "rates": space.rates}))


def _on_grid(wigner: np.ndarray, given: MapSpace, grid: Grid) -> np.ndarray:
    other = "use lindblad or extrapolate, which take any grid"
    for have, want, step in zip(given.grid.axes, grid.axes, given.grid.steps, strict=True):
        if have[0] > want[0] + step / 2 or have[-1] < want[-1] - step / 2:
            raise QdistError(f"the maps' grid, {given.grid}, does not cover the model's, {grid}; {other}.")
    resampled = _splined(wigner, given.grid, grid, 5)
    # Splines of two orders agree where the grid resolves the map.
    doubt = np.sqrt(np.square(resampled - _splined(wigner, given.grid, grid, 3)).mean((1, 2, 3)))
    allowed = _RESAMPLING_ERROR * np.sqrt(np.square(resampled).mean((1, 2, 3)))
    if given.shots or (given.grid.steps <= grid.steps).all():  # on a coarse grid, fringes would pass for noise
        allowed = allowed + pixel_noise(wigner, given.shots)
    if (doubt > allowed).any():
        raise QdistError(f"the maps' grid, {given.grid}, is too coarse to bring to the model's, {grid}; {other}.")
    return resampled.astype(np.float32)


def _splined(wigner: np.ndarray, old: Grid, new: Grid, order: int) -> np.ndarray:
    from scipy.interpolate import make_interp_spline

    q, p = (make_interp_spline(a, np.eye(len(a)), order)(b) for a, b in zip(old.axes, new.axes, strict=True))
    return p @ wigner @ q.T
