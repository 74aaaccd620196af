"""Checking many values at many conditions a block at a time, so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qdist.uncertainty.checking import Checked, Checker
from qdist.uncertainty.crowds import STANDS_OUT, Crowd
from qdist.uncertainty.evidence import Measured, Opinion
from qdist.uncertainty.swept import SweptStates

_VALUES_AT_ONCE = 1 << 17
_FEWEST_COLUMNS = 2000
_TEACHERS_OF_A_KIND = 100
_CROWD_COLUMNS, _CROWD_VALUES = 4000, 1 << 19
"""A sweep's evidence on all pairs is a crowd once it is past both."""


def checked_in_blocks(
    checker: Checker, conditions: np.ndarray, opinion: Opinion, is_measured: np.ndarray, shots: Measured | None
) -> Checked:
    """Of the checker's last J columns, at Q conditions. `shots` has a row for each that `is_measured` (Q,)."""
    if isinstance(checker, SweptStates) and checker.teaching.all():
        size = len(checker.teaching)
        if size > _CROWD_COLUMNS and size * len(checker.sweep.conditions) > _CROWD_VALUES:
            return _as_crowds(checker, conditions, opinion, is_measured, shots)
    return _one_by_one(checker, conditions, opinion, is_measured, shots)


def _as_crowds(
    checker: SweptStates, conditions: np.ndarray, opinion: Opinion, is_measured: np.ndarray, shots: Measured | None
) -> Checked:
    """As `qdist.uncertainty.crowds` describes."""
    found, traits = _empty(opinion.value.shape), checker.traits
    kinds = [np.flatnonzero(traits.kinds == kind) for kind in np.unique(traits.kinds)]
    noise, stands_out = np.zeros(len(traits.kinds)), np.zeros(len(traits.kinds), bool)
    for own in kinds:
        crowd = Crowd(checker.known[own], checker.sweep, traits.half_range[own])
        values = opinion.value[:, own] + crowd.correction(conditions)
        noise[own], stands_out[own] = crowd.noise, crowd.stands_out
        if shots:
            of_shots = shots.variance[:, own]
            residual = np.where(np.isfinite(of_shots), shots.value[:, own] - values[is_measured], 0)
            sampling = opinion.sampling[np.ix_(is_measured, own)]
            # Weights that followed each value's own noise would favour the shots that happen to agree.
            pull = 1 - 1 / (crowd.inflation + np.median(sampling / of_shots, 1, keepdims=True))
            values[is_measured] += pull * residual
            allowed = crowd.inflation * np.maximum(of_shots, crowd.noise) + sampling
            stands_out[own] |= (residual**2 > STANDS_OUT**2 * allowed).any(0)
        found.value[:, own] = values

    teachers = few_teachers(checker)
    others = np.setdiff1d(np.flatnonzero(stands_out), teachers)
    chosen = np.concatenate([teachers, others])
    few, said = restricted(checker, teachers, others), Opinion(*(array[:, chosen] for array in opinion))
    full = _one_by_one(few, conditions, said, is_measured, shots and Measured(*(array[:, chosen] for array in shots)))
    parts = np.array([full.variance, (full.value - found.value[:, chosen]) ** 2, full.spread])
    for own in kinds:
        like = np.flatnonzero(np.isin(teachers, own))
        usual = like[~stands_out[teachers[like]]]
        like = usual if len(usual) else like
        variance, difference, spread = (parts[..., like] / noise[teachers[like]]).mean(2, keepdims=True)
        # Two answers that are equally good differ too, so only a larger difference counts against the shared one.
        found.variance[:, own] = np.maximum(variance, variance / 2 + difference) * noise[own]
        found.spread[:, own] = spread * noise[own]
    np.maximum(found.variance, opinion.spread / 2, out=found.variance)
    found.is_checked[:] = checker.is_resolved(conditions)
    for whole, part in zip(found, full, strict=True):
        whole[:, chosen] = part
    return found


def _empty(shape: tuple[int, ...]) -> Checked:
    return Checked(np.zeros(shape), np.zeros(shape), np.zeros(shape), np.zeros(shape, bool))


def _one_by_one(
    checker: Checker, conditions: np.ndarray, opinion: Opinion, is_measured: np.ndarray, shots: Measured | None
) -> Checked:
    found, size = _empty(opinion.value.shape), opinion.value.shape[1]
    places = is_measured.cumsum() - 1
    for own, block in _blocks(checker, size):
        extra = len(block.teaching) - len(own)

        def padded(array: np.ndarray, rows: np.ndarray, own: np.ndarray = own, extra: int = extra) -> np.ndarray:
            """With room for the teachers' columns, whose answers are not needed."""
            return np.pad(array[np.ix_(rows, own)], ((0, 0), (extra, 0)), constant_values=1)

        for rows in _parts(np.flatnonzero(~is_measured), len(own)) + _parts(np.flatnonzero(is_measured), len(own)):
            said = Opinion(*(padded(array, rows) for array in opinion))
            if shots and is_measured[rows[0]]:
                part = block.measured(conditions[rows], said, Measured(*(padded(a, places[rows]) for a in shots)))
            else:
                part = block.unseen(conditions[rows], said)
            for whole, array in zip(found, part, strict=True):
                whole[np.ix_(rows, own)] = array[:, extra:]
    return found


def on_held_out(checker: Checker) -> Checked:
    """What it would say at the held-out conditions, if they had no shots."""
    held = checker.evidence.held_out
    return checked_in_blocks(checker, held.conditions, held.model, np.zeros(len(held.conditions), bool), None)


def few_teachers(checker: Checker) -> np.ndarray:
    """Some of each kind."""
    kinds = np.where(checker.teaching, checker.traits.kinds, np.nan)
    of_kinds = (np.flatnonzero(kinds == kind) for kind in np.unique(kinds[checker.teaching]))
    rng = np.random.default_rng(0)
    return np.concatenate([np.sort(rng.permutation(own)[:_TEACHERS_OF_A_KIND]) for own in of_kinds])


def restricted(checker: Checker, teachers: np.ndarray, others: np.ndarray) -> Checker:
    columns = np.concatenate([teachers, others])
    teaching = np.arange(len(columns)) < len(teachers)
    return replace(checker, evidence=checker.evidence[columns], traits=checker.traits[columns], teaching=teaching)


def _blocks(checker: Checker, size: int) -> Iterator[tuple[np.ndarray, Checker]]:
    """Some of the last `size` columns, and a checker whose last columns those are."""
    evidence, total = checker.evidence, len(checker.teaching)
    most = max(_FEWEST_COLUMNS, 2 * _VALUES_AT_ONCE // max(8, len((evidence.trained or evidence.held_out).conditions)))
    if size <= most:
        yield np.arange(size), checker
        return
    teachers = few_teachers(checker) if size == total else np.arange(total - size)
    for own in np.array_split(np.arange(size), -(-size // most)):
        yield own, restricted(checker, teachers, total - size + own)


def _parts(rows: np.ndarray, columns: int) -> list[np.ndarray]:
    count = 1 + len(rows) * max(columns, _FEWEST_COLUMNS // 4) // _VALUES_AT_ONCE
    return [part for part in np.array_split(rows, count) if len(part)]
