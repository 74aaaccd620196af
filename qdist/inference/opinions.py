"""What a model says by itself: its read-out, or else the estimates from its samples."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from qdist.inference.drawing import sampled_estimates
from qdist.inference.loaded import ModelShots
from qdist.models.capabilities import ReadsOut
from qdist.progress import progress
from qdist.properties.asked import Properties
from qdist.schema.estimate import Estimates, stack
from qdist.shadows.estimator import ShadowEstimator
from qdist.uncertainty.ensembles import summarise

_SMALL_JOB_SITES = 30_000
"""Fewer than this, over all conditions, are read out sooner than a cluster starts."""


def opinion(source: ModelShots, properties: Properties, samples: Sequence[int], workers: int | None) -> Estimates:
    """A model with no read-out draws so many `samples` at each condition."""
    if isinstance(source.loaded.model, ReadsOut):
        return read_out(source, properties, workers)
    estimator = ShadowEstimator(source.loaded.space, properties, checked=False)
    return of_samples(stack([row[0] for row in sampled_estimates(source, [[n] for n in samples], estimator, workers)]))


def of_samples(estimates: Estimates) -> Estimates:
    return {name: replace(estimate, sampling_error=estimate.error) for name, estimate in estimates.items()}


def read_out(source: ModelShots, properties: Properties, workers: int | None) -> Estimates:
    """Each error is an ensemble's spread, or 0."""
    count = len(source.conditions)
    is_small = count * source.loaded.run.space.sites <= _SMALL_JOB_SITES
    each = source.map(partial(_summary, properties), range(count), workers, is_small=is_small)
    return stack(list(progress(each, "read out", "state", total=count)))


def _summary(properties: Properties, source: ModelShots, condition: int) -> Estimates:
    import torch

    conditions = source.loaded.tensor(source.conditions[condition])
    with torch.inference_mode():
        return summarise(source.loaded.model.read_out(conditions, properties))
