"""Columns of a table of counts that belong to a row, and not to the state: its index, its relative frequency.

A condition is set before the shots are taken, so it is the same in all rows of one histogram.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qdist.errors import QdistError
from qdist.formats.bookkeeping import cannot_tell, counts_up, sounds_like_bookkeeping
from qdist.formats.histograms import histogram_numbers
from qdist.formats.rows import Rows, codes_of

_MANY_ROWS = 50


@dataclass(frozen=True)
class RowColumns:
    """Judges the `names` among a table's first rows."""

    rows: Rows
    names: Sequence[str]
    settings: np.ndarray
    outcomes: np.ndarray
    """Like `settings`, a code for each row."""
    counts: np.ndarray
    is_whole: bool
    """Whether these are all its rows. If not, the last histogram may be cut short."""

    @cached_property
    def varying(self) -> dict[str, np.ndarray]:
        codes = {name: self.rows.codes(name) for name in self.names}
        return {name: column for name, column in codes.items() if column.any()}

    def bookkeeping(self) -> list[str]:
        """Those to leave out. Where the rows cannot tell, the user is asked."""
        found = [name for name in self.varying if self._is_own_frequency(name)]
        found += [name for name in self.varying if name not in found and self._is_row_number(name, found)]
        # Columns that divide the rows alike stand or fall together.
        alike: dict[bytes, list[str]] = {}
        for name in (name for name in self.varying if name not in found):
            alike.setdefault(self.varying[name].tobytes(), []).append(name)
        for names in sorted(alike.values(), key=lambda names: -self.varying[names[0]].max()):
            if not self._cuts_histograms(names[0], [*found, *names]):
                continue
            for name in names:
                if not sounds_like_bookkeeping(self.rows, name):
                    raise self._unclear(name, found)
            found += names
        return found

    def require_one_shot_a_row(self, conditions: Sequence[str] | None) -> None:
        """A table without `count` must hold no column that may be the counts under another name."""
        states = self._grouping([name for name in self.names if name not in (conditions or ())])
        # A table of single shots repeats itself, or is long; a histogram is neither.
        like_shots = self._repeats(states) or len(states) > _MANY_ROWS * (states.max() + 1)
        for name in (name for name in self.names if name not in (conditions or ())):
            values = self.rows.numbers(name)
            if np.isnan(values).mean() > 0.5 or (name in self.varying and self._is_row_number(name, [])):
                continue
            fixed_by_state = codes_of(states, self.rows.codes(name)).max() == states.max()
            may_count = (values >= 0).all() and ((values % 1 == 0).all() or values.max() <= 1)
            if conditions is None or (may_count and not (fixed_by_state and like_shots)):
                raise QdistError(
                    f"{self.rows.where(0)}: there is no column 'count', and numbers under {name!r:.40}; give "
                    f"count={name:.40} if they count the shots, or count=none if each row is one shot."
                )

    def _grouping(self, without: Sequence[str]) -> np.ndarray:
        """A code for rows that agree in all the other columns."""
        distinct = {codes.tobytes(): codes for name, codes in self.varying.items() if name not in without}
        return codes_of(np.zeros(len(self.counts), int), *distinct.values())

    def _repeats(self, groups: np.ndarray) -> bool:
        """Whether a group has one outcome of one setting twice, and so is more than one histogram."""
        return bool(codes_of(groups, self.settings, self.outcomes).max() + 1 < len(groups))

    @cached_property
    def _blocks(self) -> np.ndarray:
        return histogram_numbers(self.settings, self.outcomes)

    def _is_own_frequency(self, name: str) -> bool:
        """Whether it is count / total, or that in percent, to the digits shown."""
        bare = Rows({name: [cell.removesuffix("%").strip() for cell in self.rows[name]]}, self.rows.where)
        values = bare.numbers(name)
        if not ((values >= 0) & (values <= 100)).all():
            return False
        if codes_of(self._blocks, self.varying[name]).max() == self._blocks.max():
            return False
        decimals = np.array([len(re.split("[.,]", cell)[-1]) * (not cell.isdecimal()) for cell in bare[name]])
        rounding = np.maximum(0.501 * 10.0 ** -decimals.max(), 0.005 * values)
        others = self._grouping([name, *(other for other in self.varying if self._is_distinct(other))])
        for groups in (self._blocks, codes_of(others, self.settings), others, self.settings, 0 * others):
            share = self.counts / np.bincount(groups, self.counts).clip(1)[groups]
            checked = np.ones(len(groups), bool) if self.is_whole else groups != groups[-1]
            for scale in (1, 100) if decimals.max() else (100,):
                if checked.any() and (np.abs(values - scale * share) <= rounding)[checked].all():
                    return True
        return False

    def _is_distinct(self, name: str) -> bool:
        return bool(self.varying[name].max() + 1 == len(self.counts))

    def _is_row_number(self, name: str, found: Sequence[str]) -> bool:
        values = self.rows.numbers(name)
        if not (values % 1 == 0).all():
            return False
        named, steps = sounds_like_bookkeeping(self.rows, name), np.diff(values)
        restarts = values[1:] == values.min()
        runs = np.append(0, np.cumsum(steps != 1))
        starts_again = restarts.any() and ((steps == 1) | restarts).all() and (steps == 1).mean() >= 0.5
        if not (starts_again or (self._is_distinct(name) and (named or counts_up(values)))):
            return False
        if (self.counts == 1).all():  # `shots` or `total` may be the counts themselves, but then does not count up
            return (named and (steps > 0).mean() >= 0.5 and values.min() <= 1) or len(values) >= _MANY_ROWS
        # A sweep that recorded one outcome at each step counts up too. Its rows repeat, or have equal counts.
        groups = codes_of(self._grouping([name, *found]), runs * starts_again)
        like_sweep = self._repeats(groups)
        if named:
            return not like_sweep or self._blocks.max() + 1 <= len(values) / 2
        is_first = name == next(iter(self.rows.columns))
        if np.ptp(self.counts) == 0 and is_first and not like_sweep:
            raise self._unclear(name, found)
        return bool(np.ptp(self.counts)) and not like_sweep and (is_first or len(values) >= 4)

    def _cuts_histograms(self, name: str, without: Sequence[str]) -> bool:
        """Whether it would break what look like whole histograms into unequal pieces, or into single shots."""
        whole = codes_of(self._grouping(without), self.settings)
        pieces = codes_of(whole, self.varying[name])
        if self.counts.mean() < 2:
            return len(pieces) >= _MANY_ROWS and self.varying[name].max() > len(pieces) / 2
        totals = np.bincount(pieces, self.counts)
        if pieces.max() == whole.max() or not np.ptp(totals):
            return False
        entries = codes_of(pieces, self.outcomes).max() + 1
        if entries == codes_of(whole, self.outcomes).max() + 1:  # the pieces of a histogram share no outcome
            return True
        # Real jobs may show one or two outcomes each, but hardly with very unequal numbers of shots as well.
        are_rows = len(totals) > 0.6 * len(pieces) and totals.max() > 2 * totals.min()
        are_like_rows = entries < min(len(pieces), 3 * len(totals)) and totals.max() > 5 * totals.min()
        return bool(self.outcomes.any() and (are_rows or are_like_rows))

    def _unclear(self, name: str, found: Sequence[str]) -> QdistError:
        others = [n for n in self.names if n not in (name, *found) and not np.isnan(self.rows.numbers(n)).any()]
        why = "changes from row to row of what looks like one state's counts"
        return cannot_tell(self.rows.where(int((self.varying[name] > 0).argmax())), name, why, others)
