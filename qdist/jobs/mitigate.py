"""`qdist mitigate`: noisy Wigner maps become clean ones."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from qdist.bosons.operators import named_states
from qdist.errors import QdistError, some_of
from qdist.formats.wigner import Conventions, integral_fault
from qdist.importing.map_sources import MapSource, read_map_source
from qdist.inference.cleaning import clean, model_for, with_states
from qdist.outputs import PathLike, picture_file
from qdist.results.arrays import results_file
from qdist.results.cleaned import CleanedMaps
from qdist.settings import Overrides, check
from qdist.training.runs import MapRun, StoredRun


def mitigate(
    run: PathLike | StoredRun | None = None,
    maps: MapSource | None = None,
    *,
    out: PathLike | None = None,
    model: str | None = None,
    fidelities: str | Sequence[str] = (),
    plot: PathLike | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> CleanedMaps:
    """Clean `maps`: a file, its arrays, or a dataset's test split. `model="extrapolate"` needs no `run`.

    `fidelities` names states, such as "cat 1.2", to compare the clean ones with.
    """
    if model and maps is None:  # the command's one argument
        run, maps = None, run
    if maps is None or (run is None) == (model is None):
        raise QdistError("give a RUN and then the MAPS, or the MAPS alone with --model extrapolate.")
    if model and model.lower() != "extrapolate":
        raise QdistError(f"only extrapolate needs no training; train {model} first, and give its run.")
    stated, targets = check(Conventions, settings), named_states(fidelities)
    trained = MapRun.open(run) if run else None
    path, picture = results_file(out, overwrite, maps), picture_file(plot, overwrite, [maps])
    noisy, notes = read_map_source(maps, stated)
    cleaner = model_for(trained, noisy.space)
    if fault := integral_fault(noisy, calibrated=not cleaner.fits_calibration):
        raise QdistError(f"{fault}.")
    cleaned = clean(cleaner, noisy, targets)
    if cleaned.contradicted.mean() > 0.5:
        raise QdistError(
            f"no state explains map {some_of(np.flatnonzero(cleaned.contradicted).tolist())} under the learned noise: "
            "the best misses by much of what the noise did; check time=, rates= and units=, or train on fresh pairs."
        )
    if trained and trained.config.model_name != "extrapolate":
        horizon = float(trained.seen["horizon"])
        if late := int((noisy.time > horizon + 1e-9).sum()):
            notes += (f"{late:,} maps lie beyond the training horizon of {horizon:g}",)
    cleaned = replace(with_states(cleaned, targets), notes=(*notes, *cleaned.notes))
    if path:
        cleaned.write(path)
    if picture:
        from qdist.reports.plots import write_figure  # it brings matplotlib

        write_figure(picture, cleaned.plot())
    return cleaned
