"""Adding one spin ½ to SU(2) multiplets. Spins are written doubled, as the integers 2j.

A vector operator is kept as its reduced matrix elements ⟨a‖σ‖b⟩ / ((2j_a + 1)(2j_b + 1))^¼. With that scale the
product σ_L·σ_R of two blocks in a total singlet ψ is −U_L ψ U_Rᵀ. The formulas are Edmonds's (7.1.6) to (7.1.8).
"""

from fractions import Fraction
from functools import cache, lru_cache
from math import copysign, factorial, prod, sqrt
from typing import NamedTuple

import numpy as np

_PAULI_ELEMENT = sqrt(6)  # ⟨½‖σ‖½⟩


class Fusion(NamedTuple):
    """The n multiplets that m old ones and a new spin ½ make, sorted by spin."""

    spins: np.ndarray
    parents: np.ndarray
    """(n,): the old multiplet that each comes from."""
    channels: np.ndarray
    """(n,): each one's place in the `tables`."""
    tables: np.ndarray

    def factors(self) -> np.ndarray:
        """(4, n, n). They carry a scalar operator of the old block over; carry a vector one over; make a vector one
        into its product with the new σ; and make the identity into the new σ.
        """
        return self.tables.take(self.channels, 1).take(self.channels, 2)

    def lift(self, operators: np.ndarray) -> np.ndarray:
        """Old matrix elements (…, m, m), each at its children's places (…, n, n)."""
        return operators.take(self.parents, -1).take(self.parents, -2)


def fuse(spins: np.ndarray) -> Fusion:
    return _fuse(tuple(spins.tolist()))


@lru_cache(maxsize=2048)
def _fuse(old: tuple[int, ...]) -> Fusion:
    before = np.array(old)
    spins = np.concatenate([before + 1, before - 1])
    order = spins.argsort(kind="stable")[old.count(0) :]
    parents = order % len(old)
    return Fusion(spins[order], parents, 2 * before[parents] + (order < len(old)), _tables(8 * (max(old) // 8 + 1)))


@cache
def _tables(top: int) -> np.ndarray:
    """The four factors between channels 2·(old spin) + (whether it is raised), for old spins below `top`."""
    channels = [(j, j + step) for j in range(top) for step in (-1, 1)]
    tables = np.zeros((4, len(channels), len(channels)))
    for row, (a, big_a) in enumerate(channels):
        for column, (b, big_b) in enumerate(channels):
            if min(big_a, big_b) < 0 or abs(a - b) not in (0, 2):
                continue
            old_scale, new_scale = ((a + 1) * (b + 1)) ** 0.25, ((big_a + 1) * (big_b + 1)) ** 0.25
            vector = _sign(a + big_b + 3) * new_scale * old_scale * _six_j(a, big_a, 1, big_b, b, 2)
            product = _sign(b + 1 + big_a) * old_scale * _PAULI_ELEMENT * _six_j(big_a, 1, a, 2, b, 1)
            new_spin = _sign(a + big_a + 3) * new_scale * _PAULI_ELEMENT * _six_j(1, big_a, a, big_b, 1, 2)
            tables[:, row, column] = row == column, vector, product * (big_a == big_b), new_spin * (a == b)
    return tables


def _sign(doubled: int) -> int:
    return -1 if doubled % 4 else 1


def _six_j(a: int, b: int, c: int, d: int, e: int, f: int) -> float:
    """Racah's formula for {a b c; d e f}."""
    triads = [(a, b, c), (a, e, f), (d, b, f), (d, e, c)]
    if any(sum(triad) % 2 or 2 * max(triad) > sum(triad) for triad in triads):
        return 0.0
    lows = [sum(triad) // 2 for triad in triads]
    highs = [(a + b + d + e) // 2, (b + c + e + f) // 2, (a + c + d + f) // 2]
    triangles = prod(
        Fraction(prod(factorial(low - side) for side in triad), factorial(low + 1))
        for low, triad in zip(lows, triads, strict=True)
    )
    series = sum(
        Fraction((-1) ** t * factorial(t + 1), prod(factorial(abs(t - bound)) for bound in lows + highs))
        for t in range(max(lows), min(highs) + 1)
    )
    return copysign(sqrt(series**2 * triangles), series)


@cache
def clebsch_gordan(new: int, old: int) -> np.ndarray:
    """⟨old m; ½ s | new M⟩ as (M, s, m), with M, s and m descending."""
    coefficients = np.zeros((new + 1, 2, old + 1))
    for row, big_m in enumerate(range(new, -new - 1, -2) if abs(new - old) == 1 else ()):
        for s, m in enumerate((big_m - 1, big_m + 1)):
            if abs(m) <= old:
                along = (old + 1 + (new - old) * (1 - 2 * s) * big_m) / (2 * (old + 1))
                coefficients[row, s, (old - m) // 2] = sqrt(along) * (-1 if new < old and s == 0 else 1)
    return coefficients
