"""What the shots that a run keeps say of the columns that are asked for."""

from dataclasses import replace

import numpy as np

from qdist.schema.estimate import Estimate, stack
from qdist.schema.povm import MISSING
from qdist.seeds import Stream, stream
from qdist.shadows.datasets import widen_for_drift
from qdist.shadows.drift import Jobs
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.kept import KeptShots
from qdist.shadows.order import has_random_settings
from qdist.uncertainty.columns import Columns
from qdist.uncertainty.evidence import Measured

_FEW_SHOTS = 8


def measure(shots: KeptShots, columns: Columns, *, with_design: bool = True) -> Measured:
    """As `estimate` would, with its bars in parts. Its `design` takes as long again."""
    space, properties = columns.space, columns.properties
    is_random = bool(properties.local) and space.is_pauli and has_random_settings(shots.records[0])
    estimator = ShadowEstimator(space, properties, checked=False, random_settings=is_random)
    of_shots = replace(estimator, exact_readout=True)
    table = shots.estimates(estimator)
    plain = columns.flat(table if estimator.frame.covariance is None else shots.estimates(of_shots))
    jobs = {
        state: Jobs.of(estimator, [records], starts, len(records))
        for state, (records, starts) in enumerate(zip(shots.records, shots.jobs, strict=True))
        if len(starts) > 1
    }
    noise, calibrated = _variance(plain), columns.flat(table).variance
    widen_for_drift(table, estimator, jobs)
    calibration = np.nan_to_num(calibrated - noise).clip(0)
    drift = np.nan_to_num(columns.flat(table).variance - calibrated).clip(0)
    design = _design(shots, of_shots, columns) if with_design else noise
    design = np.where(np.isinf(design), noise, design)
    least = design * np.minimum(
        _FEW_SHOTS * design / columns.traits.half_range**2, 1.2
    )  # one or two shots understate even the design
    return Measured(np.nan_to_num(plain.value), noise, calibration, drift, design, least)


def _design(shots: KeptShots, estimator: ShadowEstimator, columns: Columns) -> np.ndarray:
    """The noise of the same settings with random outcomes. Other POVMs have no settings, only a number of shots."""
    if not columns.space.is_pauli:
        return np.outer([1 / len(records) for records in shots.records], np.ones(len(columns.traits.low)))
    rng, found = stream(0, Stream.NOISE), []
    for records in shots.records:
        flips = rng.integers(2, size=records.shape, dtype=np.uint8)
        found.append(estimator(records ^ (flips & (records != MISSING))))
    return _variance(columns.flat(stack(found)))


def _variance(estimate: Estimate) -> np.ndarray:
    return np.where(np.isfinite(estimate.value), estimate.variance.clip(1e-24), np.inf)
