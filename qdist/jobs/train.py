"""`qdist train`: a dataset becomes a run."""

import json
from contextlib import ExitStack, suppress

from qdist.errors import QdistError
from qdist.extensions import source_hash
from qdist.inference.audit import Audit
from qdist.inference.loaded import LoadedModel
from qdist.outputs import OutputFolder, PathLike
from qdist.settings import Overrides
from qdist.shards.dataset import Dataset
from qdist.stored import Home
from qdist.training.fitting import fit, keep_shots, keeps_shots
from qdist.training.planning import check_ranks, implied_settings, is_finished, planned, require_trainable
from qdist.training.ranks import join_world, launched_ranks, start_ranks
from qdist.training.runs import SHOTS, RecordRun, StoredRun
from qdist.training.settings import MAY_CHANGE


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
    config = planned(data, model, settings)
    of_its_data = dict.fromkeys(["format_version", "space", "shard_sha256", "fold"], True)
    identity = {"command": "train", **config.model_dump(mode="json", exclude={**of_its_data, "train": MAY_CHANGE})}
    identity["model_source_sha256"] = source_hash(config.model_class)
    folder = OutputFolder.checked(home.path, identity, implied_settings(config.model_class.settings_type))
    check_ranks(ranks)
    if not folder.holds_another_job() and is_finished(folder, config.train.steps):
        if not launched_ranks() and keeps_shots(data) and not (folder.path / SHOTS).exists():
            with folder.claimed() as path:  # an earlier version's run gains them
                keep_shots(data, path)
        return StoredRun.open(folder.path).at(home)
    require_trainable(config, data)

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
