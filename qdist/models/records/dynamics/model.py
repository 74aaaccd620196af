"""`--model dynamics`: the fit with its posterior draws, at any time."""

from collections.abc import Sequence
from functools import cached_property, lru_cache

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from qdist.evolution.exact import density_chain
from qdist.models.base import SizedByFit
from qdist.models.capabilities import Horizon, MomentsOf
from qdist.models.records.base import Batch, ModelOfRecords
from qdist.models.records.dynamics.backtest import Trust, trust_in
from qdist.models.records.dynamics.fitting import solved
from qdist.models.records.dynamics.identification import MISSES, Errors, Posterior, errors_of
from qdist.models.records.dynamics.physics import physics_of
from qdist.models.records.dynamics.problem import Clock, Problem
from qdist.models.records.dynamics.settings import DynamicsSettings
from qdist.models.records.dynamics.trajectories import METHODS, Method, NoisyVector, Trajectory
from qdist.models.records.dynamics.unknowns import Unknowns
from qdist.mps.density_chain import DensityChain
from qdist.progress import progress
from qdist.properties.asked import Properties
from qdist.schema.parameters import Physics
from qdist.schema.space import RecordSpace
from qdist.settings import Overrides

_FEW_MEMBERS = 1.08
"""On their spread, which is itself uncertain (Student, 1908)."""
_ROUNDING = 1e-4
_STATES_KEPT = 300
_TIMES_AGREE = 1.2  # the inflation of the errors
_AXES = {"scales": 1, "times": 1, "thetas": 2, "poles": 1, "method_number": 1, "findings": 1, "errors": 2, "mirrors": 1}
"""Of each array that a run stores."""


class Dynamics(SizedByFit, ModelOfRecords):
    settings_type = DynamicsSettings
    settings: DynamicsSettings
    takes_missing = takes_local_bases = True

    def __init__(self, space: RecordSpace, settings: DynamicsSettings) -> None:
        """`thetas` holds the best fit, and then the members."""
        super().__init__(space, settings)
        for name, axes in _AXES.items():
            self.register_buffer(name, torch.zeros([0] * axes, dtype=torch.float64))
        self._trajectory = lru_cache(2 * settings.members + 6)(self._new_trajectory)
        self._state = lru_cache(_STATES_KEPT)(self._new_state)

    @classmethod
    def training_defaults(cls, space: RecordSpace, settings: DynamicsSettings, shots: int) -> Overrides:
        settings.time_in(space)
        return {"validation": float(np.clip(500 / shots, 0.02, 0.1))}

    @classmethod
    def default_folds(cls, space: RecordSpace, shots: int, states: int) -> int:
        return 0

    @classmethod
    def require_times(cls, space: RecordSpace, settings: DynamicsSettings, conditions: np.ndarray) -> None:
        Clock.of(settings.time_in(space), conditions)
        Unknowns.of(space, settings, conditions).terms  # noqa: B018 (for its refusals)

    def fit_times(
        self, conditions: np.ndarray, records: Sequence[np.ndarray], moments_of: MomentsOf, rng: np.random.Generator
    ) -> None:
        clock = Clock.of(self.settings.time_in(self.space), conditions)
        problem = Problem.of(Unknowns.of(self.space, self.settings, conditions), clock, conditions, records, moments_of)
        # Torch has the threads. Those of NumPy's library would only spin beside them.
        with (
            threadpool_limits({"libscipy_openblas": 1}),
            torch.enable_grad(),
            progress(None, "fit", "stage", delay=2) as bar,
        ):
            solution = solved(problem, rng, bar.update)
            residuals = solution.problem.residuals(solution.fit, solution.method, solution.bond)
            posterior = Posterior(solution, trust_in(solution, residuals))
            self._keep(posterior, clock, errors_of(posterior, residuals), rng)

    def _keep(self, posterior: Posterior, clock: Clock, errors: Errors, rng: np.random.Generator) -> None:
        solution, fit, unknowns = posterior.solution, posterior.solution.fit, posterior.solution.problem.unknowns
        arrays = {
            "scales": unknowns.scales,
            "times": [clock.origin, clock.span, solution.delay],
            "thetas": [fit.theta, *posterior.draws(self.settings.members, rng)],
            "poles": fit.poles,
            "method_number": [METHODS.index(solution.method)],
            "findings": posterior.trust,
            "errors": errors[:3],
            "mirrors": errors.open_mirrors,
        }
        self.load_state_dict({name: torch.from_numpy(np.array(array, float)) for name, array in arrays.items()})

    def _array(self, name: str) -> np.ndarray:
        return self.get_buffer(name).cpu().numpy()

    @cached_property
    def unknowns(self) -> Unknowns:
        return Unknowns(self.space, self.settings, self._array("scales"))

    @property
    def clock(self) -> Clock:
        return Clock(self.settings.time_in(self.space), *self._array("times"))

    @property
    def method(self) -> Method:
        return METHODS[int(self._array("method_number")[0])]

    @property
    def trust(self) -> Trust:
        return Trust(*self._array("findings"))

    @property
    def horizon(self) -> Horizon:
        clock, trust = self.clock, self.trust
        latest = clock.origin + clock.span * (trust.last + trust.horizon)
        predicts = trust.last == 1 and (trust.horizon > 0 or trust.inflation < _TIMES_AGREE)
        return Horizon(clock.column, latest, trust.misfit, trust.misfit <= MISSES, predicts)

    def state(self, conditions: Tensor) -> NoisyVector | DensityChain:
        """The best fit's."""
        return self._state(tuple(conditions.tolist()), 0, self.settings.bond)

    def density(self, conditions: np.ndarray) -> DensityChain:
        state = self.state(torch.from_numpy(conditions))
        return state if isinstance(state, DensityChain) else density_chain(state.pauli_values(range(self.space.sites)))

    def _new_state(self, row: tuple[float, ...], member: int, bond: int) -> NoisyVector | DensityChain:
        others = tuple(np.where(self.unknowns.scales > 0, row, 0))
        with torch.autocast("cpu", enabled=False):
            return self._trajectory(others, member, bond).at(self.clock.evolved(self.clock.elapsed(np.array(row))))

    def _new_trajectory(self, row: tuple[float, ...], member: int, bond: int) -> Trajectory:
        system = self.unknowns.system(tuple(self._array("poles").astype(int).tolist()))
        physical = self.unknowns.mapping(np.array(row)) @ self._array("thetas")[member]
        return Trajectory(system, physical, self.method, bond)

    def read_out(self, conditions: Tensor, properties: Properties) -> dict[str, np.ndarray]:
        """Two rows, whose mean is the best fit's value and whose spread is all of its doubt.

        That is from the members, from a chain's truncation, and from what the fit misses, which grows past its times.
        """
        row, trust, bond = tuple(conditions.tolist()), self.trust, self.settings.bond
        lesser, rough = (2 * bond // 3, max(bond // 3, 6)) if self.method == "chain" else (bond, bond)
        states = [self._state(row, 0, bond), self._state(row, 0, lesser)]
        states += [self._state(row, member, rough) for member in range(1 + self.settings.members)]
        missed = _ROUNDING + trust.misfit * (1 + 2 * max(self.clock.elapsed(np.array(row)) / trust.last - 1, 0))
        bounds, found = properties.bounds(self.space), {}
        for name, (best, truncated, centre, *members) in properties.of_states(states, self.space).items():
            variance = _FEW_MEMBERS**2 * np.square(members - centre).mean(0) + np.square(best - truncated)
            variance += np.square(missed * (bounds[name][1] - bounds[name][0]) / 2)
            found[name] = best + np.multiply.outer([-1, 1], np.sqrt(variance / 2))
        return found

    def sample(self, conditions: Tensor, shots: int, generator: torch.Generator) -> Tensor:
        seed = torch.randint(1 << 62, (), generator=generator, device=generator.device).item()
        state, effects = self.state(conditions), self.space.measurement.effects()
        with torch.autocast(conditions.device.type, enabled=False):
            return torch.from_numpy(state.shots(effects, shots, np.random.default_rng(int(seed))))

    def negative_log_likelihood(self, batch: Batch) -> Tensor:
        records = batch.records.cpu().numpy().astype(self.space.token_type)
        each = zip(batch.conditions, self.space.measurement.components_of(records), strict=True)
        found = [-self.state(row).log_chances(effects) for row, effects in each]
        return torch.from_numpy(np.array(found)).to(batch.records.device)

    def parameters_learned(self) -> Physics:
        error, of_magnitude, is_identified = self._array("errors")
        found = Errors(error, of_magnitude, is_identified > 0, self._array("mirrors") > 0)
        theta, is_lumped = self._array("thetas")[0], self.method == "vector"
        return physics_of(self.unknowns, theta, found, self.clock, self.trust, is_lumped=is_lumped)

    def extra_repr(self) -> str:
        if not len(self._array("thetas")):
            return ""
        clock, trust, name = self.clock, self.trust, self.space.geometry.condition_names[self.clock.column]
        found = np.count_nonzero((self.unknowns.reported @ self._array("thetas")[0])[: len(self.unknowns.rows)])
        lines = [f"the shots support {found:,} of {len(self.unknowns.rows):,} terms; see `qdist parameters`"]
        if trust.misfit > MISSES:
            lines.append(f"it misses one- and two-site values by {trust.misfit:.2g} r.m.s.; try --model born")
        elif trust.last < 1:
            lines.append(
                f"fitted up to {name} = {clock.origin + clock.span * trust.last:.4g}; later states reach too far"
            )
        lines.append(f"values are checked up to {name} = {self.horizon.latest:.4g}, by a fit to the earlier times")
        return "\n".join(lines)
