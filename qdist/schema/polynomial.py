"""Polynomials in the ladder operators of one bosonic mode."""

import re
from dataclasses import dataclass

import numpy as np

from qdist.errors import QdistError
from qdist.schema.terms import NUMBER, terms_of

HAMILTONIANS = {"kerr": "1.2 ad^2 a^2", "squeezing": "-1 ad a + 0.5 ad^2 a^2 - a - ad"}
"""Those of the mitigation paper."""
MAX_DEGREE = 8

_FACTOR = r"(ad|a|n)(?:\s*\^\s*(\d+))?"
_TERM = re.compile(
    rf"\s*(?P<sign>[+-])?\s*(?P<weight>{NUMBER}j?|\(\s*-?{NUMBER}\s*[+-]\s*{NUMBER}j\s*\))?"
    rf"(?P<factors>(?:[\s*]*{_FACTOR})*)\s*"
)


@dataclass(frozen=True)
class Polynomial:
    """Σ weight · word. A word lists its factors from the left, True for a†.

    >>> Polynomial.parse("0.5 ad^2 - 2j n").terms
    (((0.5+0j), (True, True)), ((-0-2j), (True, False)))
    """

    terms: tuple[tuple[complex, tuple[bool, ...]], ...]

    @classmethod
    def parse(cls, text: str) -> "Polynomial":
        source = HAMILTONIANS.get(text.strip().lower(), text).lower().replace("−", "-").replace("**", "^")
        terms, remedy = [], "give kerr, squeezing, or terms in a, ad and n, as in '1.2 ad^2 a^2 - 0.5 a - 0.5 ad'"
        for match in terms_of(re.sub(r"a(†|dag)", "ad", source), _TERM, f"the Hamiltonian {text!r:.80}", remedy):
            word: tuple[bool, ...] = ()
            for name, power in re.findall(_FACTOR, match["factors"]):
                word += {"ad": (True,), "a": (False,), "n": (True, False)}[name] * min(int(power or 1), MAX_DEGREE + 1)
            weight = complex((match["weight"] or "1").replace(" ", ""))
            if len(word) > MAX_DEGREE or not np.isfinite(weight):
                raise QdistError(f"{match[0].strip()!r:.60} needs a finite weight and at most {MAX_DEGREE} factors.")
            terms.append((-weight if match["sign"] == "-" else weight, word))
        return cls(tuple(terms))
