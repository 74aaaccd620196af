"""Learning a channel from fiducial pairs: each reference's state, sent through it, must give the noisy maps."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import least_squares

from qdist.bosons.wigner import wigner_maps, wigner_matrix
from qdist.models.maps.base import Fiducials
from qdist.models.maps.lindblad.channel import JUMPS, MARKOV, Channel, there_and_back
from qdist.models.maps.lindblad.tomography import Measurements
from qdist.schema.maps import pixel_noise


@dataclass(frozen=True)
class Evidence:
    pairs: Fiducials
    states: np.ndarray
    """(B, N²), of the references."""

    @classmethod
    def of(cls, pairs: Fiducials, levels: int) -> "Evidence":
        transform = wigner_matrix(pairs.maps.space.grid, levels)
        seen = Measurements.of(transform @ transform.T, pairs.reference.reshape(len(pairs.time), -1) @ transform.T)
        return cls(pairs, seen.nearest_states())

    def earliest(self) -> "Evidence":
        """Pairs whose references have not yet left a trace in the bath."""
        first = self.pairs.time == self.pairs.time.min()
        return Evidence(self.pairs[first], self.states[first])

    def residuals(self, channel: Channel) -> np.ndarray:
        """(B, R, P, Q)"""
        maps = self.pairs.maps
        predicted = np.empty((*maps.wigner.shape[:2], self.states.shape[1]))
        for column, bath in enumerate(map(channel.bath, maps.space.rates)):
            for tau in np.unique(maps.time):
                predicted[maps.time == tau, column] = there_and_back(bath, self.states[maps.time == tau], tau)
        return wigner_maps(predicted, maps.space.grid) - maps.wigner

    def misfit(self, channel: Channel) -> float:
        """The share of the maps' sum of squares that neither the channel nor shot noise explains."""
        maps = self.pairs.maps
        noise = np.square(pixel_noise(maps.wigner, maps.space.shots)).mean() * (1 - np.pi**2 * maps.wigner**2).mean()
        return float((np.square(self.residuals(channel)).mean() - noise) / np.square(maps.wigner).mean())

    def best(self, hamiltonian: np.ndarray, start: np.ndarray) -> Channel:
        def residuals(offsets: np.ndarray) -> np.ndarray:
            return self.residuals(Channel(hamiltonian, start + offsets - 1)).ravel()

        # Parameters near 1 give each the same finite difference, large enough for single precision.
        found = least_squares(residuals, np.ones(len(start)), diff_step=1e-4, ftol=1e-4, xtol=1e-5, max_nfev=15).x
        return Channel(hamiltonian, start + found - 1)


def learn_channel(hamiltonian: np.ndarray, evidence: Evidence, held: Evidence, memory: bool | None) -> Channel:
    """With or without `memory`; by default, with it only where the held-out pairs are clearly better explained."""
    parameters = evidence.best(hamiltonian, 0.5 * np.eye(len(MARKOV))[0]).parameters
    parameters[: len(JUMPS)] = parameters[: len(JUMPS)].clip(0)
    markov, held = Channel(hamiltonian, parameters), held.earliest()
    if memory is False or (memory is None and held.misfit(markov) < 1e-4):
        return markov
    pace = 2 / evidence.pairs.maps.time.max()  # what the pairs can resolve
    start = np.array([0, pace, (pace / 4) ** 0.5, 0, 0, 0])
    remembering = evidence.earliest().best(hamiltonian, start)
    return remembering if memory or held.misfit(remembering) < held.misfit(markov) / 2 else markov
