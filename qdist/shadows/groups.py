"""Estimates from groups of a state's shots: the median of means, and the jackknife."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import reduce
from operator import add

import numpy as np

from qdist.errors import QdistError
from qdist.schema.estimate import Estimate, Estimates, stack
from qdist.shadows import order
from qdist.shadows.estimator import Columns, ShadowEstimator
from qdist.shadows.order import Grouping, Shots
from qdist.shadows.tally import Tally

_JACKKNIFE_GROUPS = 64
_CELLS = 25_000_000  # of the tables of all groups together; past that, the shots are read again for the rest


def in_groups(shots: Shots, grouping: Grouping) -> Iterator[tuple[int, np.ndarray]]:
    """Records with the number of their group. A group may come several times."""
    for start, records in order.numbered(shots):
        groups = grouping(start, records)
        if (np.diff(groups) < 0).any():
            places = groups.argsort(kind="stable")
            groups, records = groups[places], records[places]
        numbers, firsts = np.unique(groups, return_index=True)
        yield from zip(numbers.tolist(), np.split(records, firsts[1:]), strict=True)


def tally_groups(estimator: ShadowEstimator, shots: Shots, grouping: Grouping) -> dict[int, Tally]:
    tallies: dict[int, Tally] = {}
    for group, records in in_groups(shots, grouping):
        tally = estimator.tally(records)
        tallies[group] = tallies[group].absorb(tally) if group in tallies else tally
    return tallies


def pieces_for(estimator: ShadowEstimator, groups: int) -> list[ShadowEstimator]:
    """Estimators that can each keep a tally of so many groups."""
    return estimator.pieces(_CELLS // groups)


def median_of_means(
    estimator: ShadowEstimator, shots: Shots, count: int, groups: int, whole: Estimates, *, in_time_order: bool
) -> Estimates:
    """The median over so many `groups` of a state's `count` shots (Huang, Kueng and Preskill, 2020).

    They are consecutive runs if the shots are `in_time_order`, and are otherwise dealt.
    """
    grouping = order.between(np.arange(0, count, -(-count // groups))) if in_time_order else order.dealt(groups)
    pieces = pieces_for(replace(estimator, exact_readout=True), groups)  # the groups' errors are not used
    medians = estimator.arranged([_medians(piece, shots, grouping) for piece in pieces])
    found = dict(whole)
    for name, mean in whole.items():
        is_linear = name not in estimator.nonlinear
        if not is_linear and not in_time_order:
            continue  # dealt groups are more alike than independent ones, and a purity in them would be too low
        median = np.where(np.isnan(medians[name].value), mean.value, medians[name].value)
        # A median scatters √(π/2) times as much as the mean. Small groups are skewed, which moves it further, but by
        # no more than one group's error.
        skew = np.minimum(np.abs(median - mean.value), mean.error * (np.sqrt(groups) if is_linear else groups))
        found[name] = Estimate(median, np.maximum(np.sqrt(np.pi / 2) * mean.error, skew))
    return found


def _medians(estimator: ShadowEstimator, shots: Shots, grouping: Grouping) -> Columns:
    """Groups that do not measure a value have no say."""
    parts = [estimator.columns(tally, ()) for tally in tally_groups(estimator, shots, grouping).values()]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a value that none measures stays NaN
        return {name: Estimate.exact(np.nanmedian(each.value, 0)) for name, each in stack(parts).items()}


def jackknife(estimator: ShadowEstimator, shots: Shots, starts: np.ndarray, rng: np.random.Generator) -> Estimates:
    """For the inverse channel on shared settings, where the draw of the settings is most of the error.

    The settings, which begin at the shots `starts`, go to groups at random, since a table may have sorted them.
    """
    if len(starts) < 8:
        raise QdistError(f"estimator=inverse needs many random settings, and these are {len(starts)}; leave it out.")
    groups = min(len(starts), _JACKKNIFE_GROUPS)
    grouping = order.between(starts, rng.permutation(len(starts)) % groups)
    return estimator.arranged([_jackknifed(piece, shots, grouping) for piece in pieces_for(estimator, groups)])


def _jackknifed(estimator: ShadowEstimator, shots: Shots, grouping: Grouping) -> Columns:
    tallies = list(tally_groups(estimator, shots, grouping).values())
    count, total, of_shots = len(tallies), reduce(add, tallies), replace(estimator, exact_readout=True)
    found, uncalibrated = estimator.columns(total, ()), of_shots.columns(total, ())
    for name, others in stack([of_shots.columns(total - tally, ()) for tally in tallies]).items():
        value, of_calibration = found[name].value, (found[name].variance - uncalibrated[name].variance).clip(0)
        if name in estimator.nonlinear:  # it paired shots of one setting, which are not independent
            value = count * value - (count - 1) * others.value.mean(0)
        of_settings = (count - 1) * others.value.var(0) * student_factor(count - 1) ** 2
        found[name] = Estimate(value, np.sqrt(of_settings + of_calibration))
    return found


def student_factor(freedom: float | np.ndarray) -> np.ndarray:
    """On an error that has so many degrees of freedom, so that two error bars still hold 95%."""
    from scipy.special import stdtrit

    return stdtrit(freedom, 0.975) / 2
