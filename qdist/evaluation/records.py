"""What the evaluations of qubits' shots and of sequences share."""

from collections.abc import Mapping

import numpy as np

from qdist.errors import QdistError
from qdist.evaluation.judging import with_verdicts
from qdist.evaluation.sequences import compare_sequence_models
from qdist.evaluation.states import check_on_own_holdout, compare_state_models
from qdist.inference.loaded import LoadedModel
from qdist.inference.prediction import Predictor
from qdist.inference.scoring import negative_log_likelihoods
from qdist.models.capabilities import BoundsLikelihood, HasLikelihood
from qdist.pool import one_cluster
from qdist.properties.asked import Properties
from qdist.reports.metrics import size_of
from qdist.reports.page import Page
from qdist.schema.povm import MISSING
from qdist.seeds import Stream, stream
from qdist.shards.dataset import RecordDataset
from qdist.uncertainty.familiarity import matches

_LIKELIHOOD_SHOTS = 10_000


def require_unseen_records(loaded: LoadedModel, dataset: RecordDataset) -> None:
    run, mine, space, tested = loaded.run, loaded.model.space, dataset.space, dataset.manifest.splits["test"]
    if (mine.sites, mine.vocabulary) != (space.sites, space.vocabulary):
        raise QdistError(
            f"{run.path} has {mine.sites} sites with {mine.vocabulary}, and {dataset.path} has {space.sites} with "
            f"{space.vocabulary}; evaluate it on data of its own kind."
        )
    conditions = dataset.conditions_for(mine)
    if mine.sites != run.space.sites:
        return
    if not mine.geometry.conditions:  # one state: its shots are what must be unseen
        if {shard.sha256 for shard in dataset.shards("test")} & set(run.config.shard_sha256):
            raise QdistError(f"{run.path} was trained on these test shots; evaluate it on others.")
        return
    # One state's shots may be split too, and then the run's own dataset keeps them apart.
    split_by_shots = set(dataset.manifest.splits["train"] if run.config.dataset_sha256 == dataset.sha256 else ())
    seen, asked = run.space.comparable(run.seen.conditions), run.space.comparable(conditions[list(tested)])
    for condition, known in zip(tested, matches(asked, seen) >= 0, strict=True):
        if known and condition not in split_by_shots:
            raise QdistError(f"{run.path} was trained on test condition {condition}; evaluate it on unseen conditions.")


@one_cluster()
def compare_record_models(
    predictors: Mapping[str, Predictor], dataset: RecordDataset, samples: int, asked: Properties
) -> Page:
    has_test = bool(dataset.shards("test"))
    compare = compare_sequence_models if dataset.space.alphabet else compare_state_models
    page = (compare if has_test else check_on_own_holdout)(predictors, dataset, samples)
    for name, predictor in predictors.items():
        likelihood = _likelihood(predictor.loaded, dataset) if has_test else {}
        page.models[name] |= likelihood | size_of(predictor.loaded.model)
    return page if dataset.space.alphabet else with_verdicts(page, predictors, dataset, samples, asked)


def _likelihood(loaded: LoadedModel, dataset: RecordDataset) -> dict[str, float]:
    """The mean over an equal share of each test condition's records."""
    if not isinstance(loaded.model, HasLikelihood | BoundsLikelihood):
        return {}
    rng, share = stream(loaded.settings.seed, Stream.NOISE), min(1, _LIKELIHOOD_SHOTS / dataset.shots("test").sum())
    blocks = [
        (block.condition, rng.permutation(records)[: int(np.ceil(share * block.shots))])
        for block, records in dataset.blocks("test")
    ]
    if not loaded.model.takes_missing and any(MISSING in records for _, records in blocks):  # type: ignore[union-attr]
        return {}
    conditions = dataset.conditions_for(loaded.space)
    scores = [negative_log_likelihoods(loaded, conditions[condition], records, rng) for condition, records in blocks]
    return {"nll" if isinstance(loaded.model, HasLikelihood) else "nll_bound": float(np.concatenate(scores).mean())}
