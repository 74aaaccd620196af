"""DMRG for H = Σ_{i<j} J_ij σ_i·σ_j in a basis of SU(2) multiplets, in which no spin can freeze."""

import numpy as np

from qdist.mps.su2 import Su2Mps, eigh_by_spin
from qdist.spins.dmrg import Dmrg, Effort
from qdist.spins.su2_blocks import Block, Singlets

_MULTIPLETS_A_SPIN = 3


class Su2Dmrg(Dmrg):
    """Sweeps towards the lowest multiplet with total spin `spin` / 2."""

    def __init__(self, couplings: np.ndarray, spin: int, rng: np.random.Generator) -> None:
        unit = np.abs(couplings).max(1).mean()
        self.spin, self.couplings = spin, np.ascontiguousarray(couplings / unit)
        super().__init__(len(couplings), unit, (Block.end(spin), Block.end(0)), rng)

    def warm_up(self, effort: Effort) -> float:
        """Build the right blocks, each from the ground state that it has with the next few sites.

        Together they carry their share of the total spin. Gives the last step's energy, which is the whole system's.
        """
        blocks = self.blocks[1]
        while len(blocks) < self.sites:
            size = len(blocks) - 1
            stop = self.sites - size
            start = max(0, stop - 4 - size % 2)
            share = 2 * round(self.spin / 2 * (self.sites - start) / self.sites)
            nearby = Block.end(self.spin if start == 0 else share)
            for site in range(start, stop):
                whole = np.eye(len(nearby.spins))
                nearby = nearby.grow(whole, nearby.spins, site, self.couplings, slice(site + 1, None))
            energy, _ = self.step(1, nearby, None, effort)
        self.state = None
        return energy * self.unit

    def retune(self, couplings: np.ndarray) -> None:
        """Go on from the present state under other couplings."""
        self.couplings = np.ascontiguousarray(couplings / self.unit)
        self.rebuild((self.blocks[0][0], self.blocks[1][0]))

    def join(self, block: Block, other: Block) -> Singlets:
        return Singlets(block, other, self.couplings)

    def natural_states(self, density: np.ndarray, block: Block) -> tuple[np.ndarray, np.ndarray]:
        return eigh_by_spin(density, block.spins)

    def alternatives(self, side: int) -> np.ndarray:
        """The lowest multiplets of each spin. They come first among those of their spin."""
        spins = self.blocks[side][-1].spins
        return np.diag(np.arange(len(spins)) - np.searchsorted(spins, spins) < _MULTIPLETS_A_SPIN)

    def grow(self, side: int, kept: np.ndarray, chosen: np.ndarray) -> None:
        blocks = self.blocks[side]
        site = self.sites - len(blocks) if side else len(blocks) - 1
        outside = slice(site) if side else slice(site + 1, None)
        blocks.append(blocks[-1].grow(kept, blocks[-1].spins[chosen], site, self.couplings, outside))

    def move_centre(self, state: np.ndarray, grown: Block, other: Block) -> np.ndarray:
        opened = grown.kept.T @ state @ other.unfused()
        fusion = grown.fusion
        signs = np.where(fusion.spins > grown.old_spins[fusion.parents], 1.0, -1.0)
        passed = opened[fusion.parents] * (fusion.spins[:, None] == other.old_spins)
        return (grown.basis.T * signs) @ passed @ other.kept.T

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
            tensors.append(rows @ block.unfused())
            spins.append(block.old_spins)
            rows = block.kept.T
        return Su2Mps(spins, tensors)
