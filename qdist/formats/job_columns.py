"""Which columns that go with whole histograms, or whole files, are conditions of the state.

A sweep measures the same settings at each of its values. A job's wall time or number goes with one job, so it would
leave each "state" a few settings of its own, or part jobs whose counts agree.
"""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from qdist.errors import QdistError
from qdist.formats.bookkeeping import cannot_tell, counts_up, is_swept, sounds_like_bookkeeping
from qdist.formats.rows import UNNAMED, Rows, codes_of
from qdist.formats.spool import Shots, bases_in, chunks
from qdist.formats.strings import runs_of
from qdist.schema.geometry import place_in_name

if TYPE_CHECKING:
    import pandas as pd

_CHANCE = 1e-3
"""Of taking jobs of one state for different ones."""


@dataclass(frozen=True)
class JobColumns:
    """Judges the columns of `rows`, which has a row for each of the `parts`: shots that agree in every column."""

    rows: Rows
    parts: Sequence[Shots]
    is_pauli: bool
    apart: np.ndarray
    """A code for each part; those that differ in it are different states already."""
    stated: Collection[str] = ()
    """The columns that come from a table of conditions."""
    files: np.ndarray | None = None
    """Each part's file, if files without conditions are a state each."""

    def conditions(self) -> list[str]:
        """The names of those that are. Where the data cannot tell, the user is asked."""
        rows = self.rows
        books = [name for name in rows.columns if sounds_like_bookkeeping(rows, name)]
        kept = [name for name in rows.columns if name not in books and self._is_condition_by_looks(name)]
        if not set(kept) & set(self.stated):  # a table of conditions holds some, whatever they are called
            kept += [n for n in books if n in self.stated and n in self.values and not n.startswith(UNNAMED)]
        kept = [name for name in kept if name in self.stated or not self._names_the_setting(name)]
        self._require_like_an_experiment(kept)
        unsure = [name for name in books if name not in kept and self.codes[name].any()]
        for name in sorted(unsure, key=lambda name: (name not in self.values, self.codes[name].max())):
            if self._is_condition_after_all(name, kept):
                kept.append(name)
        for name in rows.columns:
            if name not in (*books, *self.values) and self.codes[name].any():
                self._require_idle_text(name, kept)
        return [name for name in rows.columns if name in kept]

    @cached_property
    def values(self) -> dict[str, np.ndarray]:
        """Of the columns that can be read."""
        values = {}
        for name in self.rows.columns:
            try:
                values[name] = self.rows.quantities(name)[0]
            except QdistError:
                if np.isfinite(self.rows.numbers(name)).all():  # such as 1,250, which is a number but which one?
                    raise
        return values

    @cached_property
    def codes(self) -> dict[str, np.ndarray]:
        return {n: codes_of(self.values[n]) if n in self.values else self.rows.codes(n) for n in self.rows.columns}

    @cached_property
    def bases(self) -> np.ndarray:
        """Whether each part ever measures each site in X, Y and Z (parts, 3, L)."""
        if not self.is_pauli:
            return np.ones((len(self.parts), 3, 1), bool)
        return np.array([bases_in([part]) for part in self.parts])

    def _is_condition_by_looks(self, name: str) -> bool:
        """Any readable column that varies. One that does not, only if it is a plain number that was put on show."""
        if name not in self.values:
            return False
        on_show = name not in self.rows.nested and np.isfinite(self.rows.numbers(name)).all()
        return bool(self.codes[name].any() or on_show or name in self.stated)

    def _states(self, names: Sequence[str]) -> np.ndarray:
        return codes_of(self.apart, *(self.codes[name] for name in names))

    def _states_or_files(self, kept: Sequence[str]) -> np.ndarray:
        return self._states(kept) if kept or self.files is None else codes_of(self.apart, self.files)

    def _settings_of(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """A code for the bases that each state has, and whether they are a single setting."""
        bases = np.zeros((states.max() + 1, *self.bases.shape[1:]), bool)
        np.logical_or.at(bases, states, self.bases)
        return codes_of(np.array([own.tobytes() for own in bases], object)), bases.sum(1).max(1) == 1

    def _are_fragments(self, states: np.ndarray) -> bool:
        """Whether these states look like pieces of an experiment: unlike in their settings, and small or uneven."""
        settings, single = self._settings_of(states)
        if np.bincount(settings).max() > 2 / 3 * len(settings):
            return False
        shots = np.bincount(states, [len(part) for part in self.parts])
        return bool(single.mean() > 0.5 or (len(shots) >= 4 and shots.max() > 1.9 * shots.min()))

    def _names_the_setting(self, name: str) -> bool:
        """Whether it has one value for each setting, as a circuit's name or number has."""
        codes = self.codes[name]
        if not codes.any() or (codes.max() == 1 and len(codes) < 4):
            return False
        settings, single = self._settings_of(np.arange(len(codes)))
        return bool(single.all() and np.array_equal(settings, codes))

    def _require_like_an_experiment(self, kept: list[str]) -> None:
        doubtful = [name for name in kept if self.codes[name].any() and not place_in_name(name)[1]]
        if not doubtful:
            return
        states = self._states(kept)
        name = max(reversed(doubtful), key=lambda name: (not is_swept(self.values[name]), self.codes[name].max()))
        others = [other for other in kept if other != name]
        if [other for other in kept if other in self.stated] == [name]:
            return
        if self._are_fragments(states):
            raise self._unclear(name, "would make states of jobs with different settings, as a wall time would", others)
        # A job may have a start and an end as well as a duration; many such columns are random couplings.
        twins = [other for other in doubtful if np.array_equal(self.codes[other], self.codes[name])]
        if len(twins) <= 3 and all(_looks_measured(self.values[twin]) for twin in twins):
            others = [other for other in kept if other not in twins]
        without = self._states(others)
        if states.max() > without.max() and _looks_measured(self.values[name]) and self._agree(without, states):
            raise self._unclear(name, "is irregular, as a wall time is, and the counts do not depend on it", others)

    def _is_condition_after_all(self, name: str, kept: list[str]) -> bool:
        """For a column that sounds like bookkeeping."""
        values, without = self.values.get(name), self._states(kept)
        states = codes_of(without, self.codes[name])
        numbered = values is not None and counts_up(values)
        swept = values is not None and is_swept(values) and not numbered
        if states.max() == without.max():
            return swept
        agree = self._agree(without, states)
        if agree and not swept:
            return False
        if not agree and (swept or numbered) and not self._are_fragments(states):
            return True
        by_file = self._states_or_files(kept)
        if codes_of(by_file, states).max() == by_file.max():
            return False
        raise self._unclear(name, "sounds like bookkeeping, but may tell states apart", kept)

    def _require_idle_text(self, name: str, kept: list[str]) -> None:
        states, codes = self._states_or_files(kept), self.codes[name]
        names_the_file = not kept and self.files is not None and codes_of(states, codes).max() == states.max()
        if names_the_file or self._names_the_setting(name):
            return
        try:
            self.rows.quantities(name)
        except QdistError as error:
            listed = ",".join(kept) if 0 < len(kept) < 8 else "" if kept else "none"
            raise QdistError(f"{str(error)[:-1]}, or leave that column out with columns={listed}.") from None

    def _agree(self, states: np.ndarray, pieces: np.ndarray) -> bool:
        """Whether the `pieces` of each state show the same counts in each setting, by Pearson's χ² test.

        Where outcomes hardly ever repeat, as on many qubits, the test is blind and the answer is no.
        """
        import pandas as pd
        from scipy.special import chdtrc

        tables = [_histogram(part, self.is_pauli) for part in self.parts]
        sizes = [len(table) for table in tables]
        table = pd.concat(tables).assign(state=np.repeat(states, sizes), piece=np.repeat(pieces, sizes))
        table = table.groupby(["state", "setting", "piece", "outcome"], as_index=False)["count"].sum()
        total = table["count"].sum()
        table = table[table.groupby(["state", "setting"])["piece"].transform("nunique") > 1]
        if table.empty:
            return self._are_fragments(pieces)

        def margin(*keys: str) -> np.ndarray:
            return table.groupby(["state", "setting", *keys])["count"].transform("sum").to_numpy()

        count, expected = table["count"].to_numpy(), margin("piece") * (margin("outcome") / margin())
        shapes = table.groupby(["state", "setting"])[["piece", "outcome"]].nunique()
        freedom = int((shapes - 1).prod(axis=1).sum())
        chi_square = (count**2 / expected).sum() - count.sum()
        tested = count[expected >= 5].sum() / (count.sum() if self._are_fragments(pieces) else total)
        return bool(tested > 0.5 and (not freedom or chdtrc(freedom, max(chi_square, 0)) > _CHANCE))

    def _unclear(self, name: str, why: str, others: Sequence[str]) -> QdistError:
        return cannot_tell(self.rows.where(int((self.codes[name] > 0).argmax())), name, why, others)


def _looks_measured(values: np.ndarray) -> bool:
    """Whether three or more values come in no order, or with more digits than someone would choose."""
    visited = values[np.sort(np.unique(values, return_index=True)[1])]
    if len(visited) < 3 or is_swept(np.sort(visited)):
        return False
    in_order = abs(np.sign(np.diff(visited)).sum()) == len(visited) - 1
    return not in_order or np.ptp(visited) < 1e-3 * abs(visited[0])


def _histogram(shots: Shots, is_pauli: bool) -> "pd.DataFrame":
    """`setting`, `outcome` and `count` of each run of equal shots, the first two as hashes."""
    import pandas as pd

    tables = []
    for records in chunks(shots):
        distinct, counts = runs_of(records)
        hashes = {
            name: pd.util.hash_array(np.array([row.tobytes() for row in tokens], object))
            for name, tokens in (("setting", distinct // 2 * is_pauli), ("outcome", distinct))
        }
        tables.append(pd.DataFrame(hashes | {"count": counts}))
    return pd.concat(tables)
