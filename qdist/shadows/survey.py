"""A first look at the training shots: fringes along a condition, the total spin, and symmetry about Z."""

from itertools import permutations

import numpy as np

from qdist.properties.asked import Properties
from qdist.properties.observable import Observable
from qdist.schema.pauli import PauliSum, X, Y, Z
from qdist.schema.povm import MISSING
from qdist.schema.survey import Fringe, Survey
from qdist.shadows.estimator import ShadowEstimator
from qdist.shadows.kept import KeptShots, evenly
from qdist.shadows.probes import short_strings
from qdist.shards.dataset import RecordDataset

_MOST_SWEPT = 3
_FEWEST_VALUES = 10
_FEWEST_PERIODS = 1.5
_TREND = 4
"""The degree of the polynomial that stands for what a network learns without help."""
_TOKENS = 1 << 24
_FEWEST_AXIAL = 4  # sites
_CLEAR = 5  # standard errors


def survey(dataset: RecordDataset, most_fringes: int) -> Survey:
    spin = _total_spin(dataset)
    has_missing = spin is not None and any(MISSING in records for _, records in dataset.blocks("train"))
    return Survey(
        fringes=_fringes(dataset, most_fringes), total_spin=spin, has_missing=has_missing, is_axial=_is_axial(dataset)
    )


def _fringes(dataset: RecordDataset, most: int) -> tuple[Fringe, ...]:
    space, rows = dataset.space, dataset.conditions[list(dataset.manifest.splits["train"])]
    swept = np.flatnonzero(np.ptp(rows, axis=0))
    if not most or len(swept) > _MOST_SWEPT or len(rows) < _FEWEST_VALUES or space.scaled.any():
        return ()
    shots = KeptShots.of(dataset, "train", most_states=1024, most_tokens=_TOKENS)
    estimator = ShadowEstimator(
        space, Properties().beside(short_strings(space, 16, 1)), checked=False, exact_readout=True
    )
    found = shots.estimates(estimator)[Observable.name]
    is_known = np.isfinite(found.value)
    usable = is_known.mean(0) > 0.5
    values, noise = found.value[:, usable], np.sqrt(np.nanmean(found.variance[:, usable], 0))
    scores = np.nan_to_num(values - np.nanmean(values, 0)) / noise
    fringes = []
    for column in swept if usable.any() else ():
        along, name = shots.conditions[:, column], space.geometry.condition_names[column]
        origin = (along.min() + along.max()) / 2
        for frequency in frequencies_in(along - origin, scores, most):
            fringes.append(Fringe(condition=name, frequency=frequency, origin=origin))
    return tuple(fringes)


def frequencies_in(along: np.ndarray, scores: np.ndarray, most: int) -> list[float]:
    """The strongest oscillations of centred values (N, J), each over its noise, at these points (N,).

    Each is the peak of a least-squares periodogram (Lomb, 1976), summed over the J values, of what the ones before
    it and a smooth trend leave. A step also leaves a little, so what is left must be a fair part of all variation.
    """
    distinct, count = np.unique(along), len(along)
    if len(distinct) < _FEWEST_VALUES:
        return []
    span, nyquist = np.ptp(along), np.pi / np.median(np.diff(distinct))
    stretches = np.split(distinct, 1 + np.flatnonzero(np.diff(distinct) > 10 * np.pi / nyquist))
    unbroken = max(map(np.ptp, stretches))  # across a gap, any number of periods would fit
    grid = np.arange(
        2 * np.pi * _FEWEST_PERIODS / unbroken, min(0.95 * nyquist, np.pi * len(distinct) / span), 0.5 / span
    )
    waves = np.stack([np.cos(np.outer(grid, along)), np.sin(np.outer(grid, along))], -1)
    basis, found = np.vander(along / span, min(_TREND, len(distinct) // 5) + 1), list[float]()
    variation = np.square(scores).sum() - (count - 1) * scores.shape[1]
    while len(found) < most and basis.shape[1] + 4 <= len(distinct) and len(grid):
        explained = np.linalg.qr(basis)[0]
        left = scores - explained @ (explained.T @ scores)
        fresh = np.linalg.qr(waves - explained @ (explained.T @ waves))[0]
        powers = np.einsum("fnk,fnk->f", fresh, left @ left.T @ fresh)
        noise = 2 * scores.shape[1]
        excess, peak = np.square(left).sum() - (count - basis.shape[1]) * scores.shape[1], powers.max() - noise
        is_clear = peak > 2 * _CLEAR * np.sqrt(noise) + _CLEAR**2
        stands_out = peak > excess * min(0.5, 8 / (count - basis.shape[1]))
        if not (is_clear and stands_out and excess > (0.005 if found else 0.2) * variation):
            break
        found.append(float(grid[powers.argmax()]))
        basis = np.hstack([basis, waves[powers.argmax()]])
    return found


def _total_spin(dataset: RecordDataset) -> float | None:
    """From ⟨S²⟩ = ¾ (L + Σ_{i≠j} C_ij)."""
    space, sites = dataset.space, dataset.space.sites
    if "su2" not in space.symmetries or sites < 2 or len(set(space.povm.basis or "")) > 1:
        return None
    shots = KeptShots.of(dataset, "train", most_states=int(np.clip(200_000 // sites**2, 2, 64)), most_tokens=_TOKENS)
    estimator = ShadowEstimator(space, checked=False)
    name = "correlation" if space.povm.basis is None else "two_site"
    found = shots.estimates(estimator)[name]
    squares, errors = 0.75 * found.value.sum((1, 2)), 1.5 * np.sqrt(found.variance.sum((1, 2)))
    squares, errors = squares[np.isfinite(squares)], errors[np.isfinite(squares)]
    # A depolarised singlet has some spin too, and the symmetric ansatz learns that channel.
    lowest = 0.75 * (sites % 2) + (0 if "noiseless" in space.symmetries else 0.25 * sites)
    excess = squares - lowest - 0.1
    if not len(excess) or not ((excess > _CLEAR * errors).any() or excess.sum() > _CLEAR * np.linalg.norm(errors)):
        return None
    twice = round(2 * np.sqrt(squares.max() + 0.25) - 1)
    return min(twice + (sites - twice) % 2, sites) / 2


def _is_axial(dataset: RecordDataset) -> bool:
    """No polarisation, and neighbours with ⟨XX⟩ = ⟨YY⟩ < 0 and no correlation between unlike axes."""
    space, edges = dataset.space, dataset.space.geometry.edges
    if "su2" in space.symmetries or not space.geometry.is_chain or space.sites < _FEWEST_AXIAL or space.povm.basis:
        return False
    shots = KeptShots.of(dataset, "train", most_states=16, most_tokens=_TOKENS >> 3)
    some = [sorted(edges[number]) for number in evenly(len(edges), 16)]
    vanishing = [[(1, [(i, a)])] for i, _ in some for a in (X, Y, Z)]
    vanishing += [[(1, [(i, a), (j, b)])] for i, j in some for a, b in permutations((X, Y, Z), 2)]
    vanishing += [[(1, [(i, X), (j, X)]), (-1, [(i, Y), (j, Y)])] for i, j in some]
    hopping = [[(1, [(i, X), (j, X)])] for i, j in some]
    asked = Properties().beside(list(map(PauliSum.of, vanishing + hopping)))
    found = shots.estimates(ShadowEstimator(space, asked, checked=False))[Observable.name]
    if not np.isfinite(found.value).all():
        return False
    zeros = found[:, : len(vanishing)]
    excess = np.mean(np.square(zeros.value) - zeros.variance * (1 + _CLEAR * np.sqrt(2 / zeros.value.size)))
    return bool(excess < 0.02**2 and found.value[:, len(vanishing) :].mean() < -0.1)
