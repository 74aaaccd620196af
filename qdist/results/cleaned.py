"""Mitigated maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qdist.errors import some_of
from qdist.results.arrays import NamedArrays
from qdist.results.cavity import flat_keys, listing
from qdist.schema.estimate import Estimates
from qdist.schema.maps import Grid, Maps
from qdist.settings import stated

if TYPE_CHECKING:
    from qdist.reports.plots import Figure

FLAGS = {
    "unfamiliar": "not explained by the learned noise, or with errors of a third of the map",
    "fringes_lost": "fringes of a state so large would lie below the shot noise",
}


@dataclass(frozen=True, eq=False, repr=False)
class CleanedMaps(NamedArrays):
    """`wigner` (B, P, Q) with `q`, `p` and the `FLAGS` (B,); `density` and its quantities, as `estimate` gives them."""

    noisy: Maps
    grid: Grid
    wigner: np.ndarray
    error: np.ndarray
    density: np.ndarray | None
    estimates: Estimates
    targets: tuple[str, ...]
    flags: dict[str, np.ndarray]
    contradicted: np.ndarray
    """(B,): whether the model misses the noisy maps by much of what the noise did to them."""
    notes: tuple[str, ...]

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        q, p = self.grid.axes
        optional = stated(wigner_error=self.error, density=self.density) | flat_keys(self.estimates)
        return {"wigner": self.wigner, "q": q, "p": p, "time": self.noisy.time} | self.flags | optional

    def plot(self) -> "Figure":
        """Up to four of the noisy maps, above what became of them."""
        from qdist.reports.map_plots import cleaning_figure  # it brings matplotlib
        from qdist.reports.plots import styled

        return styled(cleaning_figure, self.noisy, self.wigner, self.grid, self.flags)

    def about(self) -> dict[str, Any]:
        return {"fidelity_names": np.array(self.targets, str), "notes": np.array(self.notes, str)}

    def table(self) -> Iterator[list[Any]]:
        columns = ["wigner", "wigner_error"]
        yield ["map", "q", "p", *columns, *FLAGS]
        for row, p, q in np.ndindex(self["wigner"].shape):
            values = [self[name][row, p, q] for name in columns]
            yield [row, self["q"][q], self["p"][p], *values, *(self[flag][row] for flag in FLAGS)]

    def described(self, room: int) -> str:
        integrals = self.grid.integral(self["wigner"])
        lines = [
            f"{len(integrals):,} maps of {self.grid}; integrals from {integrals.min():.3f} to {integrals.max():.3f}"
        ]
        lines.append(f"typical error of a pixel: {np.sqrt(np.square(self.error).mean()):.2g}")
        if self.estimates:
            lines += listing(self.estimates, self.targets, room // 2)
        for flag, meaning in FLAGS.items():
            if rows := np.flatnonzero(self[flag]).tolist():
                lines.append(f"{flag} ({meaning}): maps {some_of(rows)}")
        return "\n".join([*lines, *self.notes])
