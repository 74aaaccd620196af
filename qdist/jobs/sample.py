"""`qdist sample`: a run's model draws a dataset."""

from functools import partial

from pydantic import Field

from qdist.extensions import source_hash
from qdist.jobs.conditions import Conditions, read_conditions
from qdist.jobs.drawing import DrawSettings, ModelShots
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.jobs.sharding import array_sha256, write_on_pool
from qdist.models import model_class
from qdist.settings import Overrides, check, stated
from qdist.shards.reader import Dataset
from qdist.shards.writer import plan_shards
from qdist.training.runs import Run


class SampleSettings(DrawSettings):
    shots: int = Field(ge=1)


def sample(
    run: PathLike | Run,
    *,
    shots: int,
    out: PathLike,
    conditions: Conditions | None = None,
    seed: int | None = None,
    workers: int | None = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Draw `shots` records for each row of `conditions`, on the pool."""
    chosen, trained = check(SampleSettings, settings, stated(shots=shots, seed=seed)), Run.open(run)
    rows = read_conditions(conditions, trained.space)
    trained.load_model(chosen.sampler)  # a damaged run or a wrong key is refused before the folder is made
    plans = plan_shards(
        [shots] * len(rows), [0] * len(rows), trained.space.sites, max(1, len(rows) * shots >> 20)
    )
    recipe = {
        "model_name": trained.config.model_name,
        "model_sha256": trained.weights_sha256,
        **chosen.model_dump(),
    }
    identity = {
        "command": "sample",
        **recipe,
        "set_of_conditions_sha256": array_sha256(rows),
        "model_source_sha256": source_hash(model_class(trained.config.model_name)),
    }
    return write_on_pool(
        OutputFolder.checked(out, identity),
        plans,
        partial(ModelShots, trained, rows, chosen),
        workers,
        space=trained.space,
        conditions=rows,
        origin="model",
        recipe=recipe,
        seed=chosen.seed,
    )
