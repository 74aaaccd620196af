"""`qdist predict`: properties of states that nobody prepared."""

from collections.abc import Sequence
from typing import Any

from pydantic import Field

from qdist.errors import QdistError
from qdist.formats.conditions import Conditions, read_conditions, swept
from qdist.formats.results import Results
from qdist.jobs.drawing import DrawSettings
from qdist.jobs.outputs import PathLike, picture_file
from qdist.jobs.prediction import make_prediction, measured_along
from qdist.jobs.requests import Observables, Parts, Subsystems, requested, results_file
from qdist.settings import Overrides, check, stated
from qdist.training.runs import Run


class PredictSettings(DrawSettings):
    shots: int = Field(10_000, ge=2)
    """Samples for each condition, where the model has no exact read-out."""


def predict(
    run: PathLike | Run,
    *,
    conditions: Conditions | None = None,
    shots: int | None = None,
    out: PathLike | None = None,
    observables: Observables = (),
    subsystems: Subsystems = (),
    mutual: Parts = (),
    densities: Sequence[str | Sequence[int]] = (),
    fidelities: Any = (),
    sweep: str | None = None,
    plot: PathLike | None = None,
    seed: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Results:
    """The model's best estimate for each row of `conditions`, with errors that include the model's own.

    A `sweep` such as 'field=0:2:41' makes the rows, and `plot` draws the results along it.
    """
    chosen, trained = check(PredictSettings, settings, stated(shots=shots, seed=seed)), Run.open(run)
    space = trained.space.resized(chosen.sites or trained.space.sites)
    rows, column = (
        swept(sweep, conditions, space.geometry) if sweep else (read_conditions(conditions, space.geometry), 0)
    )
    properties = requested(observables, subsystems, mutual, densities, fidelities, space.sites)
    inputs = [conditions, observables, subsystems, fidelities]
    path = results_file(out, overwrite, inputs)
    if (picture := picture_file(plot, overwrite, inputs)) and (not sweep or properties.all_pairs):
        raise QdistError("--plot needs a --sweep, and named properties such as --observable.")
    sizes = [] if trained.load_model(chosen.sampler).reads_out else [chosen.shots]
    results, _ = make_prediction(trained, rows, properties, sizes, chosen, workers)
    if path:
        results.write(path)
    if picture:
        from qdist.reports.plots import write_figure  # these bring matplotlib
        from qdist.reports.sweep_plot import sweep_figure

        measured = measured_along(trained, rows, properties) if space == trained.space else None
        write_figure(picture, lambda: sweep_figure(results, column, measured))
    return results
