"""Cutting the text of a sum into its terms."""

import re
from collections.abc import Iterator

from qdist.errors import QdistError

NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"


def terms_of(source: str, term: re.Pattern[str], what: str, remedy: str) -> Iterator[re.Match[str]]:
    """A `term` has the groups sign, weight and factors. It needs one of the last two, and after the first a sign."""
    position = 0
    while position < len(source) or position == 0:
        match = term.match(source, position)
        if not match or not (match["weight"] or match["factors"]) or (position and not match["sign"]):
            raise QdistError(f"cannot read {what} at character {position + 1}; {remedy}.")
        yield match
        position = match.end()
