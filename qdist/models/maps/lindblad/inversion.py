"""From noisy maps back to the initial state that a channel takes to them, and on to what it would have become."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qdist.bosons.markov import Bath
from qdist.bosons.operators import InitialState, evolution, hamiltonian_matrix, to_densities, to_vectors
from qdist.bosons.tomography.measurements import Calibration, Design
from qdist.bosons.tomography.observation import Observation, observe
from qdist.bosons.tomography.posterior import Posterior, envelope, freed, posterior
from qdist.bosons.tomography.quantities import quantities
from qdist.bosons.wigner import wigner_transform
from qdist.models.maps.base import Cleaned
from qdist.models.maps.lindblad.channel import Channel, after, compact
from qdist.models.maps.lindblad.family import with_family
from qdist.models.maps.lindblad.learning import MOST_UNEXPLAINED
from qdist.schema.estimate import Estimate
from qdist.schema.maps import Maps

_STEP = 0.1  # of a finite difference, in standard errors of the channel
_STATES_AT_ONCE = 32


@dataclass(frozen=True)
class Training:
    """What the pairs have taught."""

    channel: Channel
    deviations: np.ndarray
    """(k, parameters): independent changes of the channel, each of one standard error."""
    misfit: float
    populations: np.ndarray
    family: np.ndarray


@dataclass(frozen=True)
class Inverted:
    row: int
    cleaned: Cleaned
    wants_more_levels: bool


@dataclass(frozen=True)
class Inversion:
    """Of maps whose expected contrast and offset have been taken out, on one number of levels."""

    training: Training
    maps: Maps
    calibration: Calibration
    levels: int
    targets: Sequence[InitialState]

    def of(self, rows: np.ndarray) -> Iterator[Inverted]:
        maps, training = self.maps, self.training
        for steps, design in self._designs(np.unique(maps.time[rows])):
            now = rows[maps.time[rows] == steps[-1]]
            for some in np.split(now, range(_STATES_AT_ONCE, len(now), _STATES_AT_ONCE)):
                seen = [
                    replace(one, noise=replace(one.noise, expected=training.misfit * one.energy))
                    for one in observe(design, maps.wigner[some].astype(float), maps.space, self.calibration)
                ]
                found = list(map(self._posterior, seen))
                pulls = self._channel_pulls(design, np.array([one.unknowns[:-1] for one in found]), steps)
                for row, one, own, pull in zip(some, seen, found, pulls, strict=True):
                    yield self._cleaned(row, one, own.with_deviations(own.response(pull)))

    @cached_property
    def _baths(self) -> list[list[Bath]]:
        """At each rate: the channel's, and then those of each small change of it."""
        changes = [np.zeros(1), *_STEP * self.training.deviations]
        return [self.training.channel.changed(change).baths(self.maps.space.rates, self.levels) for change in changes]

    def _designs(self, times: np.ndarray) -> Iterator[tuple[np.ndarray, Design]]:
        """For each time: the times up to it, and what the maps then say of the initial state."""
        transform, basis = wigner_transform(self.maps.space.grid, self.levels), np.eye(self.levels**2)
        baths = self._baths[0]
        states = [] if self.maps.fiducial else [bath.lift(basis) for bath in baths]
        for count, step in enumerate(np.diff(times, prepend=0), 1):
            if self.maps.fiducial:
                transfers = [after(bath, basis, times[count - 1], self.maps.space.echo) for bath in baths]
            else:
                states = [bath.advance(state, step) for bath, state in zip(baths, states, strict=True)]
                transfers = [bath.reduce(state) for bath, state in zip(baths, states, strict=True)]
            yield times[:count], Design(transform, list(map(compact, transfers)))

    def _channel_pulls(self, design: Design, states: np.ndarray, times: np.ndarray) -> np.ndarray:
        """How the projections of these states' maps (B, k, N² + 1) change with each error of the channel."""
        # Even steps share their propagators.
        steps = np.diff(times, prepend=0)
        steps = steps if np.ptp(steps) < 1e-9 else times[-1:]

        def evolved(bath: Bath) -> np.ndarray:
            if self.maps.fiducial:
                return after(bath, states, times[-1], self.maps.space.echo)
            lifted = bath.lift(states)
            for step in steps:
                lifted = bath.advance(lifted, step)
            return bath.reduce(lifted)

        ends = np.array([list(map(evolved, baths)) for baths in self._baths], float).transpose(2, 0, 1, 3)
        changes = (ends[:, 1:] - ends[:, :1]) / _STEP
        pulls = np.zeros((*changes.shape[:2], len(design.gram)))
        for number in range(changes.shape[1]):
            pulls[:, number] = design.projections(design.transform.maps(changes[:, number]))
        return pulls

    def _posterior(self, seen: Observation) -> Posterior:
        known = self.training.populations[: self.levels]
        populations = (envelope(seen.populations) + envelope(np.pad(known, (0, self.levels - len(known))))) / 2
        found = posterior(seen, self.calibration, populations)
        # The calibration may have drifted since the pairs were measured. If these maps show that, they have the say.
        return freed(seen, found) or found

    def _cleaned(self, row: int, seen: Observation, found: Posterior) -> Inverted:
        time, transform = 0 if self.maps.fiducial else self.maps.time[row], seen.design.transform
        unitary = evolution(hamiltonian_matrix(self.training.channel.hamiltonian, self.levels), time)

        def evolved(state: np.ndarray, deviations: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            moved = to_vectors(unitary @ to_densities(np.vstack([state, deviations])) @ unitary.conj().T)
            return moved[0], moved[1:]

        of_initial = found.of_state(found.deviations)
        state, deviations = evolved(found.state, of_initial)
        estimates = quantities(state, deviations, self.targets)
        if self.training.family.any() and not self.maps.fiducial:
            state, deviations = evolved(*with_family(found, of_initial, self.training.family))
        calibration = found.calibration
        estimates |= {"contrast": calibration[0], "offset": calibration[1]}

        wigner, error = transform.maps(state), transform.spread(deviations)
        excess = seen.noise.excess(min(found.squares, seen.squares))
        surprise = (excess - 30 * seen.noise.expected) / seen.energy
        done = np.square(wigner - seen.design.maps(found.unknowns[None]) / found.contrast).sum()
        is_full = found.top_population > 0.02
        cleaned = Cleaned(
            wigner[None].astype(np.float32),
            error[None].astype(np.float32),
            to_densities(state)[None],
            np.array([surprise > 0.01 or (is_full and found.fills_its_levels())]),
            np.array([surprise > 0.02 and excess > MOST_UNEXPLAINED * done]),
            {name: Estimate(np.array([one.value]), np.array([one.error])) for name, one in estimates.items()},
        )
        # A cutoff can be blamed only for a misfit of about the size of what lies near it.
        is_cut_off = 1e-5 < surprise < 10 * found.top_population and not self.training.channel.has_memory
        return Inverted(row, cleaned, (is_cut_off or is_full) and found.fills_its_levels())
