"""All the values that are asked of a state, side by side as columns, on the scale on which shots estimate them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from qdist.properties.asked import Properties
from qdist.properties.base import Property
from qdist.properties.observable import Observable
from qdist.properties.pairs import PairProperty, Purity, Renyi2, pair_properties
from qdist.schema.estimate import Estimate, Estimates
from qdist.schema.space import RecordSpace

ALONE = -1
"""The kind of a column that has no others like it."""
_KINDS_OF_A_NAME = 16
_OF_FEW_SITES = 4
"""The kind of a named property that short strings determine, and that is not just one of them."""


@dataclass(frozen=True)
class Traits:
    """What is known of each of J columns beforehand."""

    low: np.ndarray
    high: np.ndarray
    kinds: np.ndarray
    """A model errs alike on the columns of one kind: one property, of sites about equally far apart."""
    spans: np.ndarray
    """Edges between the two sites that a value, or its widest term, is of; infinite for more sites."""
    is_unbiased: np.ndarray
    """Whether the shots' estimate is, so that it may be averaged over many states."""
    is_purity: np.ndarray
    is_doubtful: np.ndarray
    """Whether the best likelihood may well be biased in it: a fit puts what it cannot express into its noise."""
    is_intensity: np.ndarray
    """Whether it is the mean square of a sum over the sites, whose noise grows with it."""

    def __getitem__(self, columns: np.ndarray) -> "Traits":
        return Traits(*(array[columns] for array in vars(self).values()))

    @property
    def null(self) -> np.ndarray:
        """Of a value that shows nothing, as in the maximally mixed state."""
        return np.clip(0, self.low, self.high)

    @property
    def half_range(self) -> np.ndarray:
        return np.maximum((self.high - self.low) / 2, 1e-12)


@dataclass(frozen=True, eq=False)
class Columns:
    """An entropy stands here as its purity, which shots estimate without bias."""

    space: RecordSpace
    properties: Properties

    @cached_property
    def traits(self) -> Traits:
        parts = self._traits_of_pairs() if self.properties.all_pairs else list(map(self._traits_of, self._named))
        return Traits(*map(np.hstack, zip(*parts, strict=True)))

    def flat(self, estimates: Estimates) -> Estimate:
        """(N, J)"""
        if self.properties.all_pairs:
            parts = [estimates[item.name][:, *places] for item, places in self._pairs]
            return _side_by_side(parts)
        joined = _side_by_side([estimates[name] for name in self.properties.by_name])
        values = np.where(self.traits.is_purity, np.exp(-joined.value * self.traits.is_purity), joined.value)
        slopes = np.where(self.traits.is_purity, np.maximum(values, self.traits.low), 1)
        return joined.with_values(values, slopes)

    def shaped(self, flat: Estimate) -> Estimates:
        """By name again, from values (N, J) that lie in their ranges."""
        if self.properties.all_pairs:
            return self._as_matrices(flat)
        purities = np.where(self.traits.is_purity, flat.value, 1)
        flat = flat.with_values(np.where(self.traits.is_purity, -np.log(purities), flat.value), 1 / purities)
        stops = np.cumsum([len(self.properties.columns(name)) for name in self.properties.by_name])
        places = np.split(np.arange(stops[-1]), stops[:-1])
        return {name: flat[:, own] for name, own in zip(self.properties.by_name, places, strict=True)}

    def physical(self, values: np.ndarray) -> np.ndarray:
        """Values (N, J) that were corrected one by one, in their ranges and with any sum that they must have."""
        values, start = values.clip(self.traits.low, self.traits.high), 0
        for item in self._named:
            own, start = slice(start, start + len(item.labels)), start + len(item.labels)
            values[:, own] = item.normalised(values[:, own])
        return values

    def label(self, column: int) -> str:
        if not self.properties.all_pairs:
            item, label = [pair for name in self.properties.by_name for pair in self.properties.columns(name)][column]
            return ("exp(−{})" if item.is_entropy else "{}").format(item.symbol.format(f"{label:.80}"))
        for of_pairs, places in self._pairs:
            if column < len(places[0]):
                sites = dict.fromkeys(str(own[column]) for own in places)
                return f"{of_pairs.name}({', '.join(sites)})"
            column -= len(places[0])
        raise IndexError(column)

    @property
    def wide_entropies(self) -> list[tuple[int, Property]]:
        """Each with its column."""
        items = [item for name in self.properties.by_name for item, _ in self.properties.columns(name)]
        return [(column, item) for column, item in enumerate(items) if item.is_entropy and item.is_wide]

    def _as_matrices(self, flat: Estimate) -> Estimates:
        found, start, sites = {}, 0, np.arange(self.space.sites)
        for item, places in self._pairs:
            own, start = flat[:, start : start + len(places[0])], start + len(places[0])
            if len(places) == 1:
                found[item.name] = own
                continue
            source = np.zeros((len(sites), len(sites)), int)
            source[places] = source[places[::-1]] = 1 + np.arange(len(places[0]))
            ones = np.ones((len(own.value), 1))  # what the diagonal holds, unless it is of single sites
            found[item.name] = _side_by_side([own.constant(ones), own])[:, source]
        if Purity.name in found:
            purity = found[Purity.name]
            values = purity.value.clip(1e-9)  # noise may take the shots' own below 0
            found[Renyi2.name] = purity.with_values(-np.log(values), 1 / values)
        return {item.name: found[item.name] for item in pair_properties(self.space)}

    @cached_property
    def _pairs(self) -> list[tuple[PairProperty, tuple[np.ndarray, ...]]]:
        """Each property with its places in a vector or a matrix."""
        sites = self.space.sites
        return [
            (item, np.triu_indices(sites, int(1 not in item.sizes)) if 2 in item.sizes else (np.arange(sites),))
            for item in pair_properties(self.space)
            if not isinstance(item, Renyi2)
        ]

    @cached_property
    def _named(self) -> list[Property]:
        return [item for items in self.properties.by_name.values() for item in items]

    @cached_property
    def _distances(self) -> np.ndarray:
        return self.space.geometry.distances()

    def _traits_of_pairs(self) -> list[tuple[np.ndarray, ...]]:
        parts = []
        for number, (item, places) in enumerate(self._pairs):
            spans, (low, high) = self._distances[places[0], places[-1]], item.bounds(self.space.sites)
            kinds = number * _KINDS_OF_A_NAME + _octave(spans)
            parts.append(
                (
                    low[places],
                    high[places],
                    kinds,
                    spans,
                    *np.outer([True, isinstance(item, Purity), False, False], spans >= 0),
                )
            )
        return parts

    def _traits_of(self, item: Property) -> tuple[np.ndarray, ...]:
        groups, kind = [item.sites], ALONE
        if isinstance(item, Observable):
            groups = [tuple(site for site, _ in string) for _, string in item.operator.terms if string]
        span = max((self._distances[sites[0], sites[-1]] if len(sites) <= 2 else np.inf for sites in groups), default=0)
        if span < np.inf:
            kind = int(_octave(min(span, 3))) if isinstance(item, Observable) and len(groups) == 1 else _OF_FEW_SITES
        # Imprecise rotations lower a model's purity, and not that of pairs of shots within a setting.
        is_doubtful = item.is_wide or (item.is_entropy and (span == np.inf or self.space.has_local_bases))
        ones = np.ones(len(item.labels))
        low, high = (bound * ones for bound in item.bounds)
        if item.is_entropy:
            low, high = np.exp(-high), np.exp(-low)
        return (
            low,
            high,
            np.full(len(ones), kind),
            span * ones,
            *np.outer([item.is_unbiased, item.is_entropy, is_doubtful, item.is_intensity], ones > 0),
        )


def _octave(distances: ArrayLike) -> np.ndarray:
    """0, 1, 2, 3, 4, … for the distances 0, 1, 2, 3–4, 5–8, …"""
    return np.ceil(np.log2(np.maximum(distances, 0.5))).astype(int) + 1


def _side_by_side(parts: list[Estimate]) -> Estimate:
    return Estimate.joined(parts, np.hstack)
