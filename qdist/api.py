"""A run as a notebook sees it. Its methods are the commands, which are imported when they are first used."""

from html import escape
from typing import TYPE_CHECKING, Any

from qdist.errors import QdistError
from qdist.outputs import PathLike
from qdist.settings import Overrides
from qdist.shards.dataset import Dataset
from qdist.training.runs import RecordRun, StoredRun

if TYPE_CHECKING:
    from pandas import DataFrame

    from qdist.formats.conditions import Conditions
    from qdist.importing.map_sources import MapSource
    from qdist.reports.page import Report
    from qdist.reports.plots import Figure
    from qdist.results.cleaned import CleanedMaps
    from qdist.results.estimates import Results
    from qdist.results.parameters import Parameters
    from qdist.results.scores import Scores


class Run(StoredRun):
    """A trained model. Each method takes the keywords of the function of its name, such as `qdist.predict`."""

    def predict(self, conditions: "Conditions | None" = None, **options: Any) -> "Results":
        from qdist.jobs.predict import predict

        return predict(self, conditions=conditions, **options)

    def sample(self, conditions: "Conditions | None" = None, *, shots: int, **options: Any) -> Dataset:
        from qdist.jobs.sample import sample

        return sample(self, conditions=conditions, shots=shots, **options)

    def score(self, records: PathLike | Dataset, **options: Any) -> "Scores":
        from qdist.jobs.score import score

        return score(self, records, **options)

    def mitigate(self, maps: "MapSource", **options: Any) -> "CleanedMaps":
        from qdist.jobs.mitigate import mitigate

        return mitigate(self, maps, **options)

    def parameters(self, **options: Any) -> "Parameters":
        from qdist.jobs.parameters import parameters

        return parameters(self, **options)

    def evaluate(self, dataset: PathLike | Dataset, **options: Any) -> "Report":
        from qdist.jobs.evaluate import evaluate

        return evaluate(self, dataset, **options)

    def state(self, conditions: "Conditions | None" = None, *, member: int | None = None) -> Any:
        """The model's state for one row of conditions, in quimb: its ensemble's, or that of one `member`.

        A pure state is a `MatrixProductState`, and a mixed one's ρ a `MatrixProductOperator`.
        """
        from qdist.formats.conditions import read_conditions
        from qdist.inference.loaded import LoadedModel
        from qdist.mps.quimb_states import density_to_quimb, to_quimb

        loaded = LoadedModel(RecordRun.open(self))
        rows = read_conditions(conditions, loaded.space.geometry)
        if len(rows) != 1:
            raise QdistError(f"a state is of one row of conditions, and these are {len(rows)}; give one.")
        if loaded.horizon:
            if member is not None:
                raise QdistError("dynamics gives the state of its best fit; leave member= out.")
            return density_to_quimb(loaded.model.density(rows[0]))
        members = loaded.members(rows[0])
        if member is not None and member not in range(len(members)):
            raise QdistError(f"member={member!r} is not among the members 0 to {len(members) - 1}.")
        return to_quimb(members if member is None else [members[int(member)]])

    def to_pandas(self) -> "DataFrame":
        """A row for each logged step of its training."""
        from pandas import DataFrame

        return DataFrame(self.metrics).set_index("step")

    def plot(self) -> "Figure":
        """Its loss on the training batches, and on what it held out."""
        from qdist.reports.plots import styled, training_figure

        return styled(training_figure, {self.config.model_name: self.metrics})

    def __repr__(self) -> str:
        return f"<qdist.Run, {self!s:.900}>"

    def _repr_html_(self) -> str:
        validated = self.to_pandas().dropna(subset="validation_loss")[["loss", "validation_loss", "seconds"]]
        return f"<pre>{escape(str(self))}</pre>{validated.to_html(max_rows=6)}"


def train(
    dataset: PathLike | Dataset,
    *,
    out: PathLike | None = None,
    model: str | None = None,
    ranks: int | None = None,
    settings: Overrides | None = None,
) -> Run:
    """Train `model` on the training split. Repeating the call with its `out` resumes it, and `train.steps` may grow."""
    from qdist.jobs import train as job

    return Run.open(job.train(dataset, out=out, model=model, ranks=ranks, settings=settings))


def trial(*, out: PathLike | None = None, settings: Overrides | None = None) -> Run:
    """One point of a sweep, as its agent starts it."""
    from qdist.jobs import trial as job

    return Run.open(job.trial(out=out, settings=settings))
