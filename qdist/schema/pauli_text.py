"""Sums of Pauli strings as text: qdist's `0.5 X0 Y1`, and what OpenFermion, PennyLane, Cirq and Qiskit print.

The first four differ only in how they spell a factor and bracket a product, so one grammar reads them:

    sum := term (± term)…      term := ±… factor ([*@] factor)…      factor := number | Pauli | (sum) | [sum]
"""

import re
from collections.abc import Iterable

from qdist.errors import QdistError
from qdist.schema.terms import NUMBER

Factors = tuple[tuple[int, int], ...]
"""(site, axis) pairs, with X, Y, Z = 1, 2, 3."""
Terms = list[tuple[complex, Factors]]

_SITE = r"(?:0|[1-9]\d{0,8})(?![\d.])"
_PAULI = rf"(?:cirq\.|qml\.|pauli)*[XYZ](?:_?{_SITE}|\s*\((?:wires=)?(?:{_SITE}|\[{_SITE}\]|q_?{_SITE}|(?:q|cirq\.LineQubit)\({_SITE}\))\))"  # noqa: E501
_IDENTITY = r"I_?\d+|(?:qml\.)?I(?:dentity)?\((?:wires=)?[\d\[\], ]*\)|(?<![\w.])(?-i:I)(?=\s*(?:[-+)\]]|$))|\[\s*\]"
_TOKEN = re.compile(
    rf"\s*(?:(?P<paulis>{_PAULI}(?:[\s*@]*{_PAULI})*)|(?P<identity>{_IDENTITY})|(?P<number>{NUMBER}j?)"
    r"|(?P<open>(?:np\.\w+)?\(|\[)|(?P<close>[)\]])|(?P<sign>[+-])|(?P<times>[*@])|(?P<end>\Z)|(?P<other>.))",
    re.IGNORECASE | re.DOTALL,
)
_FACTOR = re.compile(r"([XYZ])\D*(\d+)")
_AXES = {"X": 1, "Y": 2, "Z": 3}
_DEEPEST = 20
_COMPLEX = rf"\(?\s*(?P<weight>[-+]?{NUMBER}(?:\s*[-+]\s*{NUMBER})?j?)"


def terms_in(text: str) -> Terms:
    text = text.replace("−", "-").strip()
    if "SparsePauliOp" in text[:40] or re.match(r"""\[\s*\(\s*['"]""", text):
        return _qiskit(text)
    if text.startswith("cirq.PauliSum("):
        return _cirq_repr(text)
    return _Reader(text.removeprefix("QubitOperator:")).whole()


def from_labels(labels: Iterable[str], weights: Iterable[complex]) -> Terms:
    """From Qiskit's labels, such as XIZ, with qubit 0 on the right."""
    return [
        (weight, tuple((site, _AXES[letter]) for site, letter in enumerate(reversed(label)) if letter != "I"))
        for label, weight in zip(labels, weights, strict=True)
    ]


class _Reader:
    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, _TOKEN.finditer(text)
        self.token = next(self.tokens)

    def whole(self) -> Terms:
        terms = self._sum(0)
        self._take("end")
        return terms

    def _take(self, kind: str) -> str:
        if self.token.lastgroup != kind:
            raise self._fault()
        taken, self.token = self.token[kind], next(self.tokens, self.token)
        return taken

    def _sum(self, depth: int) -> Terms:
        terms = self._term(depth)
        while self.token.lastgroup == "sign":
            terms += self._term(depth)
        return terms

    def _term(self, depth: int) -> Terms:
        sign = 1
        while self.token.lastgroup == "sign":
            sign *= -1 if self._take("sign") == "-" else 1
        product: Terms = [(sign * weight, factors) for weight, factors in self._factor(depth)]
        # A bare number may not follow a factor: `Z0 1` could mean Z0 Z1.
        while self.token.lastgroup in ("times", "paulis", "identity", "open"):
            if self.token.lastgroup == "times":
                self._take("times")
            factor = self._factor(depth)
            if len(product) > 1 and len(factor) > 1:
                raise QdistError(f"{self.text!r:.80} multiplies two sums; multiply them out.")
            product = [(u * v, left + right) for u, left in product for v, right in factor]
        return product

    def _factor(self, depth: int) -> Terms:
        kind = self.token.lastgroup
        if kind == "paulis":
            written = re.sub(r"CIRQ\.|QML\.", "", self._take(kind).upper())
            return [(1, tuple((int(site), _AXES[letter]) for letter, site in _FACTOR.findall(written)))]
        if kind == "identity":
            self._take(kind)
            return [(1, ())]
        if kind == "number":
            return [(complex(self._take(kind)), ())]
        if depth == _DEEPEST:
            raise self._fault()
        self._take("open")
        terms = self._sum(depth + 1)
        self._take("close")
        is_number = not any(factors for _, factors in terms)
        return [(sum(weight for weight, _ in terms), ())] if is_number else terms

    def _fault(self) -> QdistError:
        position = self.token.start(self.token.lastgroup or 0)
        rest = self.text[position:]
        remedy = "write letters with their sites, as in 'X0 Y1' or '0.5 Z0 Z1 - X2'"
        if re.match(r"[XYZ]\s*\(\s*(q\(\d+,|['\"a-z])", rest):
            remedy = "number the qubits from 0, in the order of the shots"
        elif "^" in rest[:8]:
            remedy = "turn a fermionic operator into one of qubits first"
        elif rest.startswith((",", ";")):
            remedy = "give one observable at a time, with spaces between the factors of a product"
        if len(self.text) > 80:
            return QdistError(f"cannot read the operator at {rest!r:.40}, character {position + 1:,}; {remedy}.")
        return QdistError(f"cannot read {self.text!r} at character {position + 1}; {remedy}.")


def _qiskit(text: str) -> Terms:
    """SparsePauliOp(['XZ', …], coeffs=[…]), or its `to_list()`."""
    if "..." in text:
        raise QdistError("this SparsePauliOp was cut short with '...' when it was printed; print its to_list().")
    listed, has_weights, numbers = re.sub(r"np\.\w+", "", text).partition("coeffs=")
    labels = re.findall(r"""['"]([^'"]*)['"]""", listed)
    after_labels = re.findall(rf"""['"]\)?\s*,\s*\(?{_COMPLEX}""", listed)
    weights = re.findall(_COMPLEX, numbers) if has_weights else after_labels
    is_whole = len(labels) == len(weights) and text.count("[") == text.count("]") and len(set(map(len, labels))) == 1
    if not is_whole or set("".join(labels)) - set("IXYZ"):
        raise QdistError(f"cannot read {text!r:.60}; it needs labels of one length and a number for each.")
    if "SparsePauliOp" not in text and not all(weight.endswith("j") for weight in weights):
        raise QdistError(
            f"{text!r:.60} does not say where qubit 0 is; write 'X0 Z1', or for Qiskit's order put the list in "
            "SparsePauliOp.from_list(…)."
        )
    return from_labels(labels, map(_complex, weights))


def _cirq_repr(text: str) -> Terms:
    """{frozenset({(cirq.LineQubit(0), cirq.X), …}): (0.5+0j), …}"""
    entries = re.findall(rf"frozenset\(([^:]*)\):\s*(?:np\.\w+)?{_COMPLEX}", text)
    pairs = [re.findall(r"LineQubit\((\d+)\), cirq\.([XYZ])", key) for key, _ in entries]
    if len(entries) != text.count("frozenset") or sum(map(len, pairs)) != text.count("Qubit(") or text[-2:] != "))":
        raise QdistError(f"cannot read {text!r:.60}; give a whole PauliSum of LineQubits.")
    return [
        (_complex(weight), tuple((int(site), _AXES[letter]) for site, letter in own))
        for (_, weight), own in zip(entries, pairs, strict=True)
    ]


def _complex(text: str) -> complex:
    try:
        return complex("".join(text.split()))
    except ValueError:
        raise QdistError(f"the weight {text!r:.40} is no number; mend it.") from None
