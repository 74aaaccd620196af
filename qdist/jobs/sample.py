"""`qdist sample`: a run's model draws a dataset."""

from pydantic import Field

from qdist.extensions import source_hash
from qdist.formats.conditions import Conditions, read_conditions
from qdist.inference.loaded import DrawSettings, LoadedModel, ModelShots
from qdist.outputs import OutputFolder, PathLike
from qdist.pool.sharding import array_sha256, write_on_pool
from qdist.settings import Overrides, check, stated
from qdist.shards.dataset import Dataset
from qdist.shards.writer import plan_shards
from qdist.stored import Home
from qdist.training.runs import RecordRun, StoredRun


class SampleSettings(DrawSettings):
    shots: int = Field(ge=1)
    template: str | None = None
    order: tuple[int, ...] = ()
    """Sites to draw first, in this order."""


def sample(
    run: PathLike | StoredRun,
    *,
    shots: int,
    out: PathLike | None = None,
    conditions: Conditions | None = None,
    template: str | None = None,
    seed: int | None = None,
    workers: int | None = None,
    settings: Overrides | None = None,
) -> Dataset:
    """Draw `shots` records for each row of `conditions`, on the pool. A `template` such as 'AC??G' is filled in."""
    chosen = check(SampleSettings, settings, stated(shots=shots, seed=seed, template=template))
    loaded, home = LoadedModel(RecordRun.open(run), chosen), Home(out, "samples")
    trained, space = loaded.run, loaded.space.as_drawn
    rows = read_conditions(conditions, space.geometry)
    fixed = None if chosen.template is None else space.template(chosen.template)
    loaded.require_generative()  # whatever is refused, is before the folder is made
    if fixed is not None or chosen.order:
        loaded.distribution(rows[0]).check_sites(chosen.order)
    plans = plan_shards([shots] * len(rows), [0] * len(rows), space.sites, max(1, len(rows) * shots >> 17))
    recipe = {"model_name": trained.config.model_name, "model_sha256": trained.weights_sha256, **chosen.model_dump()}
    identity = {
        "command": "sample",
        **recipe,
        "set_of_conditions_sha256": array_sha256(rows),
        "model_source_sha256": source_hash(trained.config.model_class),
    }
    # Shots with some tokens fixed are no longer those of a symmetric, or any, state of this family.
    drawn = space if fixed is None else space.model_copy(update={"symmetries": ()})
    about = {"space": drawn, "conditions": rows, "origin": "model", "recipe": recipe, "seed": chosen.seed}
    source, folder = (
        ModelShots(loaded, rows, chosen.seed, fixed, chosen.order),
        OutputFolder.checked(home.path, identity),
    )
    return write_on_pool(folder, plans, source.started, workers, loaded.needs, **about).at(home)
