"""What the estimator keeps of some shots."""

from dataclasses import dataclass

import numpy as np

from qdist.moments.base import StringSums


@dataclass(frozen=True)
class Tally:
    """Sums over some shots of one state."""

    shots: int
    singles: np.ndarray
    """Token counts (L, T)."""
    tables: tuple[np.ndarray, ...]
    """Joint token counts: of pairs (P, T, T), or of each subsystem (1, T, …, T)."""
    sums: tuple[np.ndarray, ...]
    """`Terms.sums` of the observables, if there are any."""

    @property
    def strings(self) -> StringSums:
        """Of the observables' terms."""
        return StringSums(*self.sums[0])

    def __add__(self, other: "Tally") -> "Tally":
        return self._combined(other, np.add)

    def __sub__(self, other: "Tally") -> "Tally":
        return self._combined(other, np.subtract)

    def absorb(self, other: "Tally") -> "Tally":
        """The sum, in this tally's own memory, which uses it up."""
        for mine, theirs in zip(self._arrays, other._arrays, strict=True):
            mine += theirs
        return Tally(self.shots + other.shots, self.singles, self.tables, self.sums)

    @property
    def _arrays(self) -> tuple[np.ndarray, ...]:
        return self.singles, *self.tables, *self.sums

    def _combined(self, other: "Tally", how: np.ufunc) -> "Tally":
        tables, sums = tuple(map(how, self.tables, other.tables)), tuple(map(how, self.sums, other.sums))
        return Tally(int(how(self.shots, other.shots)), how(self.singles, other.singles), tables, sums)
