"""`qdist train`: a dataset becomes a run."""

import json
from contextlib import ExitStack, suppress

from qdist.errors import QdistError
from qdist.inference.audit import Audit
from qdist.inference.loaded import LoadedModel
from qdist.outputs import PathLike
from qdist.settings import Overrides
from qdist.shards.dataset import Dataset, RecordDataset
from qdist.stored import Home
from qdist.training.fitting import fit, keep_shots, keeps_shots
from qdist.training.planning import begun, check_ranks, is_finished, model_in, output_folder, planned, require_trainable
from qdist.training.ranks import join_world, launched_ranks, start_ranks
from qdist.training.runs import SHOTS, RecordRun, StoredRun
from qdist.training.trials import best_of


def train(
    dataset: PathLike | Dataset,
    *,
    out: PathLike | None = None,
    model: str | None = None,
    ranks: int | None = None,
    settings: Overrides | None = None,
) -> StoredRun:
    """Under a launcher such as `deepspeed` every rank makes this call; otherwise it starts `ranks` itself."""
    if out is None and (launched_ranks() or 1) > 1:
        raise QdistError("a launcher's ranks must share one folder; give out=.")
    data, home = Dataset.open(dataset), Home(out, "run")
    if model is None and model_in(home.path) == "born":  # it goes on, whatever the default is for a new folder
        model = "born"
    configs = begun(planned(data, model, settings), home.path)
    folder = output_folder(config := configs[0], home.path)
    check_ranks(ranks)
    if not folder.holds_another_job() and is_finished(folder, config.train.steps):
        if not launched_ranks() and keeps_shots(data) and not (folder.path / SHOTS).exists():
            with folder.claimed() as path:  # an earlier version's run gains them
                keep_shots(data, path)
        return StoredRun.open(folder.path).at(home)
    require_trainable(config, data)
    if len(configs) > 1:
        folder = output_folder(config := best_of(configs, RecordDataset.open(data)), home.path)

    leads = True
    if (ranks or 1) > 1 and not launched_ranks():
        with folder.claimed() as path:
            job = {"config": config.model_dump(mode="json"), "dataset": str(data.path), "out": str(path)}
            start_ranks(ranks or 1, json.dumps(job))
    else:
        with join_world() as world, ExitStack() as claim:
            world.leader_does(lambda: claim.enter_context(folder.claimed()))
            fit(config, data, folder.path, world)
            leads = world.leads
    if leads and keeps_shots(data):
        with suppress(Exception):  # a model need not read out all pairs, and `predict` says so if they are asked for
            Audit(LoadedModel(RecordRun.open(folder.path))).store()
    return StoredRun.open(folder.path).at(home)
