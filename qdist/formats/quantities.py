"""Numbers as people write them in a table: 0,5 and pi/4, 10% and 20 µs, true and false."""

import math
import re
from collections.abc import Sequence

_NUMBER = r"(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?"
_PI = r"pi(?![a-z])"
_FACTOR = rf"(?:{_NUMBER}|{_PI})"
_UNIT = rf"%|°[CF]?|(?!{_PI})[^\W\d_]+(?:/[^\W\d_]+)?(?:\^-?\d)?"
_QUANTITY = re.compile(
    rf"(?P<sign>[+-]?)\s*(?P<above>{_FACTOR}(?:\s*\*\s*{_FACTOR}|\s*{_PI})*)"
    rf"(?:\s*/\s*(?P<below>(?!0\d){_FACTOR}))?\s*(?P<unit>{_UNIT})?",
    re.IGNORECASE,
)
_SYMBOLS = str.maketrans({"−": "-", "π": "pi", "×": "*", "·": "*", "µ": "u", "μ": "u"})
_SWITCHES = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}
_LONGEST = 64


def plain_number(cell: str) -> float:
    """NaN if it is none."""
    try:
        value = float(cell.replace(",", ".").replace("−", "-"))
    except ValueError:
        return math.nan
    loses_digits = abs(value) > 2**53 and cell.isdecimal() and int(cell) != value
    return value if math.isfinite(value) and not loses_digits else math.nan


def quantity(cell: str) -> tuple[float, str]:
    """The value, NaN if there is none, and the unit as it is written. The value of 10% is 0.1."""
    if not math.isnan(value := plain_number(cell)):
        return value, ""
    if cell.lower() in _SWITCHES:
        return _SWITCHES[cell.lower()], ""
    text = re.sub(r"\b(np|numpy|math)\.pi", "pi", cell.translate(_SYMBOLS))
    if len(text) > _LONGEST or not (match := _QUANTITY.fullmatch(text)):
        return math.nan, ""
    factors = re.findall(_FACTOR, match["above"], re.IGNORECASE)
    divisor = _product([match["below"] or "1"]) * (100 if match["unit"] == "%" else 1)
    value = _product(factors) / divisor if divisor else math.nan
    return -value if match["sign"] == "-" else value, match["unit"] or ""


def _product(factors: Sequence[str]) -> float:
    return math.prod(math.pi if factor.lower() == "pi" else plain_number(factor) for factor in factors)
