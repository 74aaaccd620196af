"""Two-site DMRG for H = Σ_{i<j} J_ij σ_i·σ_j, in a basis of SU(2) multiplets.

Random chains have singlets that span dozens of sites and are bound by tiny energies. Ordinary DMRG freezes
such spins, or pairs them wrongly, because the states that would mend that have no weight yet. Here no spin can
freeze, and each block also keeps its own lowest multiplets, which hold every way to pair its weakly bound spins.
"""

from dataclasses import dataclass

import numpy as np

from qdist.mps.su2 import Su2Mps, eigh_by_spin
from qdist.spins.superblock import Block, Superblock


@dataclass(frozen=True)
class Effort:
    multiplets: int
    """The most that a bond keeps."""
    cutoff: float
    """A multiplet of lower weight is dropped."""
    residual: float
    """Of each step's eigenproblem, in units of the typical coupling."""
    low_lying: int
    """How many of a block's own lowest multiplets are kept whatever their weight."""


@dataclass(frozen=True)
class Sweep:
    energy: float
    discarded_weight: float


class Su2Dmrg:
    """Sweeps towards the lowest multiplet with total spin `spin` / 2."""

    def __init__(self, couplings: np.ndarray, spin: int) -> None:
        self.sites, self.spin = len(couplings), spin
        self.unit = np.abs(couplings).max(1).mean()
        self.couplings = couplings / self.unit
        # blocks[side][n] holds the n sites at the left (0) or right (1) end.
        self.blocks = [[Block.end(spin)], [Block.end(0)]]
        self.side = 1
        self.state: np.ndarray | None = None
        for side in (0, 1):
            self._grow(side, np.eye(1), self.blocks[side][0].spins)

    def warm_up(self, effort: Effort) -> None:
        """Build the right blocks, each from the ground state that it has with the next few sites."""
        blocks = self.blocks[1]
        while len(blocks) < self.sites:
            size = len(blocks) - 1
            stop = self.sites - size
            start = max(0, stop - 4 - size % 2)
            nearby = Block.end(self.spin if start == 0 else 0)
            for site in range(start, stop):
                nearby = nearby.grow(
                    np.eye(len(nearby.spins)), nearby.spins, site, self.couplings, slice(site + 1, None)
                )
            self._step(1, nearby, None, effort)
        self.side, self.state = 0, None

    def sweep(self, effort: Effort) -> Sweep:
        """From one end to the other; the next sweep comes back."""
        mine, theirs = self.blocks[self.side], self.blocks[1 - self.side]
        del mine[2:]
        guess = None if self.state is None else self.state.T
        energies, discarded = [], []
        for size in range(1, self.sites):
            other = theirs[self.sites - size]
            energy, weight = self._step(self.side, other, guess, effort)
            energies.append(energy)
            discarded.append(weight)
            if size < self.sites - 1 and self.state is not None:
                guess = _move_centre(self.state, mine[-1], other)
        self.side = 1 - self.side
        return Sweep(min(energies) * self.unit, max(discarded))

    def _step(self, side: int, other: Block, guess: np.ndarray | None, effort: Effort) -> tuple[float, float]:
        block = self.blocks[side][-1]
        superblock = Superblock(block, other, self.couplings)
        if guess is None:
            start = np.exp(superblock.diagonal.min() - superblock.diagonal) * np.cos(
                np.arange(len(superblock.diagonal))
            )
        else:
            start = superblock.flatten(guess)
        energy, flat = superblock.ground_state(start, effort.residual, 40)
        self.state = superblock.unflatten(flat)
        density = self.state @ self.state.T
        mixed = density.copy()
        lowest = np.argsort(block.energies)[: effort.low_lying]
        mixed[lowest, lowest] += 1e3 * effort.cutoff
        if len(self.blocks[side]) == self.sites:
            return energy, 0.0
        weights, vectors = eigh_by_spin(mixed, block.spins)
        order = np.argsort(-weights)[: effort.multiplets]
        chosen = np.sort(order[weights[order] > effort.cutoff])
        kept = vectors[:, chosen]
        self._grow(side, kept, block.spins[chosen])
        return energy, 1 - np.square(kept.T @ self.state).sum()

    def _grow(self, side: int, kept: np.ndarray, spins: np.ndarray) -> None:
        blocks = self.blocks[side]
        site = self.sites - len(blocks) if side else len(blocks) - 1
        blocks.append(
            blocks[-1].grow(kept, spins, site, self.couplings, slice(site) if side else slice(site + 1, None))
        )

    def mps(self) -> Su2Mps:
        """The state after a sweep that ended at the left."""
        assert self.side == 0 and self.state is not None
        blocks, first = self.blocks[1], self.blocks[0][1]
        spins = [np.array([self.spin]), blocks[-1].spins]
        # The free spin and site 0 pair with the rest; as a multiplet of the sites alone that differs by signs.
        signs = np.where(blocks[-1].spins > self.spin, -1, 1)
        tensors = [((self.state @ first.basis.T).sum(1) * signs)[None]]
        rows = np.eye(len(signs))
        for block in blocks[:0:-1]:
            tensors.append(rows @ block.basis.T @ np.eye(len(block.old_spins))[block.fusion.parents])
            spins.append(block.old_spins)
            rows = block.kept.T
        return Su2Mps.canonical(spins, tensors)


def _move_centre(state: np.ndarray, grown: Block, other: Block) -> np.ndarray:
    """The same state one site further on: the first site of `other` passes to the block that has `grown`."""
    opened = grown.kept.T @ state @ other.basis.T @ np.eye(len(other.old_spins))[other.fusion.parents]
    fusion = grown.fusion
    signs = np.where(fusion.spins > grown.old_spins[fusion.parents], 1, -1)
    passed = opened[fusion.parents] * signs[:, None] * (fusion.spins[:, None] == other.old_spins)
    return grown.basis.T @ passed @ other.kept.T
