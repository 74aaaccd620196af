"""What the shots that a run keeps say of the columns that are asked for."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from qdist.mps.state import Mps
from qdist.schema.estimate import Estimate, stack
from qdist.schema.povm import MISSING
from qdist.seeds import Stream, stream
from qdist.shadows.datasets import widen_for_drift
from qdist.shadows.drift import Jobs
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.kept import KeptShots
from qdist.shadows.many_sites import ManySites
from qdist.shadows.order import has_random_settings
from qdist.uncertainty.columns import Columns
from qdist.uncertainty.evidence import Measured

StateAt = Callable[[np.ndarray], Mps]

_FEW_SHOTS = 8
_PRECISE = 0.02


def measure(
    shots: KeptShots, columns: Columns, *, with_design: bool = True, state_at: StateAt | None = None
) -> Measured:
    """As `estimate` would, with its bars in parts. Its `design` takes as long again.

    A model's `state_at` each row of conditions lets few shots check a purity of many sites.
    """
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
    found = Measured(np.nan_to_num(plain.value), noise, calibration, drift, design, least)
    if state_at:
        _look_along_model(found, shots, columns, state_at)
    return found


def _look_along_model(found: Measured, shots: KeptShots, columns: Columns, state_at: StateAt) -> None:
    """Replaces the purities of many sites that pairs of shots measure worse than the model's directions do."""
    wide = [(column, item) for column, item in columns.wide_entropies if (found.noise[:, column] > _PRECISE**2).any()]
    for row, records in enumerate(shots.records if wide else []):
        whole, state = ManySites(columns.space, records), state_at(shots.conditions[row])
        for column, item in wide:
            if not (along := whole.purity_along(state, item.sites)):
                continue
            # The weight that those directions leave over could be one more pure state, which they would not see.
            purity, noise, unseen = *along, ((1 - min(along[0], 1) ** 0.5) ** 2 / 3) ** 2
            if noise + unseen < found.noise[row, column] / 4:
                for array, value in zip(found, (purity, noise, unseen, 0, noise, 0), strict=True):
                    array[row, column] = value


def _design(shots: KeptShots, estimator: ShadowEstimator, columns: Columns) -> np.ndarray:
    """The noise of the same settings with random outcomes. Other POVMs have no settings, only a number of shots."""
    if not columns.space.has_bits:
        return np.outer([1 / len(records) for records in shots.records], np.ones(len(columns.traits.low)))
    rng, found = stream(0, Stream.NOISE), []
    for records in shots.records:
        flips = rng.integers(2, size=records.shape, dtype=np.uint8)
        found.append(estimator(records ^ (flips & (records != MISSING))))
    return _variance(columns.flat(stack(found)))


def _variance(estimate: Estimate) -> np.ndarray:
    return np.where(np.isfinite(estimate.value), estimate.variance.clip(1e-24), np.inf)
