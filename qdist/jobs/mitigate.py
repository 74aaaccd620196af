"""`qdist mitigate`: noisy Wigner maps become clean ones."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from qdist.errors import QdistError
from qdist.formats.wigner import Conventions, integral_fault, read_map_files, read_maps
from qdist.inference.cleaning import clean
from qdist.outputs import PathLike, picture_file
from qdist.results.arrays import results_file
from qdist.results.cleaned import CleanedMaps
from qdist.schema.maps import Maps
from qdist.settings import Overrides, check
from qdist.shards.dataset import Dataset, MapDataset
from qdist.training.runs import MapRun, StoredRun

MapSource = PathLike | Dataset | Mapping[str, ArrayLike]


def mitigate(
    run: PathLike | StoredRun | None = None,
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
        MapRun.open(run) if run else None,
        results_file(out, overwrite, maps),
    )
    picture, (noisy, notes) = picture_file(plot, overwrite, [maps]), _read(maps, stated)
    if fault := integral_fault(noisy):
        raise QdistError(f"{fault}.")
    cleaned = clean(trained, noisy, notes)
    if path:
        cleaned.write(path)
    if picture:
        from qdist.reports.plots import write_figure  # it brings matplotlib

        write_figure(picture, cleaned.plot())
    return cleaned


def _read(source: MapSource, stated: Conventions) -> tuple[Maps, tuple[str, ...]]:
    if isinstance(source, Mapping):
        file = read_maps({name.lower(): np.asarray(array) for name, array in source.items()}, stated, "the maps")
    elif isinstance(source, Dataset) or Dataset.lies_at(source):
        if stated != Conventions():
            raise QdistError("a dataset already knows its grid, rates and times; leave those settings out.")
        return MapDataset.open(source).maps("test")[0], ()
    else:
        file = read_map_files([Path(source).expanduser()], stated)
    return file.maps, file.notes
