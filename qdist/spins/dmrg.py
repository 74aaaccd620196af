"""Two-site DMRG, whatever the symmetry. Each block is kept in the basis in which its own Hamiltonian is diagonal.

Disordered chains have singlets that span dozens of sites and are bound by tiny energies. Ordinary DMRG pairs such
spins wrongly, because the states that would mend that have no weight yet. Here each block also keeps its own lowest
states, which hold every way to pair its weakly bound spins.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from scipy.linalg.lapack import dsyev, zheev

_MOST_DIRECTIONS = 40
_NOISE = 0.3
_OUT_OF_REACH = 20
"""A run is given up once it lies this many times its latest gain above the energy to beat."""


@dataclass(frozen=True)
class Effort:
    states: int
    """The most states, or multiplets, that a bond keeps."""
    cutoff: float
    """One of lower weight is dropped."""
    residual: float
    """Of each step's eigenproblem, in units of the typical coupling."""
    low_lying: int
    """How many of a block's own lowest states are kept whatever their weight."""
    exploring: bool = False
    """Whether blocks also keep their best states for other surroundings, and each step starts with noise."""


@dataclass(frozen=True)
class Sweep:
    energy: float
    discarded_weight: float


class Superblock(Protocol):
    """H on two blocks. A state is a matrix between their bases, kept flat."""

    diagonal: np.ndarray
    """Of H, or at least of the blocks' own parts of it."""

    def apply(self, state: np.ndarray) -> np.ndarray: ...

    def flatten(self, matrix: np.ndarray) -> np.ndarray: ...

    def unflatten(self, state: np.ndarray) -> np.ndarray: ...


class Dmrg(ABC):
    def __init__(self, sites: int, unit: float, ends: tuple[Any, Any], rng: np.random.Generator) -> None:
        """`ends` are the blocks of no sites. H is divided by `unit`."""
        self.sites, self.unit, self.side, self.rng = sites, unit, 0, rng
        self.last = Sweep(np.inf, np.inf)
        self.change = np.inf
        """Of the energy a site, between the two sweeps of the last round trip."""
        self.state: np.ndarray | None = None
        # blocks[side][n] holds the n sites at the left (0) or right (1) end.
        self.blocks = [[end] for end in ends]
        for side in (0, 1):
            self.grow(side, np.eye(1), np.arange(1))

    @abstractmethod
    def join(self, block: Any, other: Any) -> Superblock: ...

    @abstractmethod
    def natural_states(self, density: np.ndarray, block: Any) -> tuple[np.ndarray, np.ndarray]:
        """The eigenvalues and eigenvectors of a block's density matrix."""

    @abstractmethod
    def alternatives(self, side: int) -> np.ndarray:
        """The sum of the projectors on the last block's best states for other surroundings than its present ones."""

    @abstractmethod
    def grow(self, side: int, kept: np.ndarray, chosen: np.ndarray) -> None:
        """Add a site to the last block's states `kept`, which are those `chosen` from its natural ones."""

    @abstractmethod
    def move_centre(self, state: np.ndarray, grown: Any, other: Any) -> np.ndarray:
        """The same state one site further on: the first site of `other` passes to the block that has `grown`."""

    def energy(self) -> float:
        return self.last.energy

    def error(self) -> float:
        """A generous estimate for the energy. It is no bound."""
        return 10 * self.unit * self.sites * (self.change + self.last.discarded_weight)

    def rebuild(self, ends: tuple[Any, Any]) -> None:
        """Make the blocks of the same state anew, after H has changed. The last sweep must have ended at the left."""
        assert self.side == 0 and self.state is not None
        old_blocks, rotations = (self.blocks[0][:2], self.blocks[1]), []
        self.blocks = [[end] for end in ends]
        for side in (0, 1):
            rotation = np.eye(1)
            for block in old_blocks[side][1:]:
                self.grow(side, rotation @ block.kept, np.abs(block.kept).argmax(0))
                rotation = self.blocks[side][-1].basis.conj().T @ block.basis
            rotations.append(rotation)
        self.state = rotations[1] @ self.state @ rotations[0].T

    def sweep(self, effort: Effort) -> Sweep:
        """From one end to the other; the next sweep comes back."""
        mine, theirs = self.blocks[self.side], self.blocks[1 - self.side]
        del mine[2:]
        guess = None if self.state is None else self.state.T
        energies, discarded = [], []
        for size in range(1, self.sites):
            other = theirs[self.sites - size]
            energy, weight = self.step(self.side, other, guess, effort)
            energies.append(energy)
            discarded.append(weight)
            if size < self.sites - 1 and self.state is not None:
                guess = self.move_centre(self.state, mine[-1], other)
        self.side = 1 - self.side
        self.last = Sweep(min(energies) * self.unit, max(discarded))
        return self.last

    def round_trip(self, effort: Effort) -> None:
        there, back = self.sweep(effort), self.sweep(effort)
        self.change = abs(there.energy - back.energy) / (self.unit * self.sites)

    def settle(
        self, effort: Effort, trips: int, limit: Callable[[Sweep], float], discarded: float, ceiling: float = np.inf
    ) -> None:
        """Sweep there and back until the energy a site changes by less than the `limit`; or far more than `discarded`
        is lost, which no sweep would mend; or the energy is seen to stay above the `ceiling`.
        """
        for _ in range(trips):
            before = self.energy()
            self.round_trip(effort)
            if self.change < limit(self.last) or self.last.discarded_weight > 10 * discarded:
                return
            if self.energy() - ceiling > _OUT_OF_REACH * abs(before - self.energy()):
                return

    def step(self, side: int, other: Any, guess: np.ndarray | None, effort: Effort) -> tuple[float, float]:
        """Solve the last block of `side` with `other`, and grow it. Gives the energy and the discarded weight."""
        block = self.blocks[side][-1]
        superblock = self.join(block, other)
        if guess is None:
            heights = superblock.diagonal - superblock.diagonal.min()
            start = np.exp(-heights) * np.cos(np.arange(len(heights)))
        else:
            start = superblock.flatten(guess)
        if effort.exploring:  # an exact eigenstate has no residual to lead away from it
            noise = self.rng.standard_normal(len(start)) / (0.1 + superblock.diagonal - superblock.diagonal.min()) ** 2
            start = start + _NOISE * noise / np.linalg.norm(noise)
        energy, flat = davidson(superblock, start, effort.residual)
        self.state = superblock.unflatten(flat)
        if len(self.blocks[side]) == self.sites:
            return energy, 0.0
        density, lowest = self.state @ self.state.conj().T, block.energies.argsort()[: effort.low_lying]
        density[lowest, lowest] += 1e3 * effort.cutoff
        if effort.exploring:
            density = density + 1e3 * effort.cutoff * self.alternatives(side)
        weights, vectors = self.natural_states(density, block)
        order = (-weights).argsort()[: effort.states]
        kept = np.zeros(len(weights), bool)
        kept[order] = weights[order] > effort.cutoff
        self.grow(side, vectors.compress(kept, 1), kept.nonzero()[0])
        dropped = vectors.compress(~kept, 1).conj().T @ self.state
        return energy, np.vdot(dropped, dropped).real


def davidson(superblock: Superblock, guess: np.ndarray, residual: float) -> tuple[float, np.ndarray]:
    """The lowest state. The diagonal preconditions the search, which is what resolves tiny gaps."""
    most, direction = min(_MOST_DIRECTIONS, len(guess)), guess / np.vdot(guess, guess).real ** 0.5
    image = superblock.apply(direction)
    basis, images = np.empty((2, most, len(guess)), image.dtype)
    projected, solve = np.empty((most, most), image.dtype), zheev if np.iscomplexobj(image) else dsyev
    for size in range(1, most + 1):
        basis[size - 1], images[size - 1], known = direction, image, basis[:size]
        projected[:size, size - 1] = (known @ image.conj()).conj()
        values, vectors, _ = solve(projected[:size, :size])
        state, error = vectors[:, 0] @ known, vectors[:, 0] @ images[:size]
        error -= values[0] * state
        if size == most or np.vdot(error, error).real < residual**2:
            break
        direction = error / np.maximum(superblock.diagonal - values[0], 1e-7)
        for _ in range(2):  # the second pass is needed only where the first has cancelled most of it
            overlaps = known @ direction.conj()
            direction -= overlaps.conj() @ known
            if (length := np.vdot(direction, direction).real ** 0.5) > 0.1 * np.abs(overlaps).max():
                break
        if length < 1e-14:
            break
        direction *= 1 / length
        image = superblock.apply(direction)
    return values[0], state
