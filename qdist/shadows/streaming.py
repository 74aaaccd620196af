"""Feeding blocks of many states to the estimator."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TypeVar

from qdist.shadows.estimator import ShadowEstimator, Tally
from qdist.shadows.groups import GroupTallies
from qdist.shadows.properties import Estimates

T = TypeVar("T", Tally, GroupTallies)


def total_each(tallies: Iterable[tuple[int, T]], shots: Sequence[int]) -> Iterator[tuple[int, T]]:
    """Each condition's whole tally, as soon as all its `shots` are in. Only unfinished tallies are kept."""
    open_tallies: dict[int, T] = {}
    for condition, tally in tallies:
        if condition in open_tallies:
            tally = open_tallies.pop(condition) + tally
        if tally.shots < shots[condition]:
            open_tallies[condition] = tally
        else:
            yield condition, tally


def estimate_each(
    estimator: ShadowEstimator, tallies: Iterable[tuple[int, Tally]], shots: Sequence[int]
) -> Iterator[tuple[int, Estimates]]:
    return ((condition, estimator.finish(tally)) for condition, tally in total_each(tallies, shots))
