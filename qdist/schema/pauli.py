"""Pauli matrices, and weighted sums of Pauli strings: Hamiltonians and observables alike."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from qdist.errors import QdistError
from qdist.schema.terms import NUMBER, terms_of

LETTERS = "IXYZ"
PAULI = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

PauliString = tuple[tuple[int, int], ...]
"""(site, axis) pairs in the order of the sites, with X, Y, Z = 1, 2, 3."""

_TERM = re.compile(rf"\s*(?P<sign>[+-]\s*-?)?\s*(?P<weight>{NUMBER})?(?P<factors>(?:[\s*]*[IXYZ]_?\d+)*)\s*")


@dataclass(frozen=True)
class PauliSum:
    """Σ_t weight_t · string_t, with no string twice.

    >>> str(PauliSum.parse("Z1 Z0 - 0.5 x2 + Z0 Z1"))
    '2 Z0 Z1 - 0.5 X2'
    """

    terms: tuple[tuple[float, PauliString], ...]

    @classmethod
    def of(cls, terms: Iterable[tuple[float, Iterable[tuple[int, int]]]]) -> "PauliSum":
        weights: dict[PauliString, float] = {}
        for weight, factors in terms:
            string = tuple(sorted(factors))
            weights[string] = weights.get(string, 0.0) + float(weight)
        return cls(tuple((weight, string) for string, weight in weights.items() if weight))

    @classmethod
    def parse(cls, text: str) -> "PauliSum":
        terms, remedy = [], "write letters with their sites, as in 'X0 Y1' or '0.5 Z0 Z1 - X2'"
        for match in terms_of(text.upper().replace("−", "-"), _TERM, f"{text!r:.80}", remedy):
            factors = [(int(i), LETTERS.index(a)) for a, i in re.findall(r"([XYZ])_?(\d+)", match["factors"])]
            if len({site for site, _ in factors}) < len(factors):
                raise QdistError(f"{match['factors'].strip()!r} names a site twice; give each site one letter.")
            weight = (-1) ** (match["sign"] or "").count("-") * float(match["weight"] or 1)
            if not np.isfinite(weight):
                raise QdistError(f"{text!r:.80} has the weight {match['weight']}; give a finite one.")
            terms.append((weight, factors))
        return cls.of(terms)

    @property
    def weights(self) -> np.ndarray:
        return np.array([weight for weight, _ in self.terms])

    @property
    def sites(self) -> list[int]:
        return sorted({site for _, string in self.terms for site, _ in string})

    def __str__(self) -> str:
        words = []
        for weight, string in self.terms:
            size = [f"{abs(weight):.12g}"] if abs(weight) != 1 or not string else []
            words += ["-" if weight < 0 else "+", *size, *([spell(string)] if string else [])]
        return " ".join(words).removeprefix("+ ") or "0"


def spell(string: PauliString) -> str:
    return " ".join(f"{LETTERS[axis]}{site}" for site, axis in string)
