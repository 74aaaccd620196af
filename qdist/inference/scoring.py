"""How surprising records are to a trained model."""

from collections.abc import Iterable

import numpy as np

from qdist.errors import QdistError
from qdist.inference.loaded import LoadedModel
from qdist.models.capabilities import BoundsLikelihood, HasLikelihood
from qdist.progress import progress
from qdist.schema.povm import MISSING


def negative_log_likelihoods(
    loaded: LoadedModel, conditions: np.ndarray, records: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """(M,) for records (M, L) of one row of conditions; or the model's bound on them."""
    from qdist.training.batches import Groups  # it brings torch

    model, groups = loaded.model, Groups.cut([(0, records)], min(len(records), 512), rng)
    each = model.negative_log_likelihood if isinstance(model, HasLikelihood) else model.negative_log_likelihood_bound
    return groups.each(each, lambda some: some.batch(conditions[None], loaded.device)).cpu().numpy()


def scored(
    loaded: LoadedModel,
    conditions: np.ndarray,
    blocks: Iterable[tuple[int, np.ndarray]],
    rng: np.random.Generator,
    evidence: np.ndarray | None,
    per_site: bool,
) -> dict[str, np.ndarray]:
    """The arrays of `Scores`, from each block's condition and records. `evidence` (L,) is what is given."""
    model, name = loaded.model, loaded.run.config.model_name
    loaded.require_generative()
    if not isinstance(model, HasLikelihood | BoundsLikelihood):
        raise QdistError(f"{name} has no likelihood; score with born or transformer.")
    if per_site and loaded.space.has_local_bases:
        raise QdistError("--per-site is for shots of one POVM, and these are in local bases; leave it out.")
    parts: list[dict[str, np.ndarray]] = []
    for condition, records in progress(blocks, "score", "block"):
        row, baseline = conditions[condition], 0.0
        if MISSING in records and not loaded.model.takes_missing:
            raise QdistError(f"the records have missing tokens, which {name} cannot score; drop those records.")
        if evidence is not None:
            records, baseline = _with_evidence(records, evidence), loaded.distribution(row).log_probability(evidence)
        nll = negative_log_likelihoods(loaded, row, records, rng) + baseline
        parts.append({"condition": np.full(len(records), condition), "nll": nll})
        if per_site:
            parts[-1] |= _by_site(loaded, row, records)
    order = np.argsort(np.concatenate([part["condition"] for part in parts]), kind="stable")
    return {key: np.concatenate([part[key] for part in parts])[order] for key in parts[0]}


def _with_evidence(records: np.ndarray, evidence: np.ndarray) -> np.ndarray:
    differing = np.argwhere((records != evidence) & (records != MISSING) & (evidence != MISSING))
    if len(differing):
        record, site = differing[0]
        raise QdistError(f"record {record} differs from --given at site {site}; put ? there in one of them.")
    return np.minimum(records, evidence)


def _by_site(loaded: LoadedModel, conditions: np.ndarray, records: np.ndarray) -> dict[str, np.ndarray]:
    distribution = loaded.distribution(conditions)
    probabilities = np.array(
        [distribution.site_probabilities(record) for record in progress(records, "sites", "record")]
    )
    own = np.take_along_axis(probabilities, records.clip(max=loaded.space.tokens - 1)[..., None], 2)[..., 0]
    with np.errstate(divide="ignore"):
        return {"site_nll": np.where(records == MISSING, np.nan, -np.log(own)), "site_probabilities": probabilities}
