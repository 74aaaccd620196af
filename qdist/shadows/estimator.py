"""The shadow estimator. Shots go into tallies that add, so they stream in constant memory and workers merge."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qdist.errors import QdistError
from qdist.schema.space import RecordSpace
from qdist.shadows import refusals
from qdist.shadows.counting import all_pairs, site_and_pair_counts, site_counts
from qdist.shadows.frames import Estimator, Frame, make_frame
from qdist.shadows.moments import Moments, Quantity, renyi2, strings_within
from qdist.shadows.observables import Terms
from qdist.shadows.properties import Estimates, Properties, density_weights
from qdist.shadows.tally import Tally

_CORRELATION = np.diag([0, 1, 1, 1]).ravel() / 3
_PAIRS_AT_ONCE = 1024  # their moments stay in the cache
_OF_SITES = "site_"

Columns = Estimates
"""Estimates as flat lists. Those of pairs follow the estimator's `pairs`, and those of sites are named site_NAME."""


class Table(NamedTuple):
    """Some rows of one of a tally's tables, and the quantities that follow from them, by name."""

    number: int | None
    """None for the single sites."""
    rows: slice
    moments: Moments
    quantities: list[tuple[str, Quantity]]

    def counts(self, tally: Tally) -> np.ndarray:
        """The same rows (B, T^k) of another tally."""
        table = tally.singles if self.number is None else tally.tables[self.number]
        return table[self.rows].reshape(self.moments.table.shape)


@dataclass(frozen=True, eq=False)
class ShadowEstimator:
    space: RecordSpace
    properties: Properties = Properties()  # noqa: RUF009 (it is frozen)
    estimator: Estimator = "matching"
    checked: bool = True
    """Whether to refuse a measurement that does not suit the properties or the estimator."""
    only_pairs: np.ndarray | None = None
    """(P, 2), in place of all pairs."""
    exact_readout: bool = False
    """Whether to leave the calibration's uncertainty out of the errors."""

    def __post_init__(self) -> None:
        if not self.checked:
            return
        povm = self.space.povm
        if povm.basis is not None and self.estimator == "inverse":
            raise QdistError(f"estimator=inverse needs uniformly random bases, not the {povm}; leave it out.")
        refusals.require_measurable(self.space, self.properties, self.frame)

    @cached_property
    def frame(self) -> Frame:
        frame = make_frame(self.space, self.estimator)
        return replace(frame, covariance=None) if self.exact_readout else frame

    @cached_property
    def pairs(self) -> np.ndarray:
        return all_pairs(self.space.sites) if self.only_pairs is None else self.only_pairs

    @cached_property
    def terms(self) -> Terms:
        return Terms.of(self.properties.observables)

    @property
    def cells(self) -> int:
        """About how many numbers a tally has."""
        kinds = self.space.tokens + 1
        if self.properties.all_pairs:
            return len(self.pairs) * kinds**2
        return sum(kinds ** len(sites) for sites in self.properties.tables) + 5 * len(self.terms.coefficients)

    def tally(self, records: np.ndarray) -> Tally:
        """The statistics of shots (M, L)."""
        kinds, symbols = self.space.tokens + 1, self._symbols(records)
        if self.properties.all_pairs:
            singles, pairs = site_and_pair_counts(symbols, kinds, self.pairs)
            return Tally(len(records), singles, (pairs,), ())
        singles = site_counts(symbols, kinds)
        tables = tuple(_joint_counts(symbols, sites, kinds) for sites in self.properties.tables)
        sums = self.terms.sums(symbols, self.frame) if self.properties.observables else ()
        return Tally(len(records), singles, tables, sums)

    def finish(self, tally: Tally, shots: Iterable[np.ndarray]) -> Estimates:
        """The properties of one state, each with its standard error.

        `shots` gives the tallied records again, or a random part of them. It is read only for a sum of terms.
        """
        return self.arranged([self.columns(tally, shots)])

    def __call__(self, records: np.ndarray) -> Estimates:
        return self.finish(self.tally(records), [records])

    def columns(self, tally: Tally, shots: Iterable[np.ndarray]) -> Columns:
        """As `finish`, but flat. With no `shots`, the errors of observables take their terms as independent."""
        if self.checked and self.estimator == "inverse" and self.space.povm.is_pauli:
            refusals.require_uniform_bases(tally.singles, self.frame)
        if self.checked and self.space.readout and self.space.readout.is_lossy:
            refusals.require_lost_shots(tally.singles, self.space.readout)
        parts = [self._observables(tally, shots)] if self.properties.observables else []
        for table in self.tables(tally):
            parts += [{name: found.value, f"{name}_error": found.error} for name, found in table.quantities]
        return joined(parts)

    def arranged(self, pieces: Sequence[Columns]) -> Estimates:
        """From the columns of all `pieces`, in order. Pairs become matrices, with single sites on the diagonal."""
        if not self.properties.all_pairs:
            return joined(pieces)
        sites, (i, j) = self.space.sites, self.pairs.T
        one_site = [name for name in pieces[0] if name.startswith(f"{_OF_SITES}one_site")]
        found = {name.removeprefix(_OF_SITES): pieces[0][name] for name in one_site}
        for name in pieces[0]:
            if not name.startswith(_OF_SITES):
                found[name] = matrix = np.empty((sites, sites))
                matrix[i, j] = matrix[j, i] = np.concatenate([piece[name] for piece in pieces])
                np.fill_diagonal(matrix, pieces[0].get(_OF_SITES + name, 0 if name.endswith("_error") else 1))
        return found

    def pieces(self, cells: int) -> "list[ShadowEstimator]":
        """Unchecked estimators that share this one's work, so that the tables of each have about so many cells."""
        kinds, asked, whole = self.space.tokens + 1, self.properties, replace(self, checked=False)
        if asked.all_pairs:
            count = max(1, -(-self.cells // cells))
            return [replace(whole, only_pairs=pairs) for pairs in np.array_split(self.pairs, count)]
        most = max(1, cells // kinds ** max(map(len, asked.tables), default=0))
        return [replace(whole, properties=part) for part in asked.split(most)]

    def tables(self, tally: Tally) -> Iterator[Table]:
        """All that is asked for, but for the observables."""
        return self._of_pairs(tally) if self.properties.all_pairs else self._of_subsystems(tally)

    def singles(self, tally: Tally) -> Moments:
        return Moments.of(tally.singles, self.frame, np.arange(self.space.sites))

    def covariances(self, total: Tally, records: np.ndarray) -> np.ndarray:
        """What these of the `total`'s shots add to each observable's variance, because its terms share them."""
        return self.terms.covariances(self._symbols(records), self.frame, total.strings)

    def pair_paulis(self, tally: Tally) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4) from a tally of all pairs; 0 where no shot tells."""
        singles, (i, j) = self.singles(tally).strings.means, self.pairs.T
        paulis = np.einsum("ia,jb->ijab", singles, singles)
        paulis[i, j] = Moments.of(tally.tables[0], self.frame, self.pairs).strings.means.reshape(-1, 4, 4)
        paulis[j, i] = paulis[i, j].swapaxes(1, 2)
        return paulis

    def require_determined(self, estimates: Estimates) -> None:
        refusals.require_determined(self.properties, estimates)

    def _symbols(self, records: np.ndarray) -> np.ndarray:
        """The missing token becomes the last."""
        return np.minimum(records, np.uint8(self.space.tokens))

    def _observables(self, tally: Tally, shots: Iterable[np.ndarray]) -> Columns:
        terms, strings = self.terms, tally.strings
        covariance, seen = np.zeros(len(self.properties.observables)), 0
        for records in shots if terms.covary else ():
            covariance += self.covariances(tally, records)
            seen += len(records)
        variance = terms.by_observable(terms.slopes**2 * strings.variance) + covariance * tally.shots / max(seen, 1)
        variance = variance.clip(0) + terms.by_observable(terms.slopes**2 * strings.unseen)
        if self.frame.covariance is not None:
            bloch = self.singles(tally).strings.means[:, 1:]
            variance += terms.calibration_variance(strings, tally.sums[1], bloch, self.frame)
        values = terms.values(strings)
        return {"observables": values, "observables_error": np.where(np.isnan(values), np.nan, np.sqrt(variance))}

    def _of_pairs(self, tally: Tally) -> Iterator[Table]:
        povm, singles = self.space.povm, self.singles(tally)
        axes = None if povm.basis is None else povm.axes(self.space.sites)
        of_sites = _purities(singles) if axes is None else [("one_site", singles.mean(np.eye(4)[axes]))]
        yield Table(None, slice(None), singles, [(_OF_SITES + name, found) for name, found in of_sites])
        for start in range(0, max(1, len(self.pairs)), _PAIRS_AT_ONCE):
            rows = slice(start, start + _PAIRS_AT_ONCE)
            moments = Moments.of(tally.tables[0][rows], self.frame, self.pairs[rows])
            if axes is None:
                quantities = [("correlation", moments.mean(_CORRELATION)), *_purities(moments)]
            else:
                quantities = [("two_site", moments.mean(np.eye(16)[axes[moments.sites] @ [4, 1]]))]
            yield Table(0, rows, moments, quantities)

    def _of_subsystems(self, tally: Tally) -> Iterator[Table]:
        asked = self.properties
        numbers = {sites: number for number, sites in enumerate(asked.tables)}

        def table_of(sites: tuple[int, ...]) -> Table:
            return Table(numbers[sites], slice(None), Moments.of(tally.tables[numbers[sites]], self.frame, sites), [])

        for sites in asked.subsystems:
            table = table_of(sites)
            yield table._replace(quantities=[("entropies", renyi2(table.moments.purity(), len(sites)))])
        for first, second in asked.mutual:
            table = table_of(both := first + second)
            information = table.moments.information(strings_within(both, first), strings_within(both, second))
            yield table._replace(quantities=[("mutual_information", information)])
        for sites in asked.densities:
            table = table_of(sites)
            entries = [("density_entries", table.moments.mean(row)) for row in density_weights(len(sites))]
            yield table._replace(quantities=entries)
        for target in asked.targets:
            table = table_of(target.sites)
            yield table._replace(quantities=[("fidelities", table.moments.mean(np.array(target.weights)))])


def joined(parts: Iterable[Columns]) -> Columns:
    """End to end, by name."""
    listed = defaultdict(list)
    for part in parts:
        for name, values in part.items():
            listed[name].append(values)
    return {name: np.concatenate(arrays) for name, arrays in listed.items()}


def _purities(moments: Moments) -> list[tuple[str, Quantity]]:
    purity = moments.purity()
    return [("renyi2", renyi2(purity, moments.sites.shape[1])), ("purity", purity)]


def _joint_counts(symbols: np.ndarray, sites: tuple[int, ...], kinds: int) -> np.ndarray:
    shape = (kinds,) * len(sites)
    cells = np.ravel_multi_index(tuple(symbols[:, site] for site in sites), shape)
    return np.bincount(cells, minlength=kinds ** len(sites)).reshape(1, *shape)
