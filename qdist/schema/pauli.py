"""Pauli matrices, and weighted sums of Pauli strings: Hamiltonians and observables alike."""

import cmath
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from qdist.errors import QdistError
from qdist.schema.pauli_text import Terms, terms_in

LETTERS = "IXYZ"
PAULI = np.array([[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]])

X, Y, Z = 1, 2, 3
PauliString = tuple[tuple[int, int], ...]
"""(site, axis) pairs in the order of the sites, with X, Y, Z = 1, 2, 3."""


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
        """From qdist's own spelling, or as OpenFermion, PennyLane, Qiskit or Cirq print it."""
        return cls.hermitian(terms_in(text), f"{text!r:.80}")

    @classmethod
    def hermitian(cls, terms: Terms, what: str) -> "PauliSum":
        """From complex weights, whose imaginary parts must be no more than rounding."""
        for weight, factors in terms:
            if not cmath.isfinite(weight):
                raise QdistError(f"{what} has the weight {weight.real}; give a finite one.")
            if len({site for site, _ in factors}) < len(factors):
                raise QdistError(f"{spell(factors)!r:.80} names a site twice; give each site one letter.")
        imaginary = cls.of((weight.imag, factors) for weight, factors in terms if weight.imag)
        largest = max((abs(weight) for weight, _ in terms), default=0)
        for weight, string in imaginary.terms:
            if abs(weight) > 1e-7 * largest:
                raise QdistError(
                    f"{what} is not Hermitian: {spell(string) or 'its constant'} has the imaginary weight {weight:g}j; "
                    "give real weights."
                )
        return cls.of((weight.real, factors) for weight, factors in terms)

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
