"""How a block keeps shots in local bases: their bits, the unitaries of its settings, and which each shot had."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from qdist.schema.axes import axes_of_tokens, axes_of_unitaries, distinct_settings, tokens_along, unitaries_along


class KnownUnitaries:
    """Those that a file gave (S, L, 2, 2). Tokens keep only the axis, and an export should give back the same."""

    def __init__(self, unitaries: np.ndarray) -> None:
        self.unitaries = unitaries

    def of(self, records: np.ndarray) -> np.ndarray:
        """(M, L, 2, 2); where none is known, one that measures the same."""
        places = np.array([self._places.get(row.tobytes(), -1) for row in records // 2])
        found = unitaries_along(axes_of_tokens(records))
        found[places >= 0] = self.unitaries[places[places >= 0]]
        return found

    @cached_property
    def _places(self) -> dict[bytes, int]:
        return {row.tobytes(): n for n, row in enumerate(tokens_along(axes_of_unitaries(self.unitaries)) // 2)}


def as_arrays(records: np.ndarray, known: KnownUnitaries | None = None) -> dict[str, np.ndarray]:
    """`records` (M, L) of bits, `unitaries` (S, L, 2, 2), and `settings` (M,), which number those."""
    firsts, settings = distinct_settings(records)
    order = firsts.argsort()
    some = records[firsts[order]]
    unitaries = known.of(some) if known else unitaries_along(axes_of_tokens(some))
    return {"records": (records % 2).astype(np.uint8), "unitaries": unitaries, "settings": order.argsort()[settings]}


def as_tokens(arrays: Mapping[str, np.ndarray]) -> np.ndarray:
    return tokens_along(axes_of_unitaries(arrays["unitaries"]))[arrays["settings"]] + arrays["records"]
