"""The contrast and the offset of fiducial pairs, from the mean of many maps: a state's map too, with little noise."""

import numpy as np

from qdist.bosons.tomography.extent import reach
from qdist.bosons.tomography.measurements import Calibration, Design
from qdist.bosons.tomography.single import reconstruct
from qdist.bosons.wigner import WignerTransform
from qdist.models.maps.base import Fiducials
from qdist.schema.estimate import Estimate
from qdist.schema.maps import Grid

_MOST_LINEAR_LEVELS = 20


def measure_calibration(pairs: Fiducials) -> Estimate:
    """(2,), from the smallest states, which leave the most background to be seen."""
    space = pairs.maps.space
    sizes = reach(pairs.reference, space.grid)
    small = sizes <= np.quantile(sizes, 0.4)
    mean = np.concatenate([np.unique(pairs.reference[small], axis=0), *pairs.maps.wigner[small]]).mean(0, dtype=float)
    found = reconstruct(mean, space.model_copy(update={"shots": None}), Calibration(), stretch=1)
    # Noise can only add to a positive matrix, so that fit's contrast lies about a standard error too high.
    positive = found.posterior.calibration
    positive = Estimate(positive.value, 2 * positive.error)
    linear = _linear(mean, space.grid, found.noise.variance(found.posterior.squares), found.posterior.levels)
    return linear if linear and linear.error[0] < 1.5 * positive.error[0] else positive


def _linear(wigner: np.ndarray, grid: Grid, variance: float, levels: int) -> Estimate | None:
    """By least squares over all matrices, which has no bias, on the fewest of these `levels` that explain the map.

    None if the window leaves the matrix open.
    """

    def solved(count: int) -> tuple[Design, np.ndarray]:
        design = Design(WignerTransform(grid, count))
        return design, design.values(wigner[None, None])[0]

    every = solved(levels)[1]
    for count in range(2, min(levels, _MOST_LINEAR_LEVELS)):
        values = solved(count)[1]
        spare = len(every) - len(values)
        if spare > 0 and every @ every - values @ values < variance * (spare + 2 * np.sqrt(2 * spare)):
            # A tail too faint to be seen still adds to the trace.
            fewer, more = (
                _trace_and_offset(*solved(count + 1), variance),
                _trace_and_offset(*solved(count + 2), variance),
            )
            return Estimate(more.value, np.hypot(more.error, more.value - fewer.value)) if fewer and more else None
    return None


def _trace_and_offset(design: Design, values: np.ndarray, variance: float) -> Estimate | None:
    if len(values) < len(design.gram):
        return None
    trace, offset = np.append(np.eye(design.levels), 0), design.offset_unit * np.eye(len(values))[-1]
    weights = np.linalg.solve(design.matrix.T, np.column_stack([trace, offset]))
    return Estimate(values @ weights, np.sqrt(variance) * np.linalg.norm(weights, axis=0))
