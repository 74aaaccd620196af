"""Cleaning Wigner maps, and marking those on which no model should be trusted."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qdist.bosons.operators import InitialState
from qdist.bosons.tomography.quantities import nearest_quantities, without_knowledge
from qdist.errors import QdistError
from qdist.models.capabilities import LearnsByGradient
from qdist.models.maps.conversion import converted
from qdist.progress import progress
from qdist.results.cleaned import CleanedMaps
from qdist.schema.maps import Grid, Maps, MapSpace
from qdist.schema.polynomial import Polynomial
from qdist.settings import Settings
from qdist.training.runs import MapRun
from qdist.uncertainty.maps import (
    error_beside,
    error_of_extrapolation,
    error_unmitigated,
    fringes_lost,
    is_poorly_known,
    widened,
)

if TYPE_CHECKING:
    from qdist.models.maps.base import Cleaned, MapModel

_PIXELS_AT_ONCE = 1 << 18


def model_for(run: MapRun | None, space: MapSpace) -> "MapModel":
    """A run's model or, without one, extrapolation; if it suits maps of this `space`."""
    from qdist.devices import default_device
    from qdist.models.maps.extrapolate import Extrapolate

    if not space.rates:
        raise QdistError(
            "the maps have no loss rates; add arrays 'rates' and 'time', or state rates= and time=. For the state of a "
            "map as it is, use estimate."
        )
    model = run.load_model().to(default_device()) if run else Extrapolate(space, Settings())
    given, known = space.hamiltonian, getattr(model.settings, "hamiltonian", model.space.hamiltonian)
    if given and known and set(Polynomial.parse(given).terms) != set(Polynomial.parse(known).terms):
        raise QdistError(f"the maps' Hamiltonian is {given!r}, and the run's {known!r}; train on their kind.")
    return model


def clean(model: "MapModel", noisy: Maps, targets: Sequence[InitialState] = ()) -> CleanedMaps:
    maps, notes = noisy, tuple[str, ...]()
    if not model.takes_any_maps:
        maps = converted(noisy, model.space, lowest_rate_only=model.steps_at_one_rate)
        if not noisy.space.grid.matches(model.space.grid):
            notes += (f"the maps were resampled to the model's grid, {model.space.grid}",)
    found, grid, lost = _in_parts(model, maps, targets), maps.space.grid, fringes_lost(maps)
    unexplained = np.zeros(len(lost), bool) if found.unexplained is None else found.unexplained
    error = _error_of_network(found.wigner, noisy, grid) if found.error is None else found.error
    if model.extrapolates and found.error is not None:
        error = error_of_extrapolation(found.wigner, error, maps)
    # A posterior's errors reach to the most mixed state that fits, and are wider than most states' real error.
    unfamiliar = unexplained | is_poorly_known(found.wigner, error / (1.5 if found.estimates else 1))
    if found.estimates:  # its posterior already holds what lost fringes leave open
        error, estimates = widened(error, unexplained, grid), without_knowledge(found.estimates, unexplained)
    else:
        error, estimates = widened(error, unexplained | lost, grid), {}
    flags = {"unfamiliar": unfamiliar, "fringes_lost": lost}
    contradicted = np.zeros(len(lost), bool) if found.contradicted is None else found.contradicted
    names = tuple(map(str, targets))
    return CleanedMaps(noisy, grid, found.wigner, error, found.density, estimates, names, flags, contradicted, notes)


def with_states(cleaned: CleanedMaps, targets: Sequence[InitialState]) -> CleanedMaps:
    """Where a model gives only maps, with the states that are nearest to them."""
    if cleaned.estimates:
        return cleaned
    density, estimates = nearest_quantities(cleaned.wigner, cleaned.error, cleaned.grid, targets)
    return replace(cleaned, density=density if cleaned.density is None else cleaned.density, estimates=estimates)


def _error_of_network(wigner: np.ndarray, noisy: Maps, grid: Grid) -> np.ndarray:
    """A network that gives no error is held against extrapolation, or at one loss rate against no mitigation."""
    from qdist.models.maps.extrapolate import Extrapolate

    noisy = converted(noisy, noisy.space.model_copy(update={"grid": grid}), lowest_rate_only=False)
    if len(noisy.space.rates) == 1:
        return error_beside(wigner, noisy.wigner[:, 0], error_unmitigated(noisy), grid)
    other = _in_parts(Extrapolate(noisy.space, Settings()), noisy, ())
    return error_beside(
        wigner, other.wigner, error_of_extrapolation(other.wigner, np.asarray(other.error), noisy), grid
    )


def _in_parts(model: "MapModel", maps: Maps, targets: Sequence[InitialState]) -> "Cleaned":
    import torch

    from qdist.models.maps.base import Cleaned, FindsStates

    # A fitted model shares its work between maps, and a network's activations should fit the memory.
    at_once = max(1, _PIXELS_AT_ONCE * (1 if isinstance(model, LearnsByGradient) else 8) // maps.wigner[0, 0].size)
    order, parts = np.argsort(maps.time, kind="stable"), []
    with torch.inference_mode():
        for rows in progress(np.split(order, range(at_once, len(order), at_once)), "mitigate", "part"):
            part = replace(maps, wigner=maps.wigner[rows], time=maps.time[rows])
            parts.append(model.states_of(part, targets) if isinstance(model, FindsStates) else model.mitigate(part))
    return Cleaned.joined(parts, order)
