"""Mitigated maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qdist.errors import some_of
from qdist.results.arrays import NamedArrays
from qdist.schema.maps import Grid, Maps
from qdist.settings import stated

if TYPE_CHECKING:
    from qdist.reports.plots import Figure

FLAGS = {
    "unfamiliar": "unlike the training maps, or not explained by the learned noise",
    "fringes_lost": "fringes of a state so large would lie below the shot noise",
}


@dataclass(frozen=True, eq=False, repr=False)
class CleanedMaps(NamedArrays):
    """`wigner` (B, P, Q) with `q`, `p` and the `FLAGS` (B,); where the model has them, `wigner_error` and `density`."""

    noisy: Maps
    grid: Grid
    wigner: np.ndarray
    error: np.ndarray | None
    density: np.ndarray | None
    flags: dict[str, np.ndarray]
    notes: tuple[str, ...]

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        q, p = self.grid.axes
        optional = stated(wigner_error=self.error, density=self.density)
        return {"wigner": self.wigner, "q": q, "p": p, "time": self.noisy.time} | self.flags | optional

    def plot(self) -> "Figure":
        """Up to four of the noisy maps, above what became of them."""
        from qdist.reports.map_plots import cleaning_figure  # it brings matplotlib
        from qdist.reports.plots import styled

        return styled(cleaning_figure, self.noisy, self.wigner, self.grid, self.flags)

    def about(self) -> dict[str, Any]:
        return {"notes": np.array(self.notes, str)}

    def table(self) -> Iterator[list[Any]]:
        columns = [name for name in ("wigner", "wigner_error") if name in self]
        yield ["map", "q", "p", *columns, *FLAGS]
        for row, p, q in np.ndindex(self["wigner"].shape):
            values = [self[name][row, p, q] for name in columns]
            yield [row, self["q"][q], self["p"][p], *values, *(self[flag][row] for flag in FLAGS)]

    def described(self, room: int) -> str:
        integrals = self.grid.integral(self["wigner"])
        lines = [
            f"{len(integrals):,} maps of {self.grid}; integrals from {integrals.min():.3f} to {integrals.max():.3f}"
        ]
        if self.error is not None:
            lines.append(f"typical error of a pixel: {np.sqrt(np.square(self.error).mean()):.2g}")
        for flag, meaning in FLAGS.items():
            if rows := np.flatnonzero(self[flag]).tolist():
                lines.append(f"{flag} ({meaning}): maps {some_of(rows)}")
        return "\n".join([*lines, *self.notes])
