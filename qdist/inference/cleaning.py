"""Cleaning Wigner maps, and marking those on which no model should be trusted."""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from qdist.errors import QdistError
from qdist.models.capabilities import LearnsByGradient
from qdist.models.maps.conversion import converted
from qdist.progress import progress
from qdist.results.cleaned import CleanedMaps
from qdist.schema.maps import Maps
from qdist.schema.polynomial import Polynomial
from qdist.settings import Settings
from qdist.training.runs import MapRun
from qdist.uncertainty.maps import Familiar, fringes_lost

if TYPE_CHECKING:
    from qdist.models.maps.base import Cleaned, MapModel

_PIXELS_AT_ONCE = 1 << 18


def clean(run: MapRun | None, maps: Maps, notes: tuple[str, ...] = ()) -> CleanedMaps:
    """With a run's model or, without one, by extrapolation."""
    from qdist.devices import default_device
    from qdist.models.maps.extrapolate import Extrapolate

    if not maps.space.rates:
        raise QdistError("the maps have no loss rates; add arrays 'rates' and 'time', or state rates= and time=.")
    model = run.load_model().to(default_device()) if run else Extrapolate(maps.space, Settings())
    noisy, given, known = maps, maps.space, getattr(model.settings, "hamiltonian", model.space.hamiltonian)
    if (
        given.hamiltonian
        and known
        and set(Polynomial.parse(given.hamiltonian).terms) != set(Polynomial.parse(known).terms)
    ):
        raise QdistError(
            f"the maps' Hamiltonian is {given.hamiltonian!r}, and the run's {known!r}; train on their kind."
        )
    if not model.takes_any_maps:
        maps = converted(maps, model.space, lowest_rate_only=model.steps_at_one_rate)
        if not given.grid.matches(model.space.grid):
            notes += (f"the maps were resampled to the model's grid, {model.space.grid}",)
    found, grid = _in_parts(model, maps), maps.space.grid
    unfamiliar = np.zeros(len(maps.time), bool) if found.unexplained is None else found.unexplained
    if run and not isinstance(model, Extrapolate):
        familiar = Familiar(run.seen["outlines"], run.seen["distance"], run.seen["horizon"])
        unfamiliar = unfamiliar | familiar.lacks(maps, model.space.grid)
        if late := int((maps.time > familiar.horizon + 1e-9).sum()):
            notes += (f"{late:,} maps lie beyond the training horizon of {float(familiar.horizon):g}",)
    flags, error = {"unfamiliar": unfamiliar, "fringes_lost": fringes_lost(maps)}, found.error
    if error is not None:  # a flagged map may lack half of a pure state's ∫W² = 1/2π
        unknown = (unfamiliar | flags["fringes_lost"]) / (4 * np.pi * grid.integral(np.ones(grid.shape)))
        error = np.sqrt(error**2 + unknown[:, None, None]).astype(np.float32)
    return CleanedMaps(noisy, grid, found.wigner, error, found.density, flags, notes)


def _in_parts(model: "MapModel", maps: Maps) -> "Cleaned":
    import torch

    # A fitted model shares its work between maps, and a network's activations should fit the memory.
    at_once = max(1, _PIXELS_AT_ONCE * (1 if isinstance(model, LearnsByGradient) else 8) // maps.wigner[0, 0].size)
    order, parts = np.argsort(maps.time, kind="stable"), []
    with torch.inference_mode():
        for rows in progress(np.split(order, range(at_once, len(order), at_once)), "mitigate", "part"):
            parts.append(model.mitigate(replace(maps, wigner=maps.wigner[rows], time=maps.time[rows])))
    filled = [name for name, value in vars(parts[0]).items() if value is not None]
    joined = {name: np.concatenate([getattr(part, name) for part in parts])[order.argsort()] for name in filled}
    return replace(parts[0], **joined)
