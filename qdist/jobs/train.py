"""`qdist train`: a dataset becomes a run."""

import json
from contextlib import ExitStack, suppress

from qdist.errors import QdistError
from qdist.inference.audit import Audit
from qdist.inference.loaded import LoadedModel
from qdist.outputs import OutputFolder, PathLike
from qdist.settings import Overrides
from qdist.shards.dataset import Dataset, RecordDataset
from qdist.stored import Home
from qdist.training.feeds import Fitted
from qdist.training.fitting import fit, keep_shots, keeps_shots
from qdist.training.planning import begun, check_ranks, is_finished, model_in, output_folder, planned, require_trainable
from qdist.training.ranks import join_world, launched_ranks, require_shared, start_ranks
from qdist.training.readers import Readers
from qdist.training.runs import SHOTS, RecordRun, RunConfig, StoredRun
from qdist.training.trials import chosen
from qdist.training.world import World


def train(
    dataset: PathLike | Dataset,
    *,
    out: PathLike | None = None,
    model: str | None = None,
    ranks: int | None = None,
    settings: Overrides | None = None,
) -> StoredRun:
    """Under a launcher such as `deepspeed` every rank makes this call; otherwise it starts `ranks` itself."""
    is_launched = (launched_ranks() or 1) > 1
    if out is None and is_launched:
        raise QdistError("a launcher's ranks must share one folder; give out=.")
    with ExitStack() as held:
        world = held.enter_context(join_world()) if is_launched else World()
        data, home = world.each_does(lambda: (Dataset.open(dataset), Home(out, "run")))
        readers = Readers(data, world)
        config, folder, fitted = readers.leader_does(lambda: _work_left(readers.dataset, home, model, ranks, settings))
        if config is None:
            return world.each_does(lambda: StoredRun.open(home.path)).at(home)
        world.leader_does(lambda: held.enter_context(folder.claimed()))
        require_shared(home.path, world)
        if is_launched:
            fit(config, readers, home.path, fitted)
        elif (ranks or 1) > 1 and not fitted:
            job = {"config": config.model_dump(mode="json"), "dataset": str(data.path), "out": str(home.path)}
            start_ranks(ranks or 1, json.dumps(job))
        else:
            fit(config, Readers(data, held.enter_context(join_world())), home.path, fitted)
    if world.leads and keeps_shots(data):
        with suppress(Exception):  # a model need not read out all pairs, and `predict` says so if they are asked for
            Audit(LoadedModel(RecordRun.open(home.path))).store()
    return StoredRun.open(home.path).at(home)


def _work_left(
    data: Dataset, home: Home, model: str | None, ranks: int | None, settings: Overrides | None
) -> tuple[RunConfig | None, OutputFolder, Fitted | None]:
    """What to train, unless the run is finished; where; and its fit, if the choice of it took that."""
    if model is None and model_in(home.path) == "born":  # it goes on, whatever the default is for a new folder
        model = "born"
    configs = begun(planned(data, model, settings), home.path)
    folder = output_folder(config := configs[0], home.path)
    check_ranks(ranks)
    if not folder.holds_another_job() and is_finished(folder, config.train.steps):
        if not launched_ranks() and keeps_shots(data) and not (folder.path / SHOTS).exists():
            with folder.claimed() as path:  # an earlier version's run gains them
                keep_shots(data, path)
        return None, folder, None
    require_trainable(config, data)
    if len(configs) == 1:
        return config, folder, None
    config, fitted = chosen(configs, RecordDataset.open(data))
    return config, output_folder(config, home.path), fitted
