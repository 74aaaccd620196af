"""Adding up the tallies of many states as they come."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Generic, TypeVar

from qdist.shadows.estimator import Tally
from qdist.shadows.groups import GroupTallies

T = TypeVar("T", Tally, GroupTallies)


class Totals(Generic[T]):
    """Only unfinished tallies are kept."""

    def __init__(self, shots: Sequence[int]) -> None:
        self.shots = shots
        self.unfinished: dict[int, T] = {}

    def add(self, tallies: Iterable[tuple[int, T]]) -> Iterator[tuple[int, T]]:
        """Gives each condition's whole tally, as soon as all its shots are in."""
        for condition, tally in tallies:
            if condition in self.unfinished:
                tally = self.unfinished.pop(condition) + tally
            if tally.shots < self.shots[condition]:
                self.unfinished[condition] = tally
            else:
                yield condition, tally
