"""`qdist score`: how surprising each record is to a trained model."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.formats import read_files
from qdist.formats.base import Hints
from qdist.formats.states import pooled, settled
from qdist.inference.loaded import LoadedModel
from qdist.inference.scoring import scored
from qdist.models.capabilities import HasLikelihood
from qdist.outputs import PathLike
from qdist.results.arrays import results_file
from qdist.results.scores import Scores
from qdist.schema.conditions import are_numbered, conditions_of
from qdist.schema.space import RecordSpace
from qdist.seeds import Stream, stream
from qdist.settings import Overrides, Settings, check, stated
from qdist.shards.dataset import Dataset, RecordDataset
from qdist.training.runs import RecordRun, StoredRun


class ScoreSettings(Settings):
    given: str | None = None
    seed: int = Field(0, ge=0)
    """Of a diffusion model's bound, which is an average over noise."""


def score(
    run: PathLike | StoredRun,
    path: PathLike | Dataset,
    *,
    out: PathLike | None = None,
    format: str | None = None,
    given: str | None = None,
    per_site: bool = False,
    overwrite: bool = False,
    settings: Overrides | None = None,
) -> Scores:
    """The negative log-likelihood of each record of a dataset or a file, in nats; missing tokens are summed over.

    A Born machine can also condition on the template `given`, and score each site given all the others.
    """
    chosen = check(ScoreSettings, settings, stated(given=given))
    loaded, file = LoadedModel(RecordRun.open(run)), results_file(out, overwrite, path)
    evidence = None if chosen.given is None else loaded.space.template(chosen.given, "--given")
    conditions, blocks, names = _read(path, format, loaded.space)
    arrays = scored(loaded, conditions, blocks, stream(chosen.seed, Stream.NOISE), evidence, per_site)
    scores = Scores(arrays, names, not isinstance(loaded.model, HasLikelihood))
    if file:
        scores.write(file)
    return scores


def _read(
    source: PathLike | Dataset, format: str | None, space: RecordSpace
) -> tuple[np.ndarray, Iterator[tuple[int, np.ndarray]], list[str] | None]:
    if isinstance(source, Dataset) or Dataset.lies_at(source):
        dataset = RecordDataset.open(source)
        dataset.check()
        found, conditions, names = dataset.space, dataset.conditions, None
        blocks: Iterator[tuple[int, np.ndarray]] = ((block.condition, records) for block, records in dataset.blocks())
    else:
        wanted = space.geometry.condition_names
        hints = Hints(space=space, columns=None if are_numbered(wanted) else wanted)
        data = settled(read_files([Path(source).expanduser()], format, hints)[1], hints.columns)
        data = pooled(data) if data.pools else data
        found, conditions, names = data.space, data.conditions, data.names
        blocks = ((state, shots[:]) for state, shots in enumerate(data.records))
    if (found.sites, found.vocabulary) != (space.sites, space.vocabulary):
        raise QdistError(
            f"the records have {found.sites} sites with {found.vocabulary}, and the run {space.sites} with "
            f"{space.vocabulary}; score records of the run's kind{', from their FASTA file' * bool(space.alphabet)}."
        )
    table = conditions_of(found.geometry, conditions, source.path if isinstance(source, Dataset) else source)
    return table.values_for(space.geometry.conditions, ignore_others=False), blocks, names
