"""`qdist estimate`: classical shadows of a dataset, or tomography of Wigner maps."""

from dataclasses import replace
from typing import Any

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.formats.base import BitOrder
from qdist.importing.map_sources import MapSource, are_plain_maps, read_map_source
from qdist.moments.frames import Estimator
from qdist.mps.quimb_states import from_quimb, is_quimb
from qdist.mps.state import Mps
from qdist.outputs import PathLike, picture_file
from qdist.properties.asked import Properties
from qdist.properties.targets import read_state
from qdist.results.arrays import results_file
from qdist.results.cavity import CavityStates
from qdist.results.estimates import ErrorKind, Results
from qdist.schema.estimate import Estimate
from qdist.schema.geometry import Geometry
from qdist.schema.povm import make_povm
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides, Settings, check, stated
from qdist.shadows.datasets import estimate_dataset
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.refusals import require_room, require_within_reach
from qdist.shards.dataset import Dataset, RecordDataset
from qdist.storage import is_path, locate
from qdist.stored import Stored


class EstimateSettings(Settings):
    estimator: Estimator = "matching"
    """For Pauli records: average over the shots that match, or invert the channel (the QuaDiM paper's Eq. 9)."""
    median_of_means: int = Field(1, ge=1, le=1000)
    """Into how many groups to divide each state's shots."""
    assistant: Any = None
    """A state like the measured one, named as for a fidelity; or a run of one state, which other shots trained."""


def estimate(
    dataset: Any,
    *,
    out: PathLike | None = None,
    bit_order: BitOrder | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
    **asked: Any,
) -> Results | CavityStates:
    """Properties of every condition, in order, from its own shots in all splits. By default, those of all pairs.

    The other keywords name properties, each with one or a list: `observables`, `subsystems`, `mutual`, `negativities`,
    `densities`, `fidelities`, `connected`, `structure_factor` and `staggered`. In place of a dataset it takes the
    Python objects that `import_data` does, or a quimb matrix product state, whose values are exact.

    Wigner maps, as a file or as its arrays, give each map's state. They take `fidelities`, such as "cat 1.2", and a
    file for a `plot`.
    """
    if are_plain_maps(dataset, settings):
        return _of_maps(dataset, out, plot, overwrite, settings, asked | stated(bit_order=bit_order))
    if plot:
        raise QdistError("--plot draws the fit to a Wigner map; for shots, leave it out, and call plot() in Python.")
    chosen, path = check(EstimateSettings, settings), results_file(out, overwrite, *asked.values())
    if is_quimb(dataset):
        results = _of_state(dataset, asked)
    else:
        data, of_import = _dataset(dataset, bit_order)
        results = _of_shots(data, chosen, asked)
        results = replace(results, notes=(*of_import, *results.notes))
    if path:
        results.write(path)
    return results


def _of_maps(
    source: MapSource,
    out: PathLike | None,
    plot: PathLike | None,
    overwrite: bool,
    settings: Overrides | None,
    asked: dict[str, Any],
) -> CavityStates:
    from qdist.bosons.operators import named_states
    from qdist.inference.cavity import TomographySettings, cavity_states  # it brings much of SciPy

    chosen, targets = check(TomographySettings, settings), named_states(asked.pop("fidelities", None))
    if asked:
        raise QdistError(f"{', '.join(asked)} is for qubits, and these are Wigner maps; ask only for fidelities.")
    path, picture = results_file(out, overwrite, source), picture_file(plot, overwrite, [source])
    maps, notes = read_map_source(source, chosen)
    found = cavity_states(maps, chosen, targets, notes)
    if path:
        found.write(path)
    if picture:
        from qdist.reports.plots import write_figure  # it brings matplotlib

        write_figure(picture, found.plot())
    return found


def _dataset(given: Any, bit_order: BitOrder | None) -> tuple[RecordDataset, tuple[str, ...]]:
    """With the notes of an import that the user does not see, such as how many shots it dropped."""
    if not is_path(given) and not isinstance(given, Dataset):
        from qdist.jobs.import_data import import_data  # it brings every format

        data = RecordDataset.open(import_data(given, bit_order=bit_order))
        return data, data.manifest.notes
    if bit_order:
        raise QdistError("bit_order is for a dictionary of counts, and a dataset has qubit 0 first; leave it out.")
    return RecordDataset.open(given), ()


def _of_shots(data: RecordDataset, chosen: EstimateSettings, asked: dict[str, Any]) -> Results:
    properties = Properties.read(data.space.geometry, **asked)
    estimator = ShadowEstimator(data.space, properties, chosen.estimator, assistant=_assistant(chosen.assistant, data))
    require_within_reach(data.space, properties)
    require_room(data.space, properties, len(data.conditions))
    estimates, notes = estimate_dataset(data, estimator, chosen.median_of_means)
    kind: ErrorKind = "sampling-only" if data.manifest.origin == "model" else "statistical"
    return Results(estimates, data.conditions, data.space.geometry.condition_names, properties, kind, notes)


def _assistant(given: Any, data: RecordDataset) -> Mps | None:
    if given is None:
        return None
    if not (isinstance(given, Stored) or (is_path(given) and locate(given).is_dir())):
        return read_state(given, tuple(range(data.space.sites)))
    from qdist.inference.loaded import LoadedModel  # it brings torch
    from qdist.training.runs import RecordRun

    run = RecordRun.open(given)
    if run.space.sites != data.space.sites or len(np.unique(run.seen.conditions, axis=0)) > 1:
        raise QdistError(f"the assistant {run.path} must be a run of one state of {data.space.sites} sites.")
    if set(run.config.shard_sha256) & {shard.sha256 for shard in data.shards()}:
        raise QdistError(f"the assistant {run.path} was trained on these shots, which would bias them; use predict.")
    return LoadedModel(run).members(run.seen.conditions[0])[0].noisy_state


def _of_state(given: Any, asked: dict[str, Any]) -> Results:
    state = from_quimb(given)
    space = RecordSpace(vocabulary=make_povm("pauli6", state.sites), geometry=check(Geometry, {"sites": state.sites}))
    properties = Properties.read(state.sites, **asked)
    estimates = {name: Estimate.exact(values) for name, values in properties.of_states([state], space).items()}
    return Results(estimates, np.zeros((1, 0)), [], properties, "exact")
