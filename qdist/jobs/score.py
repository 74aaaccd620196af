"""`qdist score`: how surprising each record is to a trained model."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field
from tqdm.auto import tqdm

from qdist.errors import QdistError
from qdist.formats import read_files
from qdist.formats.base import Hints
from qdist.formats.scores import Scores
from qdist.formats.states import pooled, settled
from qdist.jobs.outputs import PathLike
from qdist.jobs.requests import results_file
from qdist.schema.conditions import are_numbered, conditions_of
from qdist.schema.povm import MISSING
from qdist.schema.space import RecordSpace
from qdist.seeds import Stream, stream
from qdist.settings import Overrides, Settings, check, stated
from qdist.shards.manifest import MANIFEST
from qdist.shards.reader import Dataset
from qdist.storage import locate
from qdist.training.runs import Run

if TYPE_CHECKING:
    from qdist.models.records.base import RecordModel


class ScoreSettings(Settings):
    given: str | None = None
    seed: int = Field(0, ge=0)
    """Of a diffusion model's bound, which is an average over noise."""


def score(
    run: PathLike | Run,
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
    chosen, trained, file = (
        check(ScoreSettings, settings, stated(given=given)),
        Run.open(run),
        results_file(out, overwrite, path),
    )
    model, space = trained.load_model(), trained.space
    model.require_generative()
    if model.likelihood_name is None:
        raise QdistError(f"{trained.config.model_name} has no likelihood; score with born or transformer.")
    evidence = None if chosen.given is None else space.template(chosen.given, "--given")
    conditions, blocks, names = _read(path, format, space)
    parts: list[dict[str, np.ndarray]] = []
    rng = stream(chosen.seed, Stream.NOISE)
    for condition, records in tqdm(blocks, desc="score", unit="block", delay=3):
        row = conditions[condition]
        if MISSING in records and not model.takes_missing:
            raise QdistError(
                f"{path} has missing tokens, which {trained.config.model_name} cannot score; drop those records."
            )
        baseline = 0.0
        if evidence is not None:
            records, baseline = _with_evidence(records, evidence), model.distribution(row).log_probability(evidence)
        part = {
            "condition": np.full(len(records), condition),
            "nll": negative_log_likelihoods(model, row, records, rng) + baseline,
        }
        parts.append(part | (_by_site(model, row, records) if per_site else {}))
    order = np.argsort(np.concatenate([part["condition"] for part in parts]), kind="stable")
    arrays = {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}
    scores = Scores(arrays, names, model.likelihood_name == "nll_bound")
    if file:
        scores.write(file)
    return scores


def negative_log_likelihoods(
    model: "RecordModel", conditions: np.ndarray, records: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(M,) for records (M, L) of one row of conditions."""
    from qdist.devices import default_device
    from qdist.training.batches import Groups

    groups, device = Groups.cut([(0, records)], min(len(records), 512), rng), default_device()
    return (
        groups.each(model.to(device).negative_log_likelihood, lambda some: some.batch(conditions[None], device))
        .cpu()
        .numpy()
    )


def _read(
    source: PathLike | Dataset, format: str | None, space: RecordSpace
) -> tuple[np.ndarray, Iterator[tuple[int, np.ndarray]], list[str] | None]:
    if isinstance(source, Dataset) or (locate(source) / MANIFEST).is_file():
        dataset = Dataset.open(source)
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


def _with_evidence(records: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    for record, site in np.argwhere((records != evidence) & (records != MISSING) & (evidence != MISSING))[:1]:
        raise QdistError(f"record {record} differs from --given at site {site}; put ? there in one of them.")
    return np.minimum(records, evidence)


def _by_site(model: "RecordModel", conditions: np.ndarray, records: np.ndarray) -> dict[str, np.ndarray]:
    distribution = model.distribution(conditions)
    probabilities = np.array(
        [distribution.site_probabilities(record) for record in tqdm(records, desc="sites", delay=3)]
    )
    own = np.take_along_axis(probabilities, records.clip(max=model.space.tokens - 1)[..., None], 2)[..., 0]
    with np.errstate(divide="ignore"):
        return {"site_nll": np.where(records == MISSING, np.nan, -np.log(own)), "site_probabilities": probabilities}
