"""Tomography of one map as it was measured, with whatever of its calibration is not known."""

from dataclasses import dataclass, replace

import numpy as np

from qdist.bosons.tomography.extent import cutoff_for, husimi, reach
from qdist.bosons.tomography.measurements import FREE, Calibration, Design
from qdist.bosons.tomography.observation import PATTERNS, Noise, Observation, observe
from qdist.bosons.tomography.posterior import Posterior, envelope, freed, posterior
from qdist.bosons.wigner import WignerTransform, wigner_transform
from qdist.schema.estimate import Estimate
from qdist.schema.maps import Grid, MapSpace

_STRETCHES = (0.8, 1.2)
_WORTH_A_STRETCH = 0.005  # of the map's sum of squares


@dataclass(frozen=True)
class Reconstruction:
    posterior: Posterior
    fit: np.ndarray
    """(P, Q): the map that the state would give, as this one was measured."""
    noise: Noise
    stretch: Estimate
    """The true displacements over those that the axes state."""
    unexplained: float
    """The share of the map's signal, by sums of squares, that neither the fit nor white noise explains."""
    doubts_calibration: bool
    """Whether the map contradicts the contrast or the offset that was stated."""


def reconstruct(
    wigner: np.ndarray, space: MapSpace, known: Calibration, levels: int | None = None, stretch: float | None = None
) -> Reconstruction:
    """The state of one map (P, Q). Without `levels` or a `stretch`, the map decides them."""
    measured = _Map(wigner.astype(float), space, known)
    grid = _stretched(space.grid, stretch or 1)
    extent = reach(measured.wigner[None], grid)[0]
    design = Design(wigner_transform(grid, levels or cutoff_for(1.1 * extent + 3)))
    scale = Estimate.exact(np.array(stretch)) if stretch else measured.stretch(design)
    if scale.error:
        grid = _stretched(grid, float(scale.value))
        design = Design(wigner_transform(grid, design.levels))
    # Far above what the map shows, more levels would only serve to mimic an offset.
    most = levels or cutoff_for((2 if known.offset < FREE else 1.3) * extent + 6)
    while True:
        found, seen = measured.fitted(design)
        is_cut_off = seen.noise.excess(found.squares) > 0 and found.fills_its_levels()
        if design.levels >= most or not (is_cut_off or found.top_population > 0.01):
            break
        design = Design(wigner_transform(grid, cutoff_for(design.levels + 1)))
    if scale.error:
        wider = WignerTransform(_stretched(grid, 1 + float(scale.error)), design.levels)
        change = wider.maps(found.unknowns[:-1]) - design.transform.maps(found.unknowns[:-1])
        found = found.with_deviations(found.response(design.projections(change[None, None])))
    free = freed(seen, found) if known.contrast < FREE and found.leanest.problem.calibration == known else None
    if free:
        found = found.with_deviations(np.append(free.state - found.state, 0)[None])
    fit, noise = design.maps(found.unknowns[None])[0, 0], seen.noise
    return Reconstruction(found, fit, noise, scale, noise.excess(found.squares) / measured.signal(noise), bool(free))


@dataclass(frozen=True)
class _Map:
    wigner: np.ndarray
    space: MapSpace
    known: Calibration

    def signal(self, noise: Noise) -> float:
        white = noise.white * noise.pixels
        return max(self.wigner.var() * noise.pixels - white, 0.1 * white, 1e-30)

    @property
    def backgrounds(self) -> np.ndarray:
        """Offsets that need no fit: none, and the level of the map's emptiest parts."""
        if self.known.offset < FREE:
            return np.zeros(1)
        return np.array([0, np.quantile(husimi(self.wigner, self.space.grid), 0.05)])

    def on_background(self, design: Design) -> tuple[Observation, float]:
        """Less the better of the `backgrounds`, which it also gives."""
        backgrounds = self.backgrounds
        maps = self.wigner - backgrounds[:, None, None, None]
        seen = observe(design, maps, self.space, replace(self.known, offset=0))
        best = int(np.argmin([one.squares for one in seen]))
        return seen[best], float(backgrounds[best])

    def stretch(self, design: Design) -> Estimate:
        """1, unless no state explains the map, and another scale of its axes mends most of that.

        A stretch also mimics heat, so a fit that is not forced to it could invent purity.
        """

        def seen_at(stretch: float) -> Observation:
            grid = _stretched(self.space.grid, stretch)
            return self.on_background(Design(wigner_transform(grid, design.levels)))[0]

        plain = self.on_background(design)[0]
        if plain.noise.excess(plain.squares) > _WORTH_A_STRETCH * self.signal(plain.noise):
            from scipy.optimize import minimize_scalar

            best = minimize_scalar(lambda x: seen_at(x).squares, bounds=_STRETCHES, options={"xatol": 0.005})
            is_inside = np.abs(best.x - np.array(_STRETCHES)).min() > 0.01
            # Squeezing the axes also brings a map's background within the levels' reach, as a broad mixture.
            is_as_pure = seen_at(best.x).purity > 0.8 * plain.purity
            if is_inside and is_as_pure and plain.noise.excess(best.fun) < plain.noise.excess(plain.squares) / 2:
                error = abs(best.x - 1) * np.sqrt(plain.noise.variance(best.fun) / (plain.squares - best.fun))
                return Estimate(np.array(best.x), np.hypot(error, 0.003))
        return Estimate.exact(np.array(1.0))

    def fitted(self, design: Design) -> tuple[Posterior, Observation]:
        (seen,) = observe(design, self.wigner[None, None], self.space, self.known)
        found = _posterior(seen, self.known)
        offset = found.calibration[1]
        # The identity's map is flat. Adding it, with an offset far below the background, lets a state fit anything.
        if self.known.offset >= FREE and offset.value < self.backgrounds.min() - 2 * offset.error:
            seen, background = self.on_background(design)
            found = _posterior(seen, replace(self.known, offset=0))
            doubt = np.hypot(np.ptp(self.backgrounds) / 2, offset.error) / design.offset_unit
            along = np.eye(1, len(design.gram), len(design.gram) - 1)
            found = found.with_deviations(doubt * (along - found.response(design.gram[-1:])))
            found = replace(found, unknowns=found.unknowns + background / design.offset_unit * along[0])
        # Errors that pixels share have not held the fit back, and now widen its bars.
        growth = replace(seen.noise, patterns=PATTERNS).variance(found.squares) / found.leanest.problem.variance
        if growth > 1:
            found = found.with_deviations(np.sqrt(growth - 1) * found.leanest.deviations)
        return found, seen


def _posterior(seen: Observation, known: Calibration) -> Posterior:
    independent = replace(seen.noise, patterns=seen.noise.pixels)
    return posterior(replace(seen, noise=independent), known, envelope(seen.populations))


def _stretched(grid: Grid, stretch: float) -> Grid:
    q, p = ((stretch * low, stretch * high, points) for low, high, points in (grid.q, grid.p))
    return Grid(q=q, p=p)
