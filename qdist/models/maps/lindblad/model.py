"""`lindblad`: find the initial state that the learned channel takes to the noisy maps, and evolve it without noise."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from pydantic import Field
from threadpoolctl import threadpool_limits
from torch import Tensor

from qdist.bosons.operators import InitialState, hamiltonian_matrix
from qdist.bosons.tomography.extent import MAX_LEVELS, cutoff_for, reach
from qdist.bosons.tomography.measurements import Calibration
from qdist.errors import QdistError
from qdist.models.maps.base import Cleaned, Fiducials, MapModel
from qdist.models.maps.lindblad.calibration import measure_calibration
from qdist.models.maps.lindblad.channel import MARKOV, MEMORY, SHIFTS, Channel
from qdist.models.maps.lindblad.family import common_ket
from qdist.models.maps.lindblad.inversion import Inversion, Training
from qdist.models.maps.lindblad.learning import learn_channel, levels_for
from qdist.models.maps.lindblad.pairs import Evidence
from qdist.schema.estimate import Estimate
from qdist.schema.maps import Maps, MapSpace, as_measured
from qdist.schema.parameters import Physics, Quantities
from qdist.settings import Overrides, Settings

_MOST_PAIRS = 120
_FEW_PAIRS = 30
_MOST_DURATIONS = 12
_MOST_LOSS = 30  # κt; nothing of the state is left long before
_ONE_THREAD = threadpool_limits.wrap(1, "blas")  # NumPy's and SciPy's threads, taking turns, get in each other's way


class LindbladSettings(Settings):
    hamiltonian: str
    levels: int | None = Field(None, ge=3, le=MAX_LEVELS)
    """Fock levels for learning; by default as many as the references show. `mitigate` adds those that a map needs."""
    memory: bool | None = None
    """Whether the bath remembers; by default the pairs decide."""


class Lindblad(MapModel):
    settings_type = LindbladSettings
    settings: LindbladSettings
    takes_any_maps = True
    fits_calibration = True
    learned: Tensor
    estimate: Tensor
    deviations: Tensor
    remembers: Tensor
    misfit: Tensor
    calibration: Tensor
    """The contrast and the offset that the pairs still had, above their errors."""
    populations: Tensor
    family: Tensor

    def __init__(self, space: MapSpace, settings: LindbladSettings) -> None:
        super().__init__(space, settings)
        count = len(MARKOV)
        shapes = {"learned": [count], "estimate": [count], "deviations": [0, count], "remembers": [1], "misfit": [1]}
        for name, shape in (shapes | {"populations": [0], "family": [0, 2]}).items():
            self.register_buffer(name, torch.zeros(shape, dtype=torch.float64))
        self.register_buffer("calibration", torch.tensor([[1, 0], [0, 0]], dtype=torch.float64))

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Sizes follow the data. A run of version 0.3 knows neither its channel's errors nor a calibration."""
        older = {"estimate": state_dict.get("learned"), "deviations": self.deviations, "calibration": self.calibration}
        for name in {"deviations", "populations", "family"} & set(state_dict):
            setattr(self, name, torch.zeros_like(state_dict[name]))
        return super().load_state_dict(older | dict(state_dict), strict, assign)

    @classmethod
    def defaults(cls, space: MapSpace, shots: int, given: Overrides) -> Overrides:
        return {"hamiltonian": space.hamiltonian} if space.hamiltonian else {}

    @classmethod
    def training_defaults(cls, space: MapSpace, settings: Any, shots: int) -> Overrides:
        hamiltonian_matrix(settings.hamiltonian, settings.levels or MAX_LEVELS)
        return {"steps": 1}

    @property
    def channel(self) -> Channel:
        count = len(MEMORY if self.remembers else MARKOV)
        return Channel(self.settings.hamiltonian, self.learned.cpu().numpy()[:count])

    @property
    def channel_terms(self) -> dict[str, Estimate]:
        """Those that were fitted."""
        values, errors = self.estimate.cpu().numpy(), self.deviations.norm(dim=0).cpu().numpy()
        terms = enumerate(self.channel.names)
        return {name: Estimate(values[k], errors[k]) for k, name in terms if values[k] or errors[k]}

    @property
    def calibration_terms(self) -> dict[str, Estimate]:
        left = Estimate(*self.calibration.cpu().numpy())
        return as_measured(left[0], left[1], self.space)

    def parameters_learned(self) -> Physics:
        terms, has_errors = self.channel_terms, bool(len(self.deviations))

        def part(names: list[str]) -> Quantities:
            if not names:
                return Quantities.none()
            estimate = Estimate.joined([terms[name] for name in names], np.array)
            return Quantities(names, estimate, np.full(len(names), has_errors))

        rates = ", ".join(f"{rate:g}" for rate in self.space.rates)
        notes = [
            f"a term with κ is a multiple of the stated loss rate κ ({rates}); D[L] is the dissipator of the jump L",
            f"the terms in H are shifts of the given Hamiltonian, {self.settings.hamiltonian}",
        ]
        if self.remembers:
            notes.append("the bath has memory: a mode of this frequency and width takes the photons")
        elif len(self.space.rates) == 1:
            notes.append("one loss rate cannot tell whether heating and dephasing grow with κ; they are given as if so")
        if not has_errors:
            notes.append("this run is from before channels had errors; train it again for them")
        shifts, others = [name for name in terms if name in SHIFTS], [name for name in terms if name not in SHIFTS]
        return Physics(part(shifts), part(others), tuple(notes), calibration=self.calibration_terms)

    def extra_repr(self) -> str:
        channel, calibration = (
            ", ".join(f"{name}: {value}" for name, value in terms.items())
            for terms in (self.channel_terms, self.calibration_terms)
        )
        return f"learned channel, {'with' if self.remembers else 'without'} memory: {channel}\n{calibration}"

    def wanted(self, time: np.ndarray, tau: np.ndarray) -> np.ndarray:
        """A few numbers need few pairs: of a middling and the longest duration, the earliest and an even choice."""
        durations = np.unique(tau)
        chosen = list(durations[[(len(durations) - 1) // 2, -1]])
        for duration in durations[::-1][:_MOST_DURATIONS]:
            if np.isin(tau, chosen).sum() < _FEW_PAIRS:
                chosen.append(duration)
        rows = np.flatnonzero(np.isin(tau, chosen))
        earliest = rows[time[rows] == time[rows].min()][: _MOST_PAIRS // 3]
        return np.isin(np.arange(len(tau)), [*earliest, *rows[:: len(rows) // _MOST_PAIRS | 1]])

    @_ONE_THREAD
    def fit(self, pairs: Fiducials, held: Fiducials) -> tuple[float, float]:
        calibration, levels = measure_calibration(pairs), self.settings.levels or levels_for(pairs)
        contrast, offset = calibration.value

        def evidence_of(some: Fiducials) -> Evidence:
            maps = replace(
                some.maps, wigner=(some.maps.wigner - offset) / contrast, space=_scaled(self.space, contrast)
            )
            return Evidence(Fiducials(maps, (some.reference - offset) / contrast, some.time), levels, self.space.echo)

        evidence, checks = evidence_of(pairs), evidence_of(held)
        found = learn_channel(self.settings.hamiltonian, evidence, self.settings.memory)
        held_misfit = (checks.earliest() if found.channel.has_memory else checks).score(found.channel).misfit
        initial, unused = evidence.earliest().states, (0, len(MARKOV) - len(found.estimate))
        arrays = {
            "learned": np.pad(found.channel.parameters, unused),
            "estimate": np.pad(found.estimate, unused),
            "deviations": np.pad(found.deviations, [(0, 0), unused]),
            "remembers": [found.channel.has_memory],
            "misfit": [max(found.score.misfit, 1e-9)],
            "calibration": [calibration.value, calibration.error],
            "populations": initial[:, :: levels + 1].mean(0),
            "family": common_ket(initial).view(float).reshape(-1, 2),
        }
        self.load_state_dict({name: torch.tensor(np.array(array, float)) for name, array in arrays.items()})
        return found.score.misfit, held_misfit

    def mitigate(self, maps: Maps) -> Cleaned:
        return self.states_of(maps, ())

    @_ONE_THREAD
    def states_of(self, maps: Maps, targets: Sequence[InitialState]) -> Cleaned:
        if maps.time.max() * maps.space.rates[0] > _MOST_LOSS:
            raise QdistError(f"rate × time is above {_MOST_LOSS}, where no state is left; check the units of both.")
        expected = self._expected_calibration(maps.space)
        contrast, offset = expected.value
        corrected = replace(maps, wigner=(maps.wigner - offset) / contrast, space=_scaled(maps.space, contrast))
        training, calibration = self._training(maps.space), Calibration(*expected.error / contrast)

        # Loss has shrunk the states. Those that still turn out too large go round again, on more levels.
        shrunk = np.exp(maps.time * maps.space.rates[0]).clip(max=1 if self.remembers else 2)  # levels cost it dearly
        needed = (reach(corrected.wigner[:, 0], maps.space.grid) - 4).clip(0) * shrunk + 5
        least = len(training.populations)
        cutoffs = np.array([least if levels <= least else cutoff_for(levels) for levels in needed])
        highest, parts = [cutoff_for(1.3 * levels) for levels in cutoffs], dict[int, Cleaned]()
        while pending := [row for row in range(len(cutoffs)) if row not in parts]:
            levels = int(cutoffs[pending].min())
            inversion = Inversion(training, corrected, calibration, levels, targets)
            for found in inversion.of(np.array([row for row in pending if cutoffs[row] == levels])):
                if found.wants_more_levels and levels < highest[found.row]:
                    cutoffs[found.row] = cutoff_for(levels + 1)
                else:
                    parts[found.row] = found.cleaned
        cleaned = Cleaned.joined(list(parts.values()), np.array(list(parts)))
        estimates = cleaned.estimates or {}
        measured = as_measured(estimates["contrast"], estimates["offset"], maps.space, contrast, offset)
        return replace(cleaned, estimates=estimates | measured)

    def _expected_calibration(self, space: MapSpace) -> Estimate:
        """The contrast and the offset that maps still have: as the pairs had, unless others were stated for them."""
        of_pairs = Estimate.joined(list(self.calibration_terms.values()), np.array)
        stated, before = (space.contrast, space.offset), (self.space.contrast, self.space.offset)
        for number, (now, then) in enumerate(zip(stated, before, strict=True)):
            if now is not None and now != then:
                of_pairs[number] = Estimate.exact(np.array(now))
        scale = np.array([1, np.pi]) * (space.contrast or 1)
        return Estimate((of_pairs.value - [0, space.offset or 0]) / scale, of_pairs.error / scale)

    def _training(self, space: MapSpace) -> Training:
        channel = self.channel
        deviations = list(self.deviations.cpu().numpy()[:, : len(channel.parameters)])
        if len(self.space.rates) == 1 and space.rates != self.space.rates and not channel.has_memory:
            # Pairs at one loss rate leave open whether heating and dephasing grow with it.
            unit = dict(zip(MARKOV, np.eye(len(MARKOV)), strict=True))
            for name in ("D[a†]", "D[n]"):
                strength = channel.parameters @ unit[f"κ {name}"]
                deviations.append(strength * (self.space.rates[0] * unit[name] - unit[f"κ {name}"]))
        family = torch.view_as_complex(self.family).cpu().numpy()
        return Training(channel, np.array(deviations), float(self.misfit), self.populations.cpu().numpy(), family)


def _scaled(space: MapSpace, contrast: float) -> MapSpace:
    """Of maps that have been divided by a `contrast`, which raises their noise."""
    shots = space.shots and max(1, round(space.shots * contrast**2))
    return space.model_copy(update={"shots": shots, "contrast": (space.contrast or 1) * contrast})
