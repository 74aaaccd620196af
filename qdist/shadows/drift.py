"""Drift between the jobs that measured one state: whether there is any, and error bars that hold it.

A job's mean of a Pauli string is the state's, plus an offset of variance τ², plus shot noise. For each value, τ² comes
from the scatter of the jobs by the method of moments (DerSimonian and Laird, 1986), applied to the value's first-order
change with its strings, so that strings which drift together add up as they should.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from operator import add

import numpy as np

from qdist.moments.base import StringSums
from qdist.schema.estimate import Estimate, Estimates
from qdist.shadows.estimator import ShadowEstimator, Table, joined
from qdist.shadows.groups import in_groups, pieces_for, student_factor, tally_groups
from qdist.shadows.order import Grouping, Shots, between
from qdist.shadows.spatial import SpatialShots
from qdist.shadows.tally import Tally

FALSE_ALARMS = 0.01
"""The share of steady machines that are said to drift."""
_CELLS_TO_COMPARE = 1_000_000  # over all jobs; past that they are joined, down to 32 groups
_MOST_PAIRS_TESTED = 300
_TINY = 1e-150


@dataclass(frozen=True)
class Scatter:
    """Of B values, between G jobs. Each field is (G, B)."""

    residual: np.ndarray
    """How far the job pulls the value from where the others have it."""
    noise: np.ndarray
    """Its shots' part of the value's variance."""
    independent_noise: np.ndarray
    """The same, if the strings did not covary."""
    free: np.ndarray
    """How much of that noise shows in the residual: none, if no other job measures the same strings."""
    leverage: np.ndarray
    """Its part of the value's variance, for τ² = 1."""
    shown: np.ndarray
    """The residual's variance, for τ² = 1."""

    def chances(self) -> np.ndarray:
        """That shot noise alone scatters so much, by Cochran's Q; for those values that two jobs share."""
        from scipy.special import chdtrc

        # Strings that cancel within a job need not cancel in its residual, so no cancellation is counted on.
        expected = np.maximum(self.noise, self.independent_noise) * self.free
        ratio = self._summed(self.residual**2) / np.maximum(self._summed(expected), _TINY)
        # Far in its tail, a sum of unequal squares is ruled by the largest, so the freedom is counted in that one.
        largest = (self._weighted(expected) / np.maximum(self.free, 0.5)).max(0)
        freedom = np.maximum(self._summed(expected) / np.maximum(largest, _TINY), 1)
        return np.where(self._is_repeated(), chdtrc(freedom, freedom * ratio), np.nan)

    def offset_variance(self) -> np.ndarray:
        """τ², which chance may make negative."""
        excess = self._summed(self.residual**2 - self.noise * self.free)
        return excess / np.maximum(self._summed(self.shown), _TINY)

    def added_variance(self, typical: float) -> np.ndarray:
        """On top of the shots'. A value that no two jobs share is taken to drift with the `typical` τ²."""
        offsets, of_shots, leverage = self.offset_variance(), self.noise.sum(0), self.leverage.sum(0)
        freedom = self._freedom(offsets.clip(0) * self.shown + self.noise * self.free)
        # One large job makes all the residuals alike (Biggerstaff and Tweedie, 1997).
        sizes = np.sqrt(self.leverage) / np.maximum(np.sqrt(self.leverage).sum(0), _TINY)
        second, third = (sizes**2).sum(0), (sizes**3).sum(0)
        freedom = np.minimum(freedom, (1 - second) ** 2 / np.maximum(second - 2 * third + second**2, 1e-15))
        # The factor is costly and smooth, so it is taken from a table.
        grid = np.geomspace(1, 100, 60)
        factor = np.interp(freedom, grid, student_factor(grid))
        from_scatter = (of_shots + offsets * leverage) * factor**2 - of_shots
        return np.where(self._is_repeated(), from_scatter.clip(0), typical * leverage)

    def _is_repeated(self) -> np.ndarray:
        return self.shown.sum(0) > 1e-12 * self.leverage.sum(0)

    def _summed(self, variances: np.ndarray) -> np.ndarray:
        return self._weighted(variances).sum(0)

    def _weighted(self, variances: np.ndarray) -> np.ndarray:
        """For one string, this makes the sum of the squared residuals Cochran's Q."""
        return variances / np.sqrt(np.maximum(self.leverage, 1e-30))

    def _freedom(self, variances: np.ndarray) -> np.ndarray:
        """Satterthwaite's (1946), less what fitting the means takes."""
        parts = self._weighted(variances)
        return np.maximum(parts.sum(0) * (parts * self.free).sum(0) / np.maximum((parts**2).sum(0), _TINY), 1)


class _JobSums:
    """Each job's weight and total (G, B, S) of each string, beside the `strings` (B, S) of all jobs."""

    def __init__(self, weight: np.ndarray, total: np.ndarray, strings: StringSums) -> None:
        share = weight * strings.share
        self.residual = total * strings.share - strings.means * share
        self.noise = share * (strings.variance + strings.unseen)
        self.free_noise = self.noise * (1 - share).clip(0)
        self.leverage = share**2
        self.shown = self.leverage * (1 - 2 * share + self.leverage.sum(0)).clip(0)

    def scatter(self, slopes: np.ndarray, noise: np.ndarray, strings: slice = slice(None)) -> Scatter:
        """Of the values that have these `slopes` (B, S) or (S,), and this `Scatter.noise`."""
        slopes = np.broadcast_to(np.nan_to_num(slopes), self.residual[0, :, strings].shape)

        def summed(array: np.ndarray, factors: np.ndarray) -> np.ndarray:
            return np.einsum("gbs,bs->gb", array[..., strings], factors)

        arrays = (self.noise, self.free_noise, self.leverage, self.shown)
        independent, free_noise, leverage, shown = (summed(array, slopes**2) for array in arrays)
        free = free_noise / np.maximum(independent, _TINY)
        return Scatter(summed(self.residual, slopes), noise, independent, free, leverage, shown)


@dataclass(frozen=True)
class Evidence:
    chance: float
    """That a steady machine would scatter so much."""
    offset_variance: float
    """The mean τ² of the values that clearly drift."""


@dataclass(frozen=True)
class Jobs:
    """One state's shots, by job."""

    shots: Shots
    grouping: Grouping
    count: int

    @classmethod
    def of(cls, estimator: ShadowEstimator, shots: Shots, starts: np.ndarray, total: int) -> "Jobs":
        """They begin at these of `total` shots. Very many are joined with their neighbours, which drift alike."""
        most = int(np.clip(_CELLS_TO_COMPARE // max(1, estimator.cells), 32, 128))
        if len(starts) <= most:
            return cls(shots, between(starts), len(starts))
        # Half by their number and half by their shots, so that neither a large job nor many small ones take all.
        place = (np.arange(len(starts)) / len(starts) + starts / total) / 2
        return cls(shots, between(starts, (place * most).astype(int)), most)


def find_drift(estimator: ShadowEstimator, jobs: Jobs, estimates: Estimates) -> Evidence:
    """From each site's Bloch vector, and from the values that are asked for."""
    if estimator.properties.all_pairs and len(estimator.pairs) > _MOST_PAIRS_TESTED:
        estimator = replace(estimator, checked=False, only_pairs=_telling_pairs(estimates))
    of_sites: list[Scatter] = []
    of_values: list[Scatter] = []
    for piece in pieces_for(replace(estimator, exact_readout=True), jobs.count):
        tallies = tally_groups(piece, jobs.shots, jobs.grouping)
        of_sites = of_sites or _of_bloch_vectors(piece, list(tallies.values()))
        of_values += [scatter for name, scatter in _scatters(piece, tallies, jobs) if "renyi2" not in name]
    chances = [np.concatenate([[], *(scatter.chances() for scatter in family)]) for family in (of_sites, of_values)]
    offsets = np.concatenate([scatter.offset_variance() for scatter in of_sites + of_values])
    clear = offsets[np.concatenate(chances) < FALSE_ALARMS]
    return Evidence(min(1, 2 * min(map(combined_chance, chances))), float(clear.mean()) if len(clear) else 0.0)


def combined_chance(chances: Sequence[float] | np.ndarray) -> float:
    """That any of these tests would come out so by chance (Simes, 1986). A NaN is no test."""
    known = np.sort(np.compress(np.isfinite(chances), chances))
    return float((known * len(known) / np.arange(1, len(known) + 1)).min(initial=1))


def with_drift(estimator: ShadowEstimator, jobs: Jobs, estimates: Estimates, typical: float) -> Estimates:
    """With errors from the scatter between the jobs, where that is more than the shots'."""
    pieces = []
    for piece in pieces_for(replace(estimator, exact_readout=True), jobs.count):
        scatters = _scatters(piece, tally_groups(piece, jobs.shots, jobs.grouping), jobs)
        errors = ((name, np.sqrt(scatter.added_variance(typical))) for name, scatter in scatters)
        pieces.append(joined({name: Estimate(np.zeros_like(error), error)} for name, error in errors))
    added, widened = estimator.arranged(pieces), {}
    for name, own in estimates.items():
        # A wide value is not tallied by job, and is taken to drift as a typical string does.
        is_wide = estimator.properties.wide_columns(name)
        extra = np.where(is_wide, np.sqrt(typical / jobs.count), np.zeros(own.error.shape))
        extra[~is_wide] = added[name].error if name in added else 0
        widened[name] = Estimate(own.value, np.hypot(own.error, extra))
    return widened


def _telling_pairs(estimates: Estimates) -> np.ndarray:
    """Each site with the next, and with those that it is most correlated with: where drift would show."""
    values = {name: estimate.value for name, estimate in estimates.items()}
    strengths = [np.abs(values[name]) for name in ("correlation", "two_site") if name in values]
    if "renyi2" in values:
        strengths.append(values["renyi2"].diagonal() - values["renyi2"])
    sites = np.arange(len(strengths[0]))
    partners = [(sites + 1) % len(sites)]
    for strength in strengths:
        np.fill_diagonal(strength, -np.inf)
        partners.append(np.nan_to_num(strength, nan=-np.inf).argmax(1))
    pairs = np.sort(np.concatenate([np.column_stack([sites, partner]) for partner in partners]))
    return np.unique(pairs[pairs[:, 0] < pairs[:, 1]], axis=0)


def _of_bloch_vectors(estimator: ShadowEstimator, tallies: list[Tally]) -> list[Scatter]:
    moments = estimator.singles(reduce(add, tallies))
    table = Table(None, slice(None), moments, [("", moments.mean(axis)) for axis in np.eye(4)[1:]])
    return [scatter for _, scatter in _of_table(table, tallies)]


def _scatters(estimator: ShadowEstimator, tallies: dict[int, Tally], jobs: Jobs) -> Iterator[tuple[str, Scatter]]:
    """Of all that is asked for, by name, in the order of `ShadowEstimator.columns`."""
    total = reduce(add, tallies.values())
    if estimator.properties.observables:
        yield from (("observables", scatter) for scatter in _of_observables(estimator, total, tallies, jobs))
    for table in estimator.tables(total):
        yield from _of_table(table, list(tallies.values()))
    if estimator.properties.spatial:
        yield from _of_spatial(estimator, jobs)


def _of_spatial(estimator: ShadowEstimator, jobs: Jobs) -> Iterator[tuple[str, Scatter]]:
    numbers, parts = zip(*in_groups(jobs.shots, jobs.grouping), strict=True)
    job = np.repeat(np.unique(numbers, return_inverse=True)[1], list(map(len, parts)))
    shots = SpatialShots(estimator.space, estimator.frame, np.concatenate(parts))
    for item in estimator.properties.spatial:
        sums = _JobSums(*shots.by_job(item, job))
        slopes = np.full(len(item.axes), 1 / len(item.axes))
        yield item.name, sums.scatter(slopes, sums.noise @ slopes**2)


def _of_table(table: Table, tallies: list[Tally]) -> Iterator[tuple[str, Scatter]]:
    moments, counts = table.moments, np.array([table.counts(tally) for tally in tallies], float)
    sums = _JobSums(*moments.sums(counts), moments.strings)
    for name, quantity in table.quantities:
        noise = np.einsum("gbc,bc->gb", counts, moments.squared_influence(np.nan_to_num(quantity.slopes)))
        yield name, sums.scatter(quantity.slopes, noise)


def _of_observables(
    estimator: ShadowEstimator, total: Tally, tallies: dict[int, Tally], jobs: Jobs
) -> Iterator[Scatter]:
    terms, strings, slopes = estimator.terms, total.strings, estimator.terms.slopes
    shares = (slopes * strings.share) ** 2
    noise = {
        job: terms.by_observable(shares * tally.strings.deviations(strings.means)) for job, tally in tallies.items()
    }
    for job, records in in_groups(jobs.shots, jobs.grouping) if terms.covary else ():
        noise[job] += estimator.covariances(total, records)
    weight, totals = (np.array([tally.sums[0][field] for tally in tallies.values()])[:, None] for field in (0, 1))
    sums, noises = _JobSums(weight, totals, strings), np.array(list(noise.values())).clip(0)
    for number in range(len(terms.first_terms) - 1):
        own = slice(*terms.first_terms[number : number + 2])
        yield sums.scatter(slopes[own], noises[:, number, None], own)
