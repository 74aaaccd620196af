"""Observables as OpenFermion, PennyLane, Qiskit and Cirq hold them. None of those libraries is imported."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from qdist.errors import QdistError
from qdist.schema.pauli import LETTERS, PauliSum
from qdist.schema.pauli_text import Factors, Terms, from_labels


def is_operator(given: Any) -> bool:
    """Some of them are sequences too, of their terms."""
    return isinstance(given, str | PauliSum) or _library(given) is not None


def observable_of(given: Any) -> PauliSum:
    if isinstance(given, PauliSum):
        return given
    if isinstance(given, str):
        return PauliSum.parse(given)
    try:
        terms = _READERS[_library(given) or ""](given)
    except (AttributeError, KeyError, TypeError, ValueError):
        raise QdistError(
            f"a {type(given).__name__} is no sum of Pauli strings with numbers for weights; give text such as "
            "'0.5 X0 Y1', or a qubit operator of OpenFermion, PennyLane, Qiskit or Cirq."
        ) from None
    return PauliSum.hermitian(terms, f"the {type(given).__name__}")


def _library(given: Any) -> str | None:
    """The one that its class, or a base of it, is from."""
    packages = (kind.__module__.partition(".")[0] for kind in type(given).__mro__)
    return next((package for package in packages if package in _READERS), None)


def _factors(pairs: Iterable[tuple[Any, Any]]) -> Factors:
    return tuple((_site(qubit), LETTERS.index(str(letter))) for qubit, letter in pairs if str(letter) != "I")


def _site(qubit: Any) -> int:
    if isinstance(qubit, int | np.integer) and qubit >= 0:
        return int(qubit)
    if match := re.fullmatch(r"q_?(\d+)|q\((\d+)\)", str(qubit)):
        return int(match[1] or match[2])
    raise QdistError(f"an operator acts on the qubit {qubit!r:.40}; number the qubits from 0, as in the shots.")


def _openfermion(operator: Any) -> Terms:
    return [(complex(weight), _factors(string)) for string, weight in operator.terms.items()]


def _pennylane(operator: Any) -> Terms:
    return [(complex(weight), _factors(word.items())) for word, weight in operator.pauli_rep.items()]


def _qiskit(operator: Any) -> Terms:
    if hasattr(operator, "to_list"):
        labels, weights = zip(*operator.to_list(), strict=True)
        return from_labels(labels, map(complex, weights))
    return from_labels([operator.to_label().lstrip("-i")], [(-1j) ** int(operator.phase)])


def _cirq(operator: Any) -> Terms:
    strings = [operator] if hasattr(operator, "coefficient") else operator
    return [(complex(string.coefficient), _factors(string.items())) for string in strings]


_READERS: Mapping[str, Any] = {"openfermion": _openfermion, "pennylane": _pennylane, "qiskit": _qiskit, "cirq": _cirq}
