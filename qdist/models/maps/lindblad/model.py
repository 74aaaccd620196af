"""`lindblad`: find the initial state that the learned channel takes to the noisy maps, and evolve it without noise."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from pydantic import Field
from threadpoolctl import threadpool_limits
from torch import Tensor

from qdist.bosons.operators import evolution, hamiltonian_matrix, to_densities, to_vectors
from qdist.bosons.wigner import wigner_maps, wigner_matrix
from qdist.errors import QdistError
from qdist.models.maps.base import Cleaned, Fiducials, MapModel
from qdist.models.maps.lindblad.channel import MARKOV, MEMORY, Channel, there_and_back
from qdist.models.maps.lindblad.family import common_ket, with_family
from qdist.models.maps.lindblad.learning import Evidence, learn_channel
from qdist.models.maps.lindblad.tomography import Measurements, most_probable_state
from qdist.schema.maps import Maps, MapSpace, pixel_noise
from qdist.settings import Overrides, Settings

_MOST_PAIRS = 120
_PATTERNS = 8
_MOST_LOSS = 30  # κt; nothing of the state is left long before
_ONE_THREAD = threadpool_limits.wrap(1, "blas")  # NumPy's and SciPy's threads, taking turns, get in each other's way


class LindbladSettings(Settings):
    hamiltonian: str
    levels: int = Field(20, ge=3, le=40)
    memory: bool | None = None
    """Whether the bath remembers; by default the held-out pairs decide."""


class Lindblad(MapModel):
    settings_type = LindbladSettings
    settings: LindbladSettings
    takes_any_maps = True
    learned: Tensor
    remembers: Tensor
    misfit: Tensor
    populations: Tensor
    family: Tensor

    def __init__(self, space: MapSpace, settings: LindbladSettings) -> None:
        super().__init__(space, settings)
        self.hamiltonian = hamiltonian_matrix(settings.hamiltonian, settings.levels)
        for name, size in (("learned", len(MARKOV)), ("remembers", 1), ("misfit", 1), ("populations", settings.levels)):
            self.register_buffer(name, torch.zeros(size, dtype=torch.float64))
        self.register_buffer("family", torch.zeros(settings.levels, 2, dtype=torch.float64))

    @classmethod
    def defaults(cls, space: MapSpace, shots: int, given: Overrides) -> Overrides:
        return {"hamiltonian": space.hamiltonian} if space.hamiltonian else {}

    @classmethod
    def training_defaults(cls, space: MapSpace, settings: Any, shots: int) -> Overrides:
        hamiltonian_matrix(settings.hamiltonian, settings.levels)
        return {"steps": 1}

    @property
    def channel(self) -> Channel:
        return Channel(self.hamiltonian, self.learned.cpu().numpy()[: len(MEMORY if self.remembers else MARKOV)])

    def extra_repr(self) -> str:
        return str(self.channel)

    def wanted(self, time: np.ndarray, tau: np.ndarray) -> np.ndarray:
        """A few numbers need few pairs: of a middling and the longest duration, the earliest and an even choice."""
        durations = np.unique(tau)
        rows = np.flatnonzero(np.isin(tau, durations[[(len(durations) - 1) // 2, -1]]))
        earliest = rows[time[rows] == time[rows].min()][: _MOST_PAIRS // 3]
        return np.isin(np.arange(len(tau)), [*earliest, *rows[:: len(rows) // _MOST_PAIRS | 1]])

    @_ONE_THREAD
    def fit(self, pairs: Fiducials, held: Fiducials) -> tuple[float, float]:
        levels = self.settings.levels
        evidence, checks = Evidence.of(pairs, levels), Evidence.of(held, levels)
        seen = evidence.earliest().states[:, :: levels + 1].mean(0)
        if seen[-2:].sum() > 0.02:
            raise QdistError(f"the references fill all {levels} Fock levels; raise model.levels, or check their units.")
        channel = learn_channel(self.hamiltonian, evidence, checks, self.settings.memory)
        if channel.has_memory:
            evidence, checks = evidence.earliest(), checks.earliest()
        self.learned[: len(channel.parameters)] = torch.from_numpy(channel.parameters)
        self.remembers[:], self.misfit[:] = channel.has_memory, max(checks.misfit(channel), 1e-9)
        # The prior is the training states' photon distribution, with room for others.
        broad = 0.7 ** np.arange(levels)
        self.populations[:] = torch.from_numpy(0.8 * seen + 0.2 * broad / broad.sum())
        self.family[:] = torch.view_as_real(torch.from_numpy(common_ket(evidence.earliest().states)))
        return evidence.misfit(channel), float(self.misfit)

    @_ONE_THREAD
    def mitigate(self, maps: Maps) -> Cleaned:
        if maps.time.max() * maps.space.rates[0] > _MOST_LOSS:
            raise QdistError(f"rate × time is above {_MOST_LOSS}, where no state is left; check the units of both.")
        levels, grid, count = self.settings.levels, maps.space.grid, len(maps.time)
        transform, populations = wigner_matrix(grid, levels), self.populations.cpu().numpy()
        overlaps, pixels = transform @ transform.T, maps.wigner.reshape(count, len(maps.space.rates), -1).astype(float)
        projections, energies = pixels @ transform.T, np.square(pixels).sum((1, 2))
        shot_noise = pixel_noise(maps.wigner, maps.space.shots) ** 2
        if not maps.space.shots and pixels.shape[2] > 1.5 * levels**2:  # what no state could give is a surer measure
            explained = np.square(Measurements.of(overlaps, projections).values).sum((1, 2))
            beyond = (energies - explained).clip(1e-14) / (pixels.shape[1] * (pixels.shape[2] - levels**2))
            shot_noise = np.minimum(2 * shot_noise, beyond)
        densities, errors = np.empty((count, levels, levels), complex), np.empty((count, *grid.shape), np.float32)
        unexplained, family = np.zeros(count, bool), torch.view_as_complex(self.family).cpu().numpy()
        for time, transfers in self._transfers(maps):
            rows = np.flatnonzero(maps.time == time)
            gram = sum(transfer @ overlaps @ transfer.T for transfer in transfers)
            seen = Measurements.of(
                np.asarray(gram), np.einsum("brm,rnm->bn", projections[rows], transfers, optimize=True)
            )
            unitary = evolution(self.hamiltonian, 0 if maps.fiducial else time)
            for row, values, start in zip(rows, seen.values, seen.nearest_states(), strict=True):
                left = energies[row] - values @ values + np.square(seen.matrix @ start - values).sum()
                excess = left - shot_noise[row] * (pixels[row].size + 4 * np.sqrt(2 * pixels[row].size))
                # What the channel gets wrong is not independent from pixel to pixel, but lies in a few patterns.
                wrong = max(excess, float(self.misfit) * energies[row])
                noise = np.sqrt(shot_noise[row] + wrong / _PATTERNS)
                found = most_probable_state(seen.matrix, values, start, noise, populations)
                if family.any() and not maps.fiducial:
                    found = with_family(found, family, seen.matrix, values, noise)
                moved = unitary @ to_densities(np.vstack([found.state, found.deviations])) @ unitary.conj().T
                densities[row] = moved[0]
                errors[row] = np.linalg.norm(wigner_maps(to_vectors(moved[1:]).astype(np.float32), grid), axis=0)
                too_large = moved[0].diagonal()[-2:].real.sum() > 0.02
                unexplained[row] = too_large or excess > (30 * float(self.misfit) + 1e-3) * energies[row]
        return Cleaned(wigner_maps(to_vectors(densities), grid).astype(np.float32), errors, densities, unexplained)

    def _transfers(self, maps: Maps) -> Iterator[tuple[float, np.ndarray]]:
        """For each time, what the channel makes of each entry of an initial state at each rate (R, N², N²)."""
        baths, basis = list(map(self.channel.bath, maps.space.rates)), np.eye(self.settings.levels**2)
        states, before = [bath.lift(basis) for bath in baths], 0.0
        for time in np.unique(maps.time).tolist():
            if maps.fiducial:
                yield time, np.array([there_and_back(bath, basis, time) for bath in baths], float)
                continue
            states, before = [bath.advance(s, time - before) for bath, s in zip(baths, states, strict=True)], time
            yield time, np.array([bath.reduce(s) for bath, s in zip(baths, states, strict=True)], float)
