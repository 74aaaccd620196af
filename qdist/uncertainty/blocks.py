"""Checking many values at many conditions a block at a time, so that memory stays bounded."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from qdist.uncertainty.checking import Checked, Checker
from qdist.uncertainty.evidence import Measured, Opinion

_VALUES_AT_ONCE = 1 << 17
_FEWEST_COLUMNS = 2000
_TEACHERS_OF_A_KIND = 100


def checked_in_blocks(
    checker: Checker, conditions: np.ndarray, opinion: Opinion, is_measured: np.ndarray, shots: Measured | None
) -> Checked:
    """Of the checker's last J columns, at Q conditions. `shots` has a row for each that `is_measured` (Q,)."""
    count, size = opinion.value.shape
    found = Checked(
        np.zeros((count, size)), np.zeros((count, size)), np.zeros((count, size)), np.zeros((count, size), bool)
    )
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
