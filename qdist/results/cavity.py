"""States of a cavity, from its Wigner maps."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from qdist.results.arrays import NamedArrays
from qdist.schema.estimate import Estimate, Estimates
from qdist.schema.maps import Grid

if TYPE_CHECKING:
    from qdist.reports.plots import Figure

_MAPS_LISTED = 8


def flat_keys(estimates: Estimates) -> dict[str, np.ndarray]:
    return {key: array for name, e in estimates.items() for key, array in ((name, e.value), (f"{name}_error", e.error))}


def one_by_one(estimates: Estimates, targets: tuple[str, ...]) -> Estimates:
    """Each (B,), with the fidelities under their states' names."""
    plain = {name: estimate for name, estimate in estimates.items() if name != "fidelities"}
    return plain | {f"fidelity {name}": estimates["fidelities"][:, k] for k, name in enumerate(targets)}


def listing(estimates: Estimates, targets: tuple[str, ...], room: int) -> list[str]:
    """A line for each of the first maps, as far as there is `room`. What was stated has no error, and is left out."""
    columns, count = one_by_one(estimates, targets), len(estimates["purity"].value)
    shown = min(count, _MAPS_LISTED, room // 400)
    lines = [
        f"map {row}: " + ", ".join(f"{name} {_rounded(e[row])}" for name, e in columns.items() if e.error[row])
        for row in range(shown)
    ]
    return lines + ([f"and {count - shown:,} more"] if 0 < shown < count else [])


def _rounded(estimate: Estimate) -> str:
    digits = int(np.clip(1 - np.floor(np.log10(estimate.error)), 1, 5))
    return f"{estimate.value:.{digits}f} ± {estimate.error:.{digits}f}"


@dataclass(frozen=True, eq=False, repr=False)
class CavityStates(NamedArrays):
    """`density` (B, n, n); `purity`, `parity`, `photons`, `negativity` and the calibration (B,), each with its error.

    `estimates["purity"]` has both, as `.value` and `.error`.
    """

    grid: Grid
    measured: np.ndarray
    """(B, P, Q)"""
    fit: np.ndarray
    """The same, as each state would have been measured."""
    wigner: Estimate
    """The states' own maps."""
    density: np.ndarray
    estimates: Estimates
    targets: tuple[str, ...]
    noise: np.ndarray
    """(B,): a pixel's standard error."""
    notes: tuple[str, ...]

    @cached_property
    def arrays(self) -> dict[str, np.ndarray]:  # type: ignore[override]
        q, p = self.grid.axes
        maps = {"q": q, "p": p, "fit": self.fit, "residual": self.measured - self.fit, "noise": self.noise}
        return {"density": self.density} | flat_keys(self.estimates | {"wigner": self.wigner}) | maps

    def plot(self) -> "Figure":
        """Data, fit, residual and photon distribution of up to four maps."""
        from qdist.reports.map_plots import tomography_figure  # it brings matplotlib
        from qdist.reports.plots import styled

        return styled(tomography_figure, self.measured, self.fit, self.density, self.grid)

    def about(self) -> dict[str, Any]:
        return {"fidelity_names": np.array(self.targets, str), "notes": np.array(self.notes, str)}

    def table(self) -> Iterator[list[Any]]:
        columns = flat_keys(one_by_one(self.estimates, self.targets)) | {"noise": self.noise}
        yield ["map", *columns]
        for row in range(len(self.noise)):
            yield [row, *(column[row] for column in columns.values())]

    def described(self, room: int) -> str:
        ratios = np.sqrt(np.square(self["residual"]).mean((1, 2))) / self.noise
        count = len(ratios)
        head = (
            f"{count:,} map{'s' * (count > 1)} of {self.grid}, on {self.density.shape[-1]} Fock levels; "
            f"residuals of {'up to ' * (count > 1)}{ratios.max():.2f} times the noise"
        )
        return "\n".join([head, *listing(self.estimates, self.targets, room), *self.notes])
