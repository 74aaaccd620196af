"""The shots of all experiments, and the loss that they give θ."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array

from qdist.errors import QdistError
from qdist.models.capabilities import MomentsOf
from qdist.models.records.dynamics.posterior import Limits
from qdist.models.records.dynamics.registers import Likelihood
from qdist.models.records.dynamics.snapshots import Snapshot, overdispersion
from qdist.models.records.dynamics.system import POLES, System
from qdist.models.records.dynamics.trajectories import Method, Trajectory
from qdist.models.records.dynamics.unknowns import Unknowns
from qdist.schema.pauli import PauliSum

_FINEST = 0.01
"""No value from shots counts as surer, since a few that all agree would claim no error."""


class Clock(NamedTuple):
    """The fit's own time, which is 0 at the initial state and 1 at the last shots."""

    column: int
    origin: float
    span: float
    delay: float = 0
    """By how much every evolution is shorter than its stated time, as when a pulse takes time to rise."""

    @classmethod
    def of(cls, column: int, conditions: np.ndarray) -> "Clock":
        """The evolution starts at 0, unless the first time is negative, or further from there than from the last."""
        first, last = conditions[:, column].min(), conditions[:, column].max()
        if first == last:
            raise QdistError(
                f"dynamics needs shots of two times or more, and all are of {first:g}; use another --model."
            )
        origin = 0 if 0 <= first <= last - first else first
        return cls(column, origin, last - origin)

    def elapsed(self, row: np.ndarray) -> float:
        elapsed = (row[self.column] - self.origin) / self.span
        if elapsed < -1e-6 * max(1, abs(self.origin) / self.span):  # conditions pass through single precision
            raise QdistError(
                f"the time {row[self.column]:g} is before the initial state; give {self.origin:g} or more."
            )
        return max(float(elapsed), 0)

    def evolved(self, elapsed: float) -> float:
        """For how long the Hamiltonian has acted by then."""
        return max(elapsed - self.delay, 0) if elapsed > 1e-6 else 0


class Experiment(NamedTuple):
    """One Hamiltonian, at rising times."""

    mapping: csr_array
    """From θ to its physical vector."""
    snapshots: Sequence[Snapshot]


@dataclass(frozen=True, eq=False)
class Fit:
    theta: np.ndarray
    poles: tuple[int, ...]
    variances: np.ndarray
    """Of its prior."""


@dataclass(frozen=True, eq=False)
class Objective:
    parts: list[tuple[csr_array, Likelihood]]

    def loss(self, theta: np.ndarray) -> tuple[float, np.ndarray]:
        total, gradient = 0.0, np.zeros(len(theta))
        for mapping, likelihood in self.parts:
            loss, slopes = likelihood.loss(mapping @ theta)
            total, gradient = total + loss, gradient + slopes @ mapping
        return total, gradient

    def information(self, theta: np.ndarray, shots: int, wanted: np.ndarray) -> np.ndarray:
        """From about so many `shots` in all."""
        each = max(50, shots // sum(len(likelihood.snapshots) for _, likelihood in self.parts))
        total = np.zeros((len(theta), len(theta)))
        for mapping, likelihood in self.parts:
            total += mapping.T @ likelihood.information(mapping @ theta, each, abs(mapping) @ wanted > 0) @ mapping
        return total

    def of(self, problem: "Problem") -> "Objective":
        """The same, with that problem's snapshots."""
        each = zip(self.parts, problem.experiments, strict=True)
        return Objective([(mapping, own.of(experiment.snapshots)) for (mapping, own), experiment in each])

    @property
    def slack(self) -> float:
        return self.parts[0][1].slack


class Residuals(NamedTuple):
    """Short strings (snapshots, strings). One that the shots do not measure has no weight."""

    times: np.ndarray
    model: np.ndarray
    shots: np.ndarray
    weights: np.ndarray
    kinds: np.ndarray
    """(strings,): of one site, of neighbours, or of others."""

    def squares(self) -> np.ndarray:
        """Each difference's χ²."""
        return self.weights * np.square(self.model - self.shots)

    def misfit(self, rows: np.ndarray | slice = slice(None), doubt: float = 3) -> float:
        """The r.m.s. difference beyond the noise and `doubt` standard errors of it, for the worst kind of string."""
        excess = [0.0]
        for kind in np.unique(self.kinds):
            weights = self.weights[rows][:, self.kinds == kind]
            chi_square = self.squares()[rows][:, self.kinds == kind].sum()
            if count := np.count_nonzero(weights):
                excess.append((chi_square - count - doubt * (2 * count) ** 0.5) / weights.sum())
        return max(excess) ** 0.5


@dataclass(frozen=True, eq=False)
class Problem:
    unknowns: Unknowns
    experiments: Sequence[Experiment]
    probes: PauliSum
    """The strings of each snapshot's `moments`."""

    @classmethod
    def of(
        cls,
        unknowns: Unknowns,
        clock: Clock,
        conditions: np.ndarray,
        records: Sequence[np.ndarray],
        moments_of: MomentsOf,
    ) -> "Problem":
        """From distinct rows of conditions, and the shots of each."""
        probes, by_hamiltonian = unknowns.probes, defaultdict(list)
        for row, shots in sorted(zip(conditions, records, strict=True), key=lambda pair: pair[0][clock.column]):
            weight = 1 / overdispersion(unknowns.space, shots)
            snapshot = Snapshot(unknowns.space, clock.elapsed(row), shots, moments_of(shots, probes), weight)
            by_hamiltonian[tuple(np.where(unknowns.scales > 0, row, 0))].append(snapshot)
        return cls(
            unknowns, [Experiment(unknowns.mapping(np.array(row)), own) for row, own in by_hamiltonian.items()], probes
        )

    @property
    def snapshots(self) -> Iterator[Snapshot]:
        return (snapshot for experiment in self.experiments for snapshot in experiment.snapshots)

    @cached_property
    def times(self) -> np.ndarray:
        return np.unique([snapshot.time for snapshot in self.snapshots])

    @property
    def limits(self) -> Limits:
        places, radii = self.unknowns.places, np.full(self.unknowns.size, 0.3)
        radii[places.coefficients] = radii[places.rates] = 0.4 / self.times[-1]
        return Limits(self.unknowns.is_noise, radii)

    def until(self, time: float) -> "Problem":
        return self._changed(lambda snapshots: [snapshot for snapshot in snapshots if snapshot.time <= time])

    def delayed(self, delay: float) -> "Problem":
        clock = Clock(0, 0, 1, delay)
        return self._changed(lambda snapshots: [snapshot.at(clock.evolved(snapshot.time)) for snapshot in snapshots])

    def thinned(self, settings: int) -> "Problem":
        """To about so many in all."""
        each = max(20, settings // len(list(self.snapshots)))
        return self._changed(lambda snapshots: [snapshot.some_settings(each) for snapshot in snapshots])

    def objective(self, fit: Fit, likelihood: Callable[[System, Sequence[Snapshot]], Likelihood]) -> Objective:
        system = self.unknowns.system(fit.poles)
        return Objective([(mapping, likelihood(system, snapshots)) for mapping, snapshots in self.experiments])

    def residuals(self, fit: Fit, method: Method, bond: int) -> Residuals:
        system, model = self.unknowns.system(fit.poles), []
        for mapping, snapshots in self.experiments:
            trajectory = Trajectory(system, mapping @ fit.theta, method, bond)
            model += [trajectory.at(snapshot.time).expectations(self.probes) for snapshot in snapshots]
        times, shots, errors = zip(*((s.time, s.moments.value, s.moments.error) for s in self.snapshots), strict=True)
        weights = np.nan_to_num(1 / (np.square(errors) + _FINEST**2)) * np.isfinite(shots)
        kinds = [min(self.unknowns.distances[string[0][0], string[-1][0]], 2) for _, string in self.probes.terms]
        return Residuals(np.array(times), np.array(model), np.nan_to_num(shots), weights, np.array(kinds))

    def earliest_bloch_vectors(self) -> np.ndarray:
        """(L, 3); NaN along an axis that is not measured."""
        earliest = min(self.snapshots, key=lambda snapshot: snapshot.time).moments.value
        found = np.full((self.unknowns.space.sites, 3), np.nan)
        for value, (_, ((site, axis), *others)) in zip(earliest, self.probes.terms, strict=True):
            if not others:
                found[site, axis - 1] = value
        return found

    def _changed(self, change: Callable[[Sequence[Snapshot]], list[Snapshot]]) -> "Problem":
        changed = (Experiment(mapping, change(snapshots)) for mapping, snapshots in self.experiments)
        return replace(self, experiments=[experiment for experiment in changed if experiment.snapshots])


def from_nearest_poles(fit: Fit, unknowns: Unknowns) -> Fit:
    """The same initial state, with each site tilted as little as it can be."""
    places, theta = unknowns.places, fit.theta.copy()
    before = unknowns.system(fit.poles).rotations(torch.from_numpy(theta[places.tilts])).numpy()
    frames = System((), (), tuple(range(len(POLES)))).rotations(torch.zeros(len(POLES), 2, dtype=torch.float64)).numpy()
    in_frames = np.einsum("pst,ls->lpt", frames.conj(), before[..., 0])
    poles = np.abs(in_frames[..., 0]).argmax(1)
    along, across = in_frames[np.arange(len(poles)), poles].T
    theta[places.tilts] = np.column_stack([(across / along).real, (across / along).imag])
    after = unknowns.system(tuple(poles.tolist())).rotations(torch.from_numpy(theta[places.tilts])).numpy()
    between = after.conj().mT @ before  # diagonal
    phases = (between[:, 1, 1] / between[:, 0, 0])[np.array(unknowns.pairs, int).reshape(-1, 2)].prod(1)
    amplitudes = theta[places.amplitudes] @ [1, 1j] * phases
    theta[places.amplitudes] = np.column_stack([amplitudes.real, amplitudes.imag])
    return replace(fit, theta=theta, poles=tuple(poles.tolist()))
