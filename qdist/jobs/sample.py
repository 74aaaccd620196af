"""`qdist sample`: a run's model draws a dataset."""

from functools import partial

from pydantic import Field

from qdist.extensions import source_hash
from qdist.formats.conditions import Conditions, read_conditions
from qdist.jobs.drawing import DrawSettings, ModelShots, needs_of
from qdist.jobs.outputs import OutputFolder, PathLike
from qdist.jobs.sharding import array_sha256, write_on_pool
from qdist.settings import Overrides, check, stated
from qdist.shards.reader import Dataset
from qdist.shards.writer import plan_shards
from qdist.training.runs import Run


class SampleSettings(DrawSettings):
    shots: int = Field(ge=1)
    template: str | None = None
    order: tuple[int, ...] = ()
    """Sites to draw first, in this order."""


def sample(
    run: PathLike | Run,
    *,
    shots: int,
    out: PathLike,
    conditions: Conditions | None = None,
    template: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Draw `shots` records for each row of `conditions`, on the pool. A `template` such as 'AC??G' is filled in."""
    chosen = check(SampleSettings, settings, stated(shots=shots, seed=seed, template=template))
    trained = Run.open(run)
    space = trained.space.resized(chosen.sites or trained.space.sites)
    rows = read_conditions(conditions, space.geometry)
    fixed = None if chosen.template is None else space.template(chosen.template)
    source = partial(ModelShots, trained, rows, chosen, fixed, chosen.order)
    model = trained.load_model(chosen.sampler, chosen.sites)  # whatever is refused, is before the folder is made
    model.require_generative()
    if fixed is not None or chosen.order:
        model.distribution(rows[0]).check_sites(chosen.order)
    plans = plan_shards([shots] * len(rows), [0] * len(rows), space.sites, max(1, len(rows) * shots >> 17))
    recipe = {"model_name": trained.config.model_name, "model_sha256": trained.weights_sha256, **chosen.model_dump()}
    identity = {
        "command": "sample",
        **recipe,
        "set_of_conditions_sha256": array_sha256(rows),
        "model_source_sha256": source_hash(trained.model_class),
    }
    # Shots with some tokens fixed are no longer those of a symmetric, or any, state of this family.
    drawn = space if fixed is None else space.model_copy(update={"symmetries": ()})
    folder = OutputFolder.checked(out, identity)
    return write_on_pool(
        folder,
        plans,
        source,
        workers,
        needs_of(trained),
        space=drawn,
        conditions=rows,
        origin="model",
        recipe=recipe,
        seed=chosen.seed,
    )
