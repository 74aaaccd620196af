"""`qdist predict`: properties of states that nobody prepared."""

from typing import Any

from pydantic import Field

from qdist.errors import QdistError
from qdist.formats.conditions import Conditions, read_conditions, swept
from qdist.inference.loaded import DrawSettings, LoadedModel
from qdist.inference.prediction import Predictor, measured_along
from qdist.outputs import PathLike, picture_file
from qdist.properties.asked import Properties
from qdist.results.arrays import results_file
from qdist.results.estimates import Results
from qdist.settings import Overrides, check, stated
from qdist.training.runs import RecordRun, StoredRun


class PredictSettings(DrawSettings):
    shots: int = Field(10_000, ge=2)
    """Samples for each condition, where the model has no exact read-out."""


def predict(
    run: PathLike | StoredRun,
    *,
    conditions: Conditions | None = None,
    shots: int | None = None,
    out: PathLike | None = None,
    sweep: str | None = None,
    plot: PathLike | None = None,
    seed: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
    **asked: Any,
) -> Results:
    """The model's best estimate for each row of `conditions`, with errors that include the model's own.

    A `sweep` such as 'field=0:2:41' makes the rows, and `plot` draws the results along it. The other keywords,
    such as `observables`, name the properties, as for `estimate`.
    """
    chosen = check(PredictSettings, settings, stated(shots=shots, seed=seed))
    predictor = Predictor(LoadedModel(RecordRun.open(run), chosen), workers)
    space, inputs = predictor.loaded.space, [conditions, *asked.values()]
    rows = swept(sweep, conditions, space.geometry) if sweep else read_conditions(conditions, space.geometry)
    properties, path = Properties.read(space.geometry, **asked), results_file(out, overwrite, inputs)
    is_drawable = properties.spatial or (sweep and properties.named)
    if (picture := picture_file(plot, overwrite, inputs)) and not is_drawable:
        raise QdistError("--plot needs a --sweep, and named properties such as --observable.")
    results = predictor.predict(rows, properties, [] if predictor.loaded.reads_out else [chosen.shots]).results
    if path:
        results.write(path)
    if picture:
        from qdist.reports.plots import write_figure  # it brings matplotlib

        measured = measured_along(predictor.run, rows, properties) if space == predictor.run.space else None
        write_figure(picture, results.plot(measured=measured))
    return results
