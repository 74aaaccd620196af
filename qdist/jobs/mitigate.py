"""`qdist mitigate`: noisy Wigner maps become clean ones."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from tqdm.auto import tqdm

from qdist.errors import QdistError
from qdist.files import read_arrays
from qdist.formats.cleaned import CleanedMaps
from qdist.formats.wigner import Conventions, integral_fault, read_map_files, read_maps
from qdist.jobs.outputs import PathLike, picture_file
from qdist.jobs.requests import results_file
from qdist.models.maps.conversion import converted
from qdist.models.maps.trust import Familiar, fringes_lost
from qdist.schema.maps import Maps
from qdist.schema.polynomial import Polynomial
from qdist.settings import Overrides, Settings, check
from qdist.shards.manifest import MANIFEST
from qdist.shards.reader import Dataset
from qdist.storage import locate
from qdist.training.runs import SEEN, Run

if TYPE_CHECKING:
    from qdist.models.maps.base import Cleaned, MapModel

_PIXELS_AT_ONCE = 1 << 18
MapSource = PathLike | Dataset | Mapping[str, ArrayLike]


def mitigate(
    run: PathLike | Run | None = None,
    maps: MapSource | None = None,
    *,
    out: PathLike | None = None,
    model: str | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> CleanedMaps:
    """Clean `maps`: a file, its arrays, or a dataset's test split. `model="extrapolate"` needs no `run`."""
    if model and maps is None:  # the command's one argument
        run, maps = None, run
    if maps is None or (run is None) == (model is None):
        raise QdistError("give a RUN and then the MAPS, or the MAPS alone with --model extrapolate.")
    if model and model.lower() != "extrapolate":
        raise QdistError(f"only extrapolate needs no training; train {model} first, and give its run.")
    stated, trained, path = (
        check(Conventions, settings),
        Run.open(run) if run else None,
        results_file(out, overwrite, maps),
    )
    picture, (noisy, notes) = picture_file(plot, overwrite, [maps]), _read(maps, stated)
    if fault := integral_fault(noisy):
        raise QdistError(f"{fault}.")
    cleaned = clean(trained, noisy, notes)
    if path:
        cleaned.write(path)
    if picture:
        from qdist.reports.map_plots import cleaning_figure  # these bring matplotlib
        from qdist.reports.plots import write_figure

        write_figure(picture, lambda: cleaning_figure(noisy, cleaned))
    return cleaned


def clean(run: Run | None, maps: Maps, notes: tuple[str, ...] = ()) -> CleanedMaps:
    """With a run's model or, without one, by extrapolation."""
    from qdist.devices import default_device
    from qdist.models.maps.extrapolate import Extrapolate

    if not maps.space.rates:
        raise QdistError("the maps have no loss rates; add arrays 'rates' and 'time', or state rates= and time=.")
    model = run.load_map_model().to(default_device()) if run else Extrapolate(maps.space, Settings())
    given, known = maps.space, getattr(model.settings, "hamiltonian", model.space.hamiltonian)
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
        notes += (f"the maps were resampled to the model's grid, {model.space.grid}",) * (
            not given.grid.matches(model.space.grid)
        )
    found, grid = _in_parts(model, maps), maps.space.grid
    unfamiliar = np.zeros(len(maps.time), bool) if found.unexplained is None else found.unexplained
    if run and not isinstance(model, Extrapolate):
        familiar = Familiar(**read_arrays(run.path / SEEN, set(Familiar.__annotations__)))
        unfamiliar = unfamiliar | familiar.lacks(maps, model.space.grid)
        if late := int((maps.time > familiar.horizon + 1e-9).sum()):
            notes += (f"{late:,} maps lie beyond the training horizon of {float(familiar.horizon):g}",)
    arrays = {"wigner": found.wigner, "q": grid.axes[0], "p": grid.axes[1], "time": maps.time}
    arrays |= {"unfamiliar": unfamiliar, "fringes_lost": fringes_lost(maps)}
    if found.error is not None:  # a flagged map may lack half of a pure state's ∫W² = 1/2π
        doubt = (unfamiliar | arrays["fringes_lost"]) / (4 * np.pi * grid.integral(np.ones(grid.shape)))
        arrays["wigner_error"] = np.sqrt(found.error**2 + doubt[:, None, None]).astype(np.float32)
    return CleanedMaps(arrays | ({} if found.density is None else {"density": found.density}), grid, notes)


def _in_parts(model: "MapModel", maps: Maps) -> "Cleaned":
    import torch

    # A fitted model shares its work between maps, and a network's activations should fit the memory.
    at_once = max(1, _PIXELS_AT_ONCE * (1 if model.learns_by_gradient else 8) // maps.wigner[0, 0].size)
    order, parts = np.argsort(maps.time, kind="stable"), []
    with torch.inference_mode():
        for rows in tqdm(np.split(order, range(at_once, len(order), at_once)), desc="mitigate", delay=3):
            parts.append(model.mitigate(replace(maps, wigner=maps.wigner[rows], time=maps.time[rows])))
    filled = [name for name, value in vars(parts[0]).items() if value is not None]
    joined = {name: np.concatenate([getattr(part, name) for part in parts])[order.argsort()] for name in filled}
    return replace(parts[0], **joined)


def _read(source: MapSource, stated: Conventions) -> tuple[Maps, tuple[str, ...]]:
    if isinstance(source, Mapping):
        file = read_maps({name.lower(): np.asarray(array) for name, array in source.items()}, stated, "the maps")
    elif isinstance(source, Dataset) or (locate(source) / MANIFEST).is_file():
        if stated != Conventions():
            raise QdistError("a dataset already knows its grid, rates and times; leave those settings out.")
        return Dataset.open(source).maps("test")[0], ()
    else:
        file = read_map_files([Path(source).expanduser()], stated)
    return file.maps, file.notes
