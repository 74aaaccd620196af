"""Fiducial pairs as evidence about a channel: each reference's state, sent through it, must give the noisy maps."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from qdist.bosons.operators import to_densities, to_vectors
from qdist.bosons.tomography.measurements import Calibration, Design
from qdist.bosons.tomography.observation import Noise, shot_variance, white_variance
from qdist.bosons.wigner import WignerTransform, wigner_transform
from qdist.models.maps.base import Fiducials
from qdist.models.maps.lindblad.channel import Channel, after, compact

_CALIBRATED = Calibration(0, 0)


@dataclass(frozen=True)
class Score:
    """The least-squares problem for a change of the channel, with every state, contrast and offset fitted away."""

    slope: np.ndarray
    curvature: np.ndarray
    squares: float
    noise: Noise
    energy: float
    """The sum of the maps' squares."""

    @property
    def excess(self) -> float:
        return self.noise.excess(self.squares)

    @property
    def misfit(self) -> float:
        """The share of the maps' sum of squares that neither the channel nor white noise explains."""
        return self.excess / self.energy


@dataclass(frozen=True)
class Evidence:
    pairs: Fiducials
    """With their contrast and offset taken out."""
    levels: int
    echo: bool

    @property
    def transform(self) -> WignerTransform:
        return wigner_transform(self.pairs.maps.space.grid, self.levels)

    @cached_property
    def design(self) -> Design:
        return Design(self.transform)

    @cached_property
    def states(self) -> np.ndarray:
        """(B, N²), of the references."""
        return self.design.nearest_states(self.design.values(self.pairs.reference[:, None]), _CALIBRATED)[:, :-1]

    def earliest(self) -> "Evidence":
        """Pairs whose references have not yet left a trace in the bath."""
        return Evidence(self.pairs[self.pairs.time == self.pairs.time.min()], self.levels, self.echo)

    def residuals(self, channel: Channel) -> np.ndarray:
        """Of the noisy maps' equations, if the references were exact."""
        maps = self.pairs.maps
        predicted = np.empty((*maps.wigner.shape[:2], self.levels**2))
        for column, bath in enumerate(channel.baths(maps.space.rates, self.levels)):
            for tau in np.unique(maps.time):
                predicted[maps.time == tau, column] = after(bath, self.states[maps.time == tau], tau, self.echo)
        return (predicted.reshape(-1, self.levels**2) @ self.design.matrix[:, :-1].T - self._values).ravel()

    def score(self, channel: Channel, changes: np.ndarray | tuple[()] = ()) -> Score:
        """For multiples of these small `changes` (k, parameters).

        A reference is as noisy as the other maps, and taking it as exact would bias the rates. This is the conditional
        score of Stefanski and Carroll (Biometrika 74, 1987): residuals of a fit that is linear in the state are
        independent of that fit, and so of the slopes, which are taken at the physical state nearest to it.
        """
        space, basis = self.pairs.maps.space, np.eye(self.levels**2)
        baths, *others = (channel.changed(step).baths(space.rates, self.levels) for step in [np.zeros(1), *changes])
        transfers = {
            tau: [compact(after(bath, basis, tau, self.echo)) for bath in baths]
            for tau in np.unique(self.pairs.maps.time).tolist()
        }
        products, white, pixels, energy = np.zeros((1 + len(others),) * 2), 0.0, 0, 0.0
        for taus, maps in self._by_durations.items():
            design = Design(self.transform, [None, *(transfer for tau in taus for transfer in transfers[tau])])
            values = design.values(maps)
            unknowns = design.nearest_states(values, _CALIBRATED)
            variance = max(white_variance(maps - design.maps(unknowns)), shot_variance(maps, space))
            states = _without_noise(unknowns[:, :-1], variance / design.precision)
            moved = np.zeros((len(maps), 1 + len(others), maps.shape[1], self.levels**2))
            for number, changed in enumerate([baths, *others] if others else []):
                ends = [after(bath, states, tau, self.echo) for tau in taus for bath in changed]
                moved[:, number, 1:] = np.stack(ends, 1)
            for own, vectors in zip(maps, moved, strict=True):
                rows = self.transform.maps(vectors - vectors[0])
                rows[0] = own
                flat, explained = rows.reshape(len(rows), -1), design.values(rows)
                products += flat @ flat.T - explained @ explained.T
            spare = maps.size - values.size
            white, pixels, energy = white + spare * variance, pixels + spare, energy + np.square(maps).sum()
        return Score(products[0, 1:], products[1:, 1:], products[0, 0], Noise(white / pixels, pixels), float(energy))

    @cached_property
    def _values(self) -> np.ndarray:
        return self.design.values(self.pairs.maps.wigner.reshape(-1, 1, *self.transform.grid.shape))

    @cached_property
    def _by_durations(self) -> dict[tuple[float, ...], np.ndarray]:
        """Each reference with all its noisy maps (references, 1 + durations · R, P, Q), by their durations."""
        maps, rows, groups = self.pairs.maps, defaultdict(list), defaultdict(list)
        for row in np.argsort(maps.time, kind="stable"):
            rows[self.pairs.reference[row].tobytes()].append(row)
        for own in rows.values():
            together = np.concatenate([self.pairs.reference[own[:1]], *maps.wigner[own]])
            groups[tuple(maps.time[own].tolist())].append(together)
        return {taus: np.array(group, float) for taus, group in groups.items()}


def _without_noise(states: np.ndarray, variance: float) -> np.ndarray:
    """By Wiener's filter. Noise on high levels, where the channel acts most, would pass for knowledge of it."""
    densities = to_densities(states)
    power = np.square(np.abs(densities))
    return to_vectors(densities * power / (power + 2 * variance + 1e-30))
