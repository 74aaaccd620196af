"""Adding up the tallies of many states as they come."""

from collections.abc import Iterable, Iterator, Sequence

from qdist.shadows.tally import Tally


class Totals:
    """Only unfinished tallies are kept."""

    def __init__(self, shots: Sequence[int]) -> None:
        self.shots = shots
        self.unfinished: dict[int, Tally] = {}

    def add(self, tallies: Iterable[tuple[int, Tally]]) -> Iterator[tuple[int, Tally]]:
        """Gives each condition's whole tally, as soon as all its shots are in. It uses the parts up."""
        for condition, tally in tallies:
            if condition in self.unfinished:
                tally = self.unfinished.pop(condition).absorb(tally)
            if tally.shots < self.shots[condition]:
                self.unfinished[condition] = tally
            else:
                yield condition, tally
