"""Estimates from consecutive groups of a state's shots: the median of means, and the jackknife."""

import warnings
from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from qdist.errors import QdistError
from qdist.shadows.estimator import ShadowEstimator, Tally
from qdist.shadows.properties import Estimates, value_names

JACKKNIFE_GROUPS = 64
_SQUARED = ("entropies", "mutual_information", "renyi2", "purity")


@dataclass(frozen=True)
class GroupTallies:
    groups: dict[int, Tally]

    @property
    def shots(self) -> int:
        return sum(tally.shots for tally in self.groups.values())

    def total(self) -> Tally:
        return reduce(add, self.groups.values())

    def __add__(self, other: "GroupTallies") -> "GroupTallies":
        shared = {key: self.groups[key] + other.groups[key] for key in self.groups.keys() & other.groups.keys()}
        return GroupTallies(self.groups | other.groups | shared)


def new_settings(records: np.ndarray) -> np.ndarray:
    """Whether each Pauli shot (M,) has another setting than the one before it."""
    bases = records // 2
    differs = (bases[1:] != bases[:-1]) & (bases[1:] < 3) & (bases[:-1] < 3)
    return np.append(True, differs.any(1))


def shares_settings(records: np.ndarray) -> bool:
    """Whether settings repeat far more often than new random ones would."""
    expected = len(records) / 3.0 ** min(records.shape[1], 30)
    return bool((~new_settings(records)).sum() > expected + 5 * np.sqrt(expected) + 2)


def tally_groups(
    estimator: ShadowEstimator, records: np.ndarray, start: int, size: int, *, whole_settings: bool
) -> GroupTallies:
    """Shots from number `start` on, in groups of `size`; with `whole_settings`, each where its setting began."""
    places = np.arange(len(records))
    if whole_settings:
        places = np.maximum.accumulate(places * new_settings(records))
    numbers, firsts = np.unique((start + places) // size, return_index=True)
    return GroupTallies(dict(zip(numbers.tolist(), map(estimator.tally, np.split(records, firsts[1:])), strict=True)))


def median_of_means(estimator: ShadowEstimator, tallies: GroupTallies, whole: Estimates) -> Estimates:
    """A median scatters √(π/2) times as much as the `whole`. Groups that do not measure a value have no say."""
    parts = list(map(estimator.finish, tallies.groups.values()))
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # a value that none measures stays NaN
        medians = {name: np.nanmedian([part[name] for part in parts], 0) for name in value_names(whole)}
    return {name: medians.get(name, np.sqrt(np.pi / 2) * values) for name, values in whole.items()}


def jackknife(estimator: ShadowEstimator, tallies: GroupTallies) -> Estimates:
    """For the inverse channel on shared settings, where the draw of the settings is most of the error."""
    from scipy.special import stdtrit

    if (count := len(tallies.groups)) < 8:
        raise QdistError(f"estimator=inverse needs many random settings, and these are about {count}; leave it out.")
    total = tallies.total()
    found, others = estimator.finish(total), [estimator.finish(total - group) for group in tallies.groups.values()]
    for name in value_names(found):
        values = np.array([other[name] for other in others])
        found[f"{name}_error"] = np.sqrt((count - 1) * values.var(0)) * stdtrit(count - 1, 0.975) / 2
        if name in _SQUARED:  # they paired shots of one setting, which are not independent
            found[name] = count * found[name] - (count - 1) * values.mean(0)
    return found
