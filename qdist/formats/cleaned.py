"""Mitigated maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from qdist.errors import some_of
from qdist.formats.arrays import NamedArrays
from qdist.schema.maps import Grid

FLAGS = {
    "unfamiliar": "unlike the training maps, or not explained by the learned noise",
    "fringes_lost": "fringes of a state so large would lie below the shot noise",
}


@dataclass(frozen=True, eq=False)
class CleanedMaps(NamedArrays):
    """`wigner` (B, P, Q) with `q`, `p` and the `FLAGS` (B,); where the model has them, `wigner_error` and `density`."""

    grid: Grid
    notes: tuple[str, ...]

    def about(self) -> dict[str, Any]:
        return {"notes": np.array(self.notes, str)}

    def table(self) -> Iterator[list[Any]]:
        columns = [name for name in ("wigner", "wigner_error") if name in self]
        yield ["map", "q", "p", *columns, *FLAGS]
        for row, p, q in np.ndindex(self["wigner"].shape):
            values = [self[name][row, p, q] for name in columns]
            yield [row, self["q"][q], self["p"][p], *values, *(self[flag][row] for flag in FLAGS)]

    def __str__(self) -> str:
        integrals = self.grid.integral(self["wigner"])
        lines = [
            f"{len(integrals):,} maps of {self.grid}; integrals from {integrals.min():.3f} to {integrals.max():.3f}"
        ]
        if "wigner_error" in self:
            lines.append(f"typical error of a pixel: {np.sqrt(np.square(self['wigner_error']).mean()):.2g}")
        for flag, meaning in FLAGS.items():
            if rows := np.flatnonzero(self[flag]).tolist():
                lines.append(f"{flag} ({meaning}): maps {some_of(rows)}")
        return "\n".join([*lines, *self.notes])
