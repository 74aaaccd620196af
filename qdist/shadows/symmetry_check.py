"""Whether shots contradict a symmetry that was declared for them."""

from collections.abc import Iterable
from functools import reduce
from operator import add

import numpy as np
from scipy.special import chdtrc, ndtr

from qdist.errors import QdistError
from qdist.moments.base import Moments
from qdist.moments.regression import FittedMoments
from qdist.moments.tables import CountedMoments
from qdist.properties.asked import Properties
from qdist.properties.entropy import Entropy
from qdist.schema.pauli import LETTERS
from qdist.schema.space import RecordSpace
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.many_sites import ManySites

_CHANCE = 1e-7
"""Of refusing data that have the symmetry."""
_MOST_TOKENS = 1 << 20  # in local bases
_FEWEST = 10  # shots, for a mean to be near enough Gaussian


def symmetry_estimator(space: RecordSpace) -> ShadowEstimator | None:
    """What tallies the shots for `check_symmetries`, if there is anything to check."""
    if not {"su2", "time-reversal"} & set(space.symmetries) or space.alphabet or space.sites < 2:
        return None
    edges = space.geometry.edges or tuple((i, i + 1) for i in range(space.sites - 1))
    return ShadowEstimator(space, Properties(tuple(map(Entropy, edges[: 2 * space.sites]))), checked=False)


def site_and_edge_moments(estimator: ShadowEstimator, shots: Iterable[np.ndarray]) -> tuple[Moments, Moments]:
    """Of one state's shots, for an estimator whose tables are those of the edges."""
    space, edges = estimator.space, np.array(estimator.properties.tables)
    if space.has_local_bases:
        gathered = ManySites(space, next(iter(shots))[: _MOST_TOKENS // space.sites]).shots(range(space.sites))
        return FittedMoments(np.arange(space.sites)[:, None], gathered), FittedMoments(edges, gathered)
    tally = reduce(add, map(estimator.tally, shots))
    return estimator.singles(tally), CountedMoments.of(np.concatenate(tally.tables), estimator.frame, edges)


def check_symmetries(estimator: ShadowEstimator, states: Iterable[Iterable[np.ndarray]]) -> None:
    """Both make every Bloch vector 0. `su2` also makes ⟨σ_a σ_b⟩ of an edge 0 for a ≠ b, and the same for all a = b."""
    space, one = estimator.space, np.eye(16)
    symmetry = "su2" if "su2" in space.symmetries else "time-reversal"
    on_edges = {f"{LETTERS[a]}{{0}} {LETTERS[b]}{{1}}": one[4 * a + b] for a in (1, 2, 3) for b in (1, 2, 3) if a != b}
    on_edges |= {"X{0} X{1} - Y{0} Y{1}": one[5] - one[10], "Y{0} Y{1} - Z{0} Z{1}": one[10] - one[15]}
    squares, count, worst = 0.0, 0, (0.0, "")
    for condition, shots in enumerate(states):
        singles, pairs = site_and_edge_moments(estimator, shots)
        tests = [(singles, f"{LETTERS[a]}{{0}}", np.eye(4)[a]) for a in (1, 2, 3)]
        if symmetry == "su2":
            tests += [(pairs, name, weights) for name, weights in on_edges.items()]
        for moments, name, weights in tests:
            values, errors, _ = moments.mean(weights)
            # Under the symmetry a mean is 0, and its scatter is that of the shots about 0.
            errors = np.hypot(errors, values / np.sqrt(fewest := moments.strings.shots[:, weights != 0].min(1).clip(1)))
            scores = np.where(fewest >= _FEWEST, np.abs(values) / errors.clip(1e-300), 0)
            squares, count, at = squares + scores @ scores, count + int((fewest >= _FEWEST).sum()), scores.argmax()
            said = (
                f"in condition {condition}, ⟨{name.format(*moments.sites[at])}⟩ = {values[at]:.3f} ± {errors[at]:.3f}"
            )
            worst = max(worst, (scores[at], said))
    # The tests share shots, which at most doubles the variance of their sum.
    if count and min(2 * count * ndtr(-worst[0]), chdtrc(count / 2, squares / 2)) < _CHANCE:
        raise QdistError(
            f"the shots contradict the symmetry {symmetry}: {worst[1]}, where it must be 0; leave it out or, if the "
            "readout favours one outcome, give --calibration."
        )
