"""A bath with memory: damped reaction coordinates, as in the mitigation paper's supplement.

One coordinate exchanges photons with the mode; another feels their number. The generator is split in two parts, each
solved exactly, and alternated (Strang): the unitary of the mode with the first coordinate; and that coordinate's
damping with all of the second's dynamics, which keeps each ⟨n|ρ|n′⟩ to itself.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.linalg import expm
from scipy.special import comb

from qdist.bosons.operators import commutator, dissipator, evolution, lowering, to_densities, to_vectors
from qdist.bosons.wigner import flushed

_CHUNK_BYTES = 4 << 20


@dataclass(frozen=True)
class Coordinate:
    """H = frequency · b†b + coupling · (s b† + s† b), with the jump operator √width · b."""

    frequency: float
    width: float
    coupling: float
    levels: int

    def on_number(self, levels: int) -> np.ndarray:
        """For s = a†a: the generator (N, N, D, D) of the coordinate's own row-major state beside ⟨n|ρ|n′⟩."""
        b = lowering(self.levels)
        pulls = [self.frequency * b.T @ b + self.coupling * n * (b + b.T) for n in range(levels)]
        return np.array([[commutator(left, right) for right in pulls] for left in pulls]) + self.width * dissipator(b)


class MemoryBath:
    """States are (B, N, l, N, l, D): the mode and the first coordinate on each side of ρ, then the second's state."""

    def __init__(
        self,
        hamiltonian: np.ndarray,
        loss: Coordinate,
        diagonal: np.ndarray,
        step: float,
        precision: type = np.complex64,
    ) -> None:
        """`diagonal` is as `Coordinate.on_number`, or with D = 1 plain dephasing. No step is longer than `step`."""
        self.loss, self.diagonal, self.step, self.precision = loss, diagonal, step, precision
        a, b = lowering(len(hamiltonian)), lowering(loss.levels)
        exchange = loss.coupling * np.kron(a, b.T)
        self._own = np.kron(hamiltonian, np.eye(len(b)))
        self._joint = loss.frequency * np.kron(np.eye(len(a)), b.T @ b) + exchange + exchange.T
        self._parts: dict[tuple[float, int], tuple[np.ndarray, np.ndarray, np.ndarray]] = {}

    def lift(self, vectors: np.ndarray) -> np.ndarray:
        levels, inner, size = len(self.diagonal), self.loss.levels, self.diagonal.shape[-1]
        states: np.ndarray = np.zeros((len(vectors), levels, inner, levels, inner, size), self.precision)
        states[:, :, 0, :, 0, 0] = flushed(to_densities(vectors), self.precision)
        return states

    def reduce(self, states: np.ndarray) -> np.ndarray:
        return to_vectors(np.einsum("bmlnld->bmn", states[..., :: round(states.shape[-1] ** 0.5) + 1]))

    def advance(self, states: np.ndarray, duration: float, sign: int = 1) -> np.ndarray:
        if not (steps := int(np.ceil(duration / self.step - 1e-9))):
            return states
        unitary, half, whole = self._split(round(duration / steps, 12), sign)
        advanced, at_once = np.empty_like(states), max(1, _CHUNK_BYTES // states[0].nbytes)
        for start in range(0, len(states), at_once):
            # With the batch inside, each part is a few large matrix products and needs no transposition.
            some = self._damp(np.moveaxis(states[start : start + at_once], 0, 4).copy(), half, duration / steps / 2)
            for left in reversed(range(steps)):
                turned = (unitary @ some.reshape(len(unitary), -1)).reshape(*unitary.shape, -1)
                some = (unitary.conj() @ turned).reshape(some.shape)
                some = self._damp(some, whole if left else half, duration / steps / (1 if left else 2))
            advanced[start : start + at_once] = np.moveaxis(some, 4, 0)
        return advanced

    def _damp(self, states: np.ndarray, propagator: np.ndarray, duration: float) -> np.ndarray:
        """On (N, l, N, l, B, D), which it overwrites. Losing k photons lowers l by k on both sides."""
        kept, inner = float(np.exp(-self.loss.width * duration)), self.loss.levels
        for row, column in np.ndindex(inner, inner):
            target = states[:, row, :, column]
            for lost in range(1, inner - max(row, column)):
                weight = (comb(row + lost, lost) * comb(column + lost, lost)) ** 0.5 * (1 - kept) ** lost
                target += float(weight) * states[:, row + lost, :, column + lost]
            target *= kept ** ((row + column) / 2)
        if states.shape[-1] == 1:
            return states * propagator[:, None, :, None]
        return (states.reshape(*states.shape[:3], -1, states.shape[-1]) @ propagator[:, None]).reshape(states.shape)

    def _split(self, step: float, sign: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        if (step, sign) not in self._parts:
            half = (np.exp if self.diagonal.shape[-1] == 1 else expm)(self.diagonal * step / 2).swapaxes(-1, -2)
            unitary = evolution(sign * self._own + self._joint, step)
            first, second, third = (flushed(part, self.precision) for part in (unitary, half, half @ half))
            self._parts[step, sign] = first, np.ascontiguousarray(second), third
        return self._parts[step, sign]


@dataclass(frozen=True)
class SlowDephasing:
    """A `bath`, and a coordinate that feels a†a with the correlation `strength` · e^{−`decay` t}, without its states.

    That is exact while the photon number stays. States carry their age.
    """

    bath: MemoryBath
    strength: float
    decay: complex

    def lift(self, vectors: np.ndarray) -> Any:
        return self.bath.lift(vectors), 0.0

    def reduce(self, states: Any) -> np.ndarray:
        return self.bath.reduce(states[0])

    def advance(self, states: Any, duration: float, sign: int = 1) -> Any:
        (joint, age), steps = states, int(np.ceil(duration / (3 * self.bath.step) - 1e-9))
        for _ in range(steps):
            step = duration / steps
            joint = self.bath.advance(joint * self._between(age, age + step / 2), step, sign)
            joint *= self._between(age + step / 2, age + step)
            age += step
        return joint, age

    def _between(self, start: float, end: float) -> np.ndarray:
        scaled = self.decay * np.array([start, end])
        (growth,) = self.strength * np.diff(scaled + np.expm1(-scaled)) / self.decay**2
        m, n = np.indices(self.bath.diagonal.shape[:2])
        return np.exp((n - m) * (m * growth - n * growth.conjugate())).astype(self.bath.precision)[
            :, None, :, None, None
        ]
