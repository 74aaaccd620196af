"""How far mitigated maps lie from the ideal ones, or from references, which have noise of their own."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from qdist.reports.page import Table, number
from qdist.schema.maps import Maps, pixel_noise, similarity


@dataclass(frozen=True)
class MapComparison:
    maps: Maps
    state: np.ndarray
    """(B,): whose each row is."""
    target: Any
    """(B, P, Q): the ideal maps or, of fiducial pairs, the references."""
    named: dict[int, str]
    """The states that are listed one by one, and left out of every mean."""
    horizon: float

    @cached_property
    def drawn(self) -> np.ndarray:
        plain = ~np.isin(self.state, list(self.named))
        return plain if plain.any() else ~plain

    @cached_property
    def time(self) -> float:
        """That of the headline figures: the nearest to twice the horizon."""
        times = self.maps.time[self.drawn]
        return float(times[np.abs(times - 2 * self.horizon).argmin()])

    @cached_property
    def headline(self) -> np.ndarray:
        return self.drawn & (self.maps.time == self.time)

    @cached_property
    def noise(self) -> np.ndarray:
        """(B,): the standard error of a target's pixel."""
        return pixel_noise(self.target, self.maps.space.shots) if self.maps.fiducial else np.zeros(len(self.target))

    @property
    def ceiling(self) -> float:
        """The similarity that the true maps would have with their targets."""
        rows = self.headline
        noise_shares = self.noise[rows] ** 2 / np.square(self.target[rows]).mean((1, 2))
        return float(np.sqrt((1 - noise_shares).clip(0)).mean())

    @property
    def about(self) -> str:
        against = "their measured references" if self.maps.fiducial else "the ideal maps"
        return (
            f"{self.maps.space}. Trained up to t = {self.horizon:g}. Figures are for {self.headline.sum()} unseen "
            f"states at t = {self.time:g}, against {against}, unless they say otherwise."
        )

    def metrics(self, wigner: np.ndarray) -> dict[str, float]:
        cosines, grid, time, rows = similarity(wigner, self.target), self.maps.space.grid, self.maps.time, self.headline
        found = {"similarity": cosines[rows].mean(), "similarity_worst": cosines[rows].min()}
        if self.maps.fiducial:
            found["similarity_ceiling"] = self.ceiling
        for other in sorted({time[np.abs(time - self.horizon).argmin()], time.max()} - {self.time}):
            found[f"similarity at t={other:g}"] = cosines[self.drawn & (time == other)].mean()
        for state, name in self.named.items():
            found[f"similarity of {name}"] = cosines[(self.state == state) & (time == self.time)].mean()
        found["l1_error"] = grid.integral(np.abs(wigner - self.target)[rows]).mean()
        return {name: float(value) for name, value in found.items()} | {"integral": grid.integral(wigner[rows]).mean()}

    def trust(self, error: np.ndarray, flagged: np.ndarray, wigner: np.ndarray) -> dict[str, float]:
        # Choosing pixels by a noisy reference would choose its outliers.
        visible = (np.abs(wigner if self.maps.fiducial else self.target) > 0.01) & self.headline[:, None, None]
        within = np.abs(wigner - self.target) <= 2 * np.hypot(error, self.noise[:, None, None])
        return {"flagged": float(flagged[self.headline].mean()), "wigner_coverage": float(within[visible].mean())}

    def fidelity(self, densities: np.ndarray, kets: np.ndarray) -> dict[str, float]:
        levels, rows = min(densities.shape[1], kets.shape[1]), self.headline
        kets, densities = kets[rows, :levels], densities[rows, :levels, :levels]
        return {"fidelity": float(np.einsum("bm,bmn,bn->b", kets.conj(), densities, kets).real.mean())}

    def findings(self, table: Table) -> list[str]:
        ranked = sorted(table.items(), key=lambda pair: -pair[1]["similarity"])
        listed = ", ".join(f"{name} {number(row['similarity'])}" for name, row in ranked)
        found = [f"Mean similarity at t = {self.time:g}, best first: {listed}."]
        if self.maps.fiducial:
            found.append(
                f"The references are noisy too, so even the true maps would score only {number(self.ceiling)}."
            )
        return found
