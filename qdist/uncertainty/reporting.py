"""The last rules that a prediction's bars obey."""

from dataclasses import replace

import numpy as np

from qdist.schema.estimate import Estimate, Estimates
from qdist.uncertainty.checking import Checked
from qdist.uncertainty.columns import Traits
from qdist.uncertainty.evidence import Measured

_BESIDE_ESTIMATE, _BESIDE_ONE_STATES = 1.18, 1.07
"""The most that a measured condition's bar may be, in units of its shots' own. `estimate` of a single state has its
test shots too."""


def no_wider_than(shots: Measured, found: Checked, traits: Traits, *, is_one_state: bool) -> Checked:
    """Than the bar of a value's own `shots`. One that they barely measure gets just that bar."""
    factor = _BESIDE_ONE_STATES if is_one_state else _BESIDE_ESTIMATE
    # An entropy's bar is its purity's over that purity, which is not quite the same in the two.
    ratios = np.where(traits.is_purity, found.value.clip(traits.low) / shots.value.clip(traits.low).clip(1e-9), 1)
    most = (factor * np.minimum(ratios, 1)) ** 2 * shots.variance
    variance = np.where(found.is_checked | np.isinf(most), np.minimum(found.variance, most), most)
    return found._replace(variance=variance, is_checked=found.is_checked | np.isfinite(most))


def widened(found: Checked, own: np.ndarray, novelty: np.ndarray, half_ranges: np.ndarray) -> Checked:
    """Bars that grow with each row's `novelty` (Q,). At 1 no shot speaks, and the model's `own` value stands."""
    novelty = novelty[:, None]
    ignorance = novelty**6
    variance = found.variance * (1 + 8 * novelty) + (ignorance * half_ranges) ** 2
    value = found.value + ignorance * (own - found.value)
    return Checked(value, variance, found.spread, found.is_checked & (novelty < 1))


def reported(estimates: Estimates, bounds: dict[str, np.ndarray], undetermined: dict[str, np.ndarray]) -> Estimates:
    """An unchecked value has half its range for a bar, and none has more. The `undetermined` are NaN."""
    found = {}
    for name, estimate in estimates.items():
        half_range = (bounds[name][1] - bounds[name][0]) / 2
        is_known = ~undetermined.get(name, np.False_) & np.isfinite(estimate.value)
        checked = ((estimate.fields["checked"] & (estimate.error < half_range)) | (half_range == 0)) & is_known
        error = np.where(checked, np.minimum(estimate.error, half_range), half_range)
        arrays = replace(estimate, error=error, spread=np.minimum(estimate.fields["spread"], half_range)).fields
        found[name] = Estimate(
            **{key: np.where(is_known, array, np.nan) for key, array in arrays.items()} | {"checked": checked}
        )
    return found
