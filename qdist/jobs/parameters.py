"""`qdist parameters`: the Hamiltonian and the noise that a run has learned."""

from qdist.errors import QdistError
from qdist.models.capabilities import LearnsPhysics
from qdist.outputs import PathLike, picture_file
from qdist.results.arrays import results_file
from qdist.results.parameters import Parameters
from qdist.settings import Overrides, Settings, check
from qdist.training.runs import StoredRun


def parameters(
    run: PathLike | StoredRun,
    *,
    out: PathLike | None = None,
    plot: PathLike | None = None,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Parameters:
    """Coefficients and rates with standard errors, in the data's unit of time. `plot` draws them."""
    check(Settings, settings)
    stored = StoredRun.open(run)
    file, picture = results_file(out, overwrite), picture_file(plot, overwrite, [])
    if not issubclass(stored.config.model_class, LearnsPhysics):
        raise QdistError(
            f"{stored.config.model_name} learns no Hamiltonian or rates; train with --model dynamics on shots, or "
            "lindblad on Wigner maps."
        )
    found = Parameters(stored.load_model().parameters_learned())
    if file:
        found.write(file)
    if picture:
        from qdist.reports.plots import write_figure  # it brings matplotlib

        write_figure(picture, found.plot())
    return found
