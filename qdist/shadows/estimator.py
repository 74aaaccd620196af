"""The shadow estimator. Shots go into tallies that add, so they stream in constant memory and workers merge."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import product
from typing import NamedTuple

import numpy as np

from qdist.errors import QdistError
from qdist.moments.base import Quantity, StringSums
from qdist.moments.frames import Estimator, Frame, make_frame
from qdist.moments.tables import CountedMoments
from qdist.mps.state import Mps
from qdist.properties.asked import Properties
from qdist.properties.base import MAX_COUNTED, Property
from qdist.properties.fidelity import Fidelity
from qdist.properties.observable import Observable
from qdist.properties.pairs import PairProperty, TwoSite, pair_properties
from qdist.properties.spatial import SpatialProperty
from qdist.schema.estimate import Estimate, Estimates, stack
from qdist.schema.space import RecordSpace
from qdist.shadows import local_bases, refusals
from qdist.shadows.counting import all_pairs, site_and_pair_counts, site_counts
from qdist.shadows.many_sites import ManySites
from qdist.shadows.observables import Terms
from qdist.shadows.spatial import SpatialShots
from qdist.shadows.tally import Tally

_PAIRS_AT_ONCE = 1024  # their moments stay in the cache
_OF_SITES = "site_"

Columns = Estimates
"""Estimates as flat lists. Those of pairs follow the estimator's `pairs`, and those of sites are named site_NAME."""


class Table(NamedTuple):
    """Some rows of one of a tally's tables, and the quantities that follow from them, by name."""

    number: int | None
    """None for the single sites."""
    rows: slice
    moments: CountedMoments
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
    random_settings: bool = False
    """As `Frame.random_settings`."""
    assistant: Mps | None = None
    """As `ManySites.assistant`."""

    def __post_init__(self) -> None:
        if not self.checked:
            return
        povm = self.space.povm
        if povm.basis is not None and self.estimator == "inverse":
            raise QdistError(f"estimator=inverse needs uniformly random bases, not the {povm}; leave it out.")
        if self.estimator == "inverse" and (povm.is_local or any(item.is_wide for item in self.properties.local)):
            raise QdistError(f"estimator=inverse is for a POVM and up to {MAX_COUNTED} sites; leave it out.")
        if self.estimator == "inverse" and self.properties.spatial:
            raise QdistError(f"estimator=inverse does not give {self.properties.spatial[0].wanted}; leave it out.")
        refusals.require_measurable(self.space, self.properties, self.frame)

    @cached_property
    def frame(self) -> Frame:
        frame = replace(make_frame(self.space.measurement, self.estimator), random_settings=self.random_settings)
        return replace(frame, covariance=None) if self.exact_readout else frame

    @cached_property
    def pairs(self) -> np.ndarray:
        return all_pairs(self.space.sites) if self.only_pairs is None else self.only_pairs

    @cached_property
    def of_pairs(self) -> list[PairProperty]:
        return pair_properties(self.space)

    @cached_property
    def nonlinear(self) -> set[str]:
        """The names of such results, and of their columns."""
        return {prefix + name for name in self.properties.nonlinear(self.space) for prefix in ("", _OF_SITES)}

    @cached_property
    def terms(self) -> Terms:
        return Terms.of(self.properties.observables)

    @cached_property
    def needs_shots(self) -> bool:
        """Whether `finish` reads them."""
        asked = self.properties
        return self.space.has_local_bases or self.terms.covary or any(map(_may_need_shots, asked.named))

    @property
    def cells(self) -> int:
        """About how many numbers a tally has."""
        kinds = self.space.tokens + 1
        if self.properties.all_pairs:
            return len(self.pairs) * kinds**2
        return sum(kinds ** len(sites) for sites in self.properties.tables) + 5 * len(self.terms.coefficients)

    def tally(self, records: np.ndarray) -> Tally:
        """The statistics of shots (M, L)."""
        if self.space.has_local_bases:
            return Tally(len(records), np.zeros(0), (), ())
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

        `shots` gives the tallied records again, or a random part of them. It is read only if it `needs_shots`.
        """
        return self.arranged([self.columns(tally, shots)])

    def __call__(self, records: np.ndarray) -> Estimates:
        return self.finish(self.tally(records), [records])

    def columns(self, tally: Tally, shots: Iterable[np.ndarray]) -> Columns:
        """As `finish`, but flat. With no `shots`, the errors of observables take their terms as independent."""
        if self.space.has_local_bases:
            return self._in_local_bases(self._gathered(shots))
        if self.checked and self.estimator == "inverse" and self.space.povm.is_pauli:
            refusals.require_uniform_bases(tally.singles, self.frame)
        if self.checked and self.space.readout and self.space.readout.is_lossy:
            refusals.require_lost_shots(tally.singles, self.space.readout)
        parts = [{Observable.name: self._observables(tally, shots)}] if self.properties.observables else []
        if self.properties.all_pairs and self.space.povm.basis and self.frame.covariance is None:
            return self._in_a_fixed_basis(tally)
        if self.properties.all_pairs:
            return joined(
                {name: quantity.estimate} for table in self.tables(tally) for name, quantity in table.quantities
            )
        tables, gathered = self.tables(tally), cache(lambda: self._gathered(shots))
        for item in self.properties.local:
            counted = [] if item.is_wide else [quantity.estimate for _, quantity in next(tables).quantities]
            if not counted or (_may_need_shots(item) and np.isnan(counted[0].value).any()):
                counted = [gathered().estimate(item)]
            parts += [{item.name: estimate} for estimate in counted]
        return joined(parts + (self._spatial(gathered().records) if self.properties.spatial else []))

    def arranged(self, pieces: Sequence[Columns]) -> Estimates:
        """From the columns of all `pieces`, in order. Pairs become matrices, with single sites on the diagonal."""
        if not self.properties.all_pairs:
            return joined(pieces)
        sites, (i, j), found = self.space.sites, self.pairs.T, {}
        for item in self.of_pairs:
            singles = pieces[0].get(_OF_SITES + item.name) or Estimate.exact(np.ones(sites))
            if 2 not in item.sizes:
                found[item.name] = singles
                continue
            found[item.name] = matrix = singles.map(np.diag)
            matrix[i, j] = matrix[j, i] = joined({item.name: piece[item.name]} for piece in pieces)[item.name]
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
        """All that is asked for, but for the observables and what is wide."""
        return self._of_pairs(tally) if self.properties.all_pairs else self._of_subsystems(tally)

    def singles(self, tally: Tally) -> CountedMoments:
        return CountedMoments.of(tally.singles, self.frame, np.arange(self.space.sites))

    def covariances(self, total: Tally, records: np.ndarray) -> np.ndarray:
        """What these of the `total`'s shots add to each observable's variance, because its terms share them."""
        return self.terms.covariances(self._symbols(records), self.frame, total.strings)

    def pair_paulis(self, tally: Tally) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4) from a tally of all pairs; 0 where no shot tells."""
        singles, (i, j) = self.singles(tally).strings.means, self.pairs.T
        paulis = np.einsum("ia,jb->ijab", singles, singles)
        paulis[i, j] = CountedMoments.of(tally.tables[0], self.frame, self.pairs).strings.means.reshape(-1, 4, 4)
        paulis[j, i] = paulis[i, j].swapaxes(1, 2)
        return paulis

    def require_determined(self, estimates: Estimates) -> None:
        refusals.require_determined(self.properties, estimates)

    def _gathered(self, shots: Iterable[np.ndarray]) -> ManySites:
        records = np.concatenate([np.zeros((0, self.space.sites), np.uint8), *shots])
        return ManySites(self.space, records, self.exact_readout, self.assistant)

    def _in_local_bases(self, gathered: ManySites) -> Columns:
        asked, shots = self.properties, cache(lambda: gathered.shots(range(self.space.sites)))
        parts = [{item.name: local_bases.of_subsystem(gathered, item)} for item in asked.local]
        if asked.observables:
            parts.insert(0, {Observable.name: local_bases.of_observables(shots(), asked.observables)})
        for size, sets in enumerate([np.arange(self.space.sites)[:, None], self.pairs] if asked.all_pairs else [], 1):
            for moments in local_bases.of_sets(shots(), sets):
                items = (item for item in self.of_pairs if size in item.sizes)
                parts += [{_OF_SITES * (size == 1) + item.name: item.of_moments(moments).estimate} for item in items]
        return joined(parts + self._spatial(gathered.records))

    def _spatial(self, records: np.ndarray) -> list[Columns]:
        shots = SpatialShots(self.space, self.frame, records)
        return [{item.name: shots.estimate(item)} for item in self.properties.spatial]

    def _symbols(self, records: np.ndarray) -> np.ndarray:
        """The missing token becomes the last."""
        return np.minimum(records, np.uint8(self.space.tokens))

    def _observables(self, tally: Tally, shots: Iterable[np.ndarray]) -> Estimate:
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
        return Estimate(values, np.where(np.isnan(values), np.nan, np.sqrt(variance)))

    def _in_a_fixed_basis(self, tally: Tally) -> Columns:
        """What `tables` gives, from the four cells of each pair's table that such shots fill."""
        sites, axes = np.arange(self.space.sites)[:, None], self.space.povm.axes(self.space.sites)[:, None]
        tokens, (i, j) = 2 * (axes - 1) + np.arange(2), self.pairs.T
        values, weights = (table[sites, axes, tokens] for table in (self.frame.values, self.frame.weights))
        factors = weights, values, values**2, values * weights, weights**2
        cells = [
            (a, b, tally.tables[0][np.arange(len(i)), tokens[i, a], tokens[j, b]]) for a, b in product((0, 1), repeat=2)
        ]
        sums = [sum(counts * own[:, a][i] * own[:, b][j] for a, b, counts in cells) for own in factors]
        strings = StringSums(*np.array(sums))
        of_pairs = np.where(strings.weight > 0, [strings.means, np.sqrt(strings.variance + strings.unseen)], np.nan)
        of_sites = {name: quantity.estimate for name, quantity in next(self.tables(tally)).quantities}
        return of_sites | {TwoSite.name: Estimate(*of_pairs)}

    def _of_pairs(self, tally: Tally) -> Iterator[Table]:
        singles = self.singles(tally)
        of_sites = [(_OF_SITES + item.name, item.of_moments(singles)) for item in self.of_pairs if 1 in item.sizes]
        yield Table(None, slice(None), singles, of_sites)
        for start in range(0, max(1, len(self.pairs)), _PAIRS_AT_ONCE):
            rows = slice(start, start + _PAIRS_AT_ONCE)
            moments = CountedMoments.of(tally.tables[0][rows], self.frame, self.pairs[rows])
            quantities = [(item.name, item.of_moments(moments)) for item in self.of_pairs if 2 in item.sizes]
            yield Table(0, rows, moments, quantities)

    def _of_subsystems(self, tally: Tally) -> Iterator[Table]:
        numbers = {sites: number for number, sites in enumerate(self.properties.tables)}
        for item in (item for item in self.properties.local if not item.is_wide):
            moments = CountedMoments.of(tally.tables[numbers[item.sites]], self.frame, item.sites)
            yield Table(numbers[item.sites], slice(None), moments, [(item.name, q) for q in item.of_moments(moments)])


def joined(parts: Iterable[Columns]) -> Columns:
    """End to end, by name."""
    return stack(list(parts), np.concatenate)


def _may_need_shots(item: Property) -> bool:
    """Where some of a target's strings were not measured, those that were may stand for them."""
    return item.is_wide or isinstance(item, Fidelity | SpatialProperty)


def _joint_counts(symbols: np.ndarray, sites: tuple[int, ...], kinds: int) -> np.ndarray:
    shape = (kinds,) * len(sites)
    cells = np.ravel_multi_index(tuple(symbols[:, site] for site in sites), shape)
    return np.bincount(cells, minlength=kinds ** len(sites)).reshape(1, *shape)
