"""Feeding blocks of many states to the estimator."""

from collections.abc import Iterable, Iterator, Sequence

from qdist.shadows.estimator import ShadowEstimator, Tally
from qdist.shadows.properties import Estimates


def estimate_each(
    estimator: ShadowEstimator, tallies: Iterable[tuple[int, Tally]], shots: Sequence[int]
) -> Iterator[tuple[int, Estimates]]:
    """Each condition's estimates, as soon as all its `shots` are in. Only unfinished tallies are kept."""
    open_tallies: dict[int, Tally] = {}
    for condition, tally in tallies:
        if condition in open_tallies:
            tally = open_tallies.pop(condition) + tally
        if tally.shots < shots[condition]:
            open_tallies[condition] = tally
        else:
            yield condition, estimator.finish(tally)
