"""Tomography of Wigner maps, each by itself and with no training."""

from collections.abc import Sequence

import numpy as np
from pydantic import Field
from threadpoolctl import threadpool_limits

from qdist.bosons.operators import InitialState, padded, to_densities
from qdist.bosons.tomography.extent import MAX_LEVELS, reach, shows_anything
from qdist.bosons.tomography.measurements import FREE, Calibration
from qdist.bosons.tomography.quantities import quantities, without_knowledge
from qdist.bosons.tomography.single import Reconstruction, reconstruct
from qdist.bosons.wigner import wigner_transform
from qdist.errors import QdistError, some_of
from qdist.formats.wigner import Conventions
from qdist.progress import progress
from qdist.results.cavity import CavityStates
from qdist.schema.estimate import Estimate, Estimates, stack
from qdist.schema.maps import Maps, MapSpace, as_measured
from qdist.uncertainty.maps import widened

_MOST_UNEXPLAINED = 0.25  # of a map's signal, by sums of squares: a miss of half
_LOWEST_CONTRAST, _HIGHEST_CONTRAST = 0.3, 1.6


class TomographySettings(Conventions):
    levels: int | None = Field(None, ge=2, le=MAX_LEVELS)
    """The Fock cutoff; by default each map's own."""
    stretch: float | None = Field(None, ge=0.5, le=2)
    """The true displacements over those that the axes state; by default 1, unless a map clearly needs another."""


@threadpool_limits.wrap(1, "blas")  # NumPy's and SciPy's threads, taking turns, get in each other's way
def cavity_states(
    maps: Maps, settings: TomographySettings, targets: Sequence[InitialState], notes: tuple[str, ...]
) -> CavityStates:
    """Maps at several loss rates each count by themselves, rate after rate."""
    space, measured = maps.space, maps.wigner.reshape(-1, *maps.space.grid.shape)
    known = Calibration(*(FREE if stated is None else 0 for stated in (space.contrast, space.offset)))
    rows, densities, fits, noises, remarks = [], [], [], [], dict[str, list[int]]()
    for row in progress(range(len(measured)), "estimate", "map"):
        _require_signal(measured[row], space, row, settings.levels)
        found = reconstruct(measured[row], space, known, settings.levels, settings.stretch)
        _require_explained(found, row)
        rows.append(_estimates(found, space, targets))
        densities.append(to_densities(found.posterior.state))
        fits.append(found.fit)
        noises.append(np.sqrt(found.noise.variance(0)))
        inside = space.grid.integral(rows[-1]["wigner"].value)
        for remark in _remarks(found, float(rows[-1]["contrast"].value), float(inside)):
            remarks.setdefault(remark, []).append(row)
    estimates, levels = stack(rows), max(map(len, densities))
    # An uneven background passes for a broad mixture, and adds its weight to the contrast.
    is_background = (estimates["contrast"].value > _HIGHEST_CONTRAST) & (estimates["purity"].value < 0.5)
    estimates = without_knowledge(estimates, is_background)
    if is_background.any():
        remark = (
            "an uneven background may have passed for the state, so the errors span its range; crop or level the map"
        )
        remarks[remark] = np.flatnonzero(is_background).tolist()
    wigner = estimates.pop("wigner")
    return CavityStates(
        grid=space.grid,
        measured=measured,
        fit=np.array(fits),
        wigner=Estimate(wigner.value, widened(wigner.error, is_background, space.grid)),
        density=np.array([padded(density, levels) for density in densities]),
        estimates=estimates,
        targets=tuple(map(str, targets)),
        noise=np.array(noises),
        notes=(*notes, *(f"map {some_of(which)}: {remark}" for remark, which in remarks.items())),
    )


def _estimates(found: Reconstruction, space: MapSpace, targets: Sequence[InitialState]) -> Estimates:
    posterior = found.posterior
    state, deviations = posterior.state, posterior.of_state(posterior.deviations)
    transform, fitted = wigner_transform(space.grid, posterior.levels), posterior.calibration
    calibration = as_measured(fitted[0], fitted[1], space)
    for name, stated in (("contrast", space.contrast), ("offset", space.offset)):
        if stated is not None:
            calibration[name] = Estimate.exact(np.array(stated))
    wigner = Estimate(transform.maps(state), transform.spread(deviations))
    return quantities(state, deviations, targets) | calibration | {"stretch": found.stretch, "wigner": wigner}


def _require_signal(wigner: np.ndarray, space: MapSpace, row: int, levels: int | None) -> None:
    if not shows_anything(wigner, space.grid):
        raise QdistError(f"map {row} shows nothing but noise; check the array, or measure where the state lies.")
    if not levels and (photons := reach(wigner[None], space.grid)[0]) > 2 * MAX_LEVELS:
        raise QdistError(
            f"map {row} shows features of about {photons:,.0f} photons, past the limit of {MAX_LEVELS} Fock levels; "
            "check its axes and units=, or state levels=."
        )


def _require_explained(found: Reconstruction, row: int) -> None:
    if found.unexplained > _MOST_UNEXPLAINED:
        raise QdistError(
            f"no state on {found.posterior.levels} Fock levels explains map {row}: the best misses "
            f"{min(found.unexplained, 1) ** 0.5:.0%} of it; check units=, the map's sign, and any contrast=, "
            "offset= or levels= that you gave."
        )


def _remarks(found: Reconstruction, contrast: float, inside: float) -> list[str]:
    remarks = {
        "no state fits the axes as given, so they were rescaled by `stretch`; check the displacements' calibration": (
            found.stretch.error > 0
        ),
        "it contradicts the stated contrast or offset, so the errors are wider; leave them out to fit them": (
            found.doubts_calibration
        ),
        "the residuals are more than white noise, which has widened the errors": found.unexplained > 1e-4,
        "the contrast is far from 1; check units= and scale=": (not _LOWEST_CONTRAST < contrast < _HIGHEST_CONTRAST),
        "over a tenth of the state lies outside the window; if that is a surprise, check the contrast": inside < 0.9,
        "the highest Fock levels are occupied, so the state may reach beyond them; try a larger levels=": (
            found.posterior.top_population > 0.02
        ),
    }
    return [remark for remark, holds in remarks.items() if holds]
