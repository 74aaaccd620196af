"""Real tensors for a state that is the same after any rotation about Z, and after flipping every spin.

The ground states of XXZ antiferromagnets are such. The bonds are those of `SymmetricTensors`, but each reduced entry
may also depend on the sizes |m| of the two magnetic numbers that it joins. With no such dependence it is a singlet.
"""

import numpy as np
import torch
from torch import Tensor

from qdist.models.records.born.symmetric import SymmetricTensors
from qdist.models.records.chain_network import Linear
from qdist.mps.likelihood import states_of
from qdist.mps.sparse_likelihood import SparseTensors
from qdist.mps.state import Mps
from qdist.mps.trees import suits_a_tree, tree_log_norms


class AxialTensors(SymmetricTensors):
    def __init__(self, sites: int, members: int, width: int, bond: int, by_site: bool) -> None:
        super().__init__(sites, members, width, bond, 0, by_site)
        by_bond = [np.concatenate([np.abs(np.arange(-twice, twice + 1, 2)) for twice in own]) for own in self.spins]
        sizes = torch.tensor(np.array([np.pad(own, (0, self.bond - len(own))) for own in by_bond]))
        parity = (sites - 1 - torch.arange(sites)[:, None]) % 2
        twice_m = sizes[1 - parity, self.places // (2 * self.bond)] + sizes[parity, self.places % self.bond]
        self.kinds = int(twice_m.max()) // 2 + 1
        self.sources += twice_m // 2 * self.size**2
        self.anisotropy = Linear(members, 2 * width, self.kinds * self.size**2, 0.02)

    def _matrices(self, hidden: Tensor) -> Tensor:
        """(kinds, E, G, L, m·m)"""
        departures = self.anisotropy(hidden).unflatten(-1, (self.kinds, -1)).movedim(-2, 0)
        return super()._matrices(hidden) + 0.5 * departures * self.allowed.flatten()

    def full(self, reduced: Tensor) -> SparseTensors:
        return super().full(reduced.movedim(0, 2))

    def log_norms(self, reduced: Tensor) -> Tensor:
        dense = self.full(reduced).dense().double()
        if suits_a_tree(dense.device, len(dense), self.sites, self.bond**2):
            return tree_log_norms(dense, self.mixture)
        tensors = dense.unbind(1)
        gram, total = torch.zeros_like(tensors[0][:, :, 0]), torch.zeros((), device=reduced.device)
        gram[:, 0, 0] = 1
        for site in reversed(range(self.sites)):
            gram = (tensors[site].flatten(1, 2) @ gram).view(len(gram), self.bond, -1) @ tensors[site].flatten(2).mT
            if site % 4 == 3:
                scale = gram.detach().abs().amax((1, 2), keepdim=True)
                gram, total = gram / scale, total + scale.log()[:, 0, 0]
        return (total + gram.diagonal(0, 1, 2)[:, : self.mixture].sum(1).log()).float()

    def states(self, reduced: Tensor) -> list[Mps]:
        return states_of(self.full(reduced).dense(), self.bonds)
