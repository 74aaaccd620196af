"""`qdist predict`: properties of states that nobody prepared."""

from pydantic import Field

from qdist.formats.results import Results
from qdist.jobs.conditions import Conditions, read_conditions
from qdist.jobs.drawing import DrawSettings
from qdist.jobs.outputs import PathLike
from qdist.jobs.prediction import make_prediction
from qdist.jobs.requests import Observables, Subsystems, requested, results_file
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
    seed: int | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Results:
    """The model's best estimate for each row of `conditions`, with errors that include the model's own."""
    chosen, trained = check(PredictSettings, settings, stated(shots=shots, seed=seed)), Run.open(run)
    space = trained.space.resized(chosen.sites or trained.space.sites)
    rows = read_conditions(conditions, space)
    properties = requested(observables, subsystems, space.sites)
    path = results_file(out, overwrite)
    sizes = [] if trained.model_class.reads_out else [chosen.shots]
    results, _ = make_prediction(trained, rows, properties, sizes, chosen, workers)
    if path:
        results.write(path)
    return results
