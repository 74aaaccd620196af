"""Real SU(2)-symmetric tensors from the network's features.

Bonds alternate between integer and half-integer spins, so every site joins one of each. One matrix between those
two serves all sites, transposed on every other one; a mirrored chain then gets exactly the mirrored state.
"""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from qdist.models.records.chain_network import Linear
from qdist.models.records.chain_steps import unit_vectors
from qdist.mps.sparse_likelihood import Pattern, SparseTensors
from qdist.mps.state import Mps
from qdist.mps.su2 import Su2Mps, expand_tensor
from qdist.mps.trees import scaled_product, suits_a_tree

_SHARES = np.array([0.16, 0.5, 0.62, 0.5, 0.22])
"""The part of a bond's dimension that goes to the spins 0, ½, 1, 3/2 and 2."""


def bond_spins(bond: int, highest: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """2j of the multiplets on the integer and on the half-integer bonds, for a bond dimension of about `bond`.

    A state of a `highest` total 2j adds one multiplet of each further spin up to that.
    """
    counts = np.maximum(np.round(_SHARES * bond / np.arange(1, 6)), [1, 1, 1, 0, 0]).astype(int)
    spins = np.repeat(np.arange(5), counts)
    spins = np.sort([*spins, *set(range(highest + 1)) - set(spins.tolist())])
    return spins[spins % 2 == 0], spins[spins % 2 == 1]


def ladder_size(highest: int) -> int:
    """The least bond dimension that holds such a total 2j."""
    return max(int((spins + 1).sum()) for spins in bond_spins(0, highest))


class SymmetricTensors(nn.Module):
    allowed: Tensor
    sources: Tensor
    factors: Tensor
    places: Tensor
    same_spin: Tensor
    turned: Tensor
    pairs: Tensor
    is_pair: Tensor
    multiplicities: Tensor
    trace: Tensor

    def __init__(self, sites: int, members: int, width: int, bond: int, highest: int, by_site: bool) -> None:
        """With a `highest` total 2j the state mixes all the multiplets of its first bond, and else is the lowest."""
        super().__init__()
        self.sites, self.spins = sites, bond_spins(bond, highest)
        whole, half = self.spins
        self.totals = self.spins[sites % 2][: None if highest else 1]
        self.mixture = int((self.totals + 1).sum())
        self.size = size = max(len(whole), len(half))
        self.bond = int(max((whole + 1).sum(), (half + 1).sum()))
        inner = [(self.spins[(sites - bond) % 2] + 1).sum() for bond in range(1, sites)]
        self.bonds = np.array([self.mixture, *inner, 1])
        allowed = np.zeros((size, size), bool)
        allowed[: len(half), : len(whole)] = np.abs(half[:, None] - whole) == 1
        # Each further multiplet starts weaker, as in a Schmidt decomposition.
        weight = [
            np.pad(0.6 ** (np.arange(len(s)) - np.searchsorted(s, s) + s // 2 * (not highest)), (0, size - len(s)))
            for s in (half, whole)
        ]
        start = torch.from_numpy(np.outer(*weight) * allowed).float()
        self.hidden = Linear(members, width, 2 * width)
        self.output = Linear(members, 2 * width, size * size, 0.1)
        signs = torch.randn(members, size, size)
        signs[:, 0] = 1
        self.output.bias.data = (start * signs).flatten()
        # Mirror symmetry leaves a sign on each multiplet of a bond free; Marshall's rule makes it (−1)^⌊j⌋.
        metric = np.array([np.pad((-1.0) ** (s // 2), (0, size - len(s))) for s in (half, whole)])
        self.metric = nn.Parameter(torch.from_numpy(metric).float().flatten().repeat(members))
        self.by_site = nn.Parameter(torch.zeros(members, 1, sites, size * size)) if by_site else None
        same_spin = [np.pad(s[:, None] == s, (0, size - len(s))) for s in (half, whole)]
        sources, factors, places, self.pattern = _expansion(whole, half, size, self.bond)
        parity = (sites - 1 - np.arange(sites)) % 2
        pairs, is_pair = _pairs_of_one_spin(same_spin)
        multiplicities = np.pad(self.totals + 1.0, (0, size - len(self.totals)))
        first, second = pairs[parity[0]]
        buffers = {
            "turned": parity[:, None] == 1,
            "pairs": pairs[np.append(parity, 1)],
            "is_pair": is_pair[parity],
            "multiplicities": multiplicities,
            "trace": multiplicities[first] * (first == second),
            "allowed": allowed * np.float32(1),
            "same_spin": np.array(same_spin, np.float32)[parity],
            "sources": sources[parity],
            "factors": factors[parity].astype(np.float32),
            "places": places[parity],
        }
        for name, array in buffers.items():
            self.register_buffer(name, torch.from_numpy(array), persistent=False)

    def forward(self, features: Tensor) -> Tensor:
        """Reduced tensors (E·G, L, m, m), padded to one size."""
        turned, (forwards, backwards) = self.turned, features.unbind(1)
        facing = torch.where(turned, backwards.flip(2), forwards)
        matrices = self._matrices(F.silu(self.hidden(facing))).unflatten(-1, (self.size, self.size))
        metric = self.metric.view(len(facing), 1, 2, self.size)[:, :, turned[:, 0].long()]
        return (torch.where(turned[..., None], matrices.mT, matrices) * metric[..., None]).flatten(-5, -4)

    def _matrices(self, hidden: Tensor) -> Tensor:
        """(E, G, L, m·m), each from the half-integer spins to the whole ones."""
        matrices = self.output(hidden)
        if self.by_site is not None:
            matrices = matrices + self.by_site
        return unit_vectors(matrices * self.allowed.flatten())

    def full(self, reduced: Tensor) -> SparseTensors:
        """With the Clebsch–Gordan coefficients put in (the Wigner–Eckart theorem)."""
        values = reduced.flatten(2).gather(2, self.sources.expand(len(reduced), -1, -1)) * self.factors
        return SparseTensors(values, self.pattern, self.places, self.bond)

    def log_norms(self, reduced: Tensor) -> Tensor:
        """log ⟨ψ|ψ⟩ (B,), from the reduced tensors. A sector that the end discards may outgrow the rest: float64."""
        if suits_a_tree(reduced.device, len(reduced), self.sites, self.is_pair.shape[1]):
            return self._tree_log_norms(reduced.double())
        tensors, masks = reduced.double().unbind(1), self.same_spin.double().unbind()
        half, scales = tensors[-1][..., :1], []
        gram = half @ half.mT * masks[-1]
        for site in range(self.sites - 2, -1, -1):
            mask = masks[site]
            if site % 4 == 0:
                scales.append(gram.detach().abs().amax((1, 2), keepdim=True))
                mask = mask / scales[-1]
            gram = torch.bmm(torch.bmm(tensors[site], gram), tensors[site].mT) * mask
        norms = gram.diagonal(0, 1, 2) @ self.multiplicities
        return (norms.log() + sum(scale.log()[:, 0, 0] for scale in scales)).float()

    def _tree_log_norms(self, reduced: Tensor) -> Tensor:
        """From transfer matrices between the n entries of a bond's Gram matrix that the symmetry allows."""
        states, count = len(reduced), self.is_pair.shape[1]
        rows = reduced.gather(2, self.pairs[:-1].flatten(1)[..., None].expand(states, -1, -1, self.size))
        columns = self.pairs[1:, :, None].expand(states, -1, -1, count, -1)
        kets, bras = rows.unflatten(2, (2, count)).gather(4, columns).unbind(2)
        product, log_scale = scaled_product(kets * bras * self.is_pair[..., None])
        return (log_scale + (product[..., 0] @ self.trace).log()).float()

    def ensemble(self, reduced: Tensor) -> Su2Mps:
        """All of the states (B, L, m, m) as one with a leading axis, in the network's own gauge."""
        spins = [self.spins[(self.sites - bond) % 2] for bond in range(self.sites + 1)]
        spins[0], spins[-1] = self.totals, spins[-1][:1]
        tensors = reduced.cpu().numpy()
        return Su2Mps(spins, [tensors[:, i, : len(spins[i]), : len(spins[i + 1])] for i in range(self.sites)])

    def states(self, reduced: Tensor) -> list[Mps]:
        ensemble = self.ensemble(reduced.double())
        spins, members = ensemble.spins, zip(*ensemble.tensors, strict=True)
        if len(self.totals) == 1:
            return [Su2Mps.canonical(spins, tensors).expand() for tensors in members]
        return [Mps.canonical(list(map(expand_tensor, tensors, spins, spins[1:]))) for tensors in members]


def _pairs_of_one_spin(same_spin: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """For both kinds of bond: the two multiplets of each pair (2, 2, n), and which pairs are no padding (2, n)."""
    found = [np.array(np.nonzero(same)) for same in same_spin]
    counts = np.array([own.shape[1] for own in found])
    padded = [np.pad(own, ((0, 0), (0, counts.max() - own.shape[1]))) for own in found]
    return np.array(padded), np.arange(counts.max()) < counts[:, None]


def _expansion(
    whole: np.ndarray, half: np.ndarray, size: int, bond: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, Pattern]:
    """For each entry of a full tensor: its reduced entry, its Clebsch–Gordan factor and its flat place (2, n)."""
    tables, starts = [], np.zeros((2, bond + 1), np.uint32)
    for parity, (before, after) in enumerate([(half, whole), (whole, half)]):
        factors = expand_tensor(np.ones((len(before), len(after))), before, after)
        owners = [np.repeat(np.arange(len(spins)), spins + 1) for spins in (before, after)]
        entries: list[tuple[float, float, float]] = []
        for a in range(bond):
            for s, b in np.argwhere(factors[a]) if a < len(factors) else ():
                entries.append((owners[0][a] * size + owners[1][b], factors[a, s, b], (2 * a + s) * bond + b))
            entries += [(0, 0, 0)] * (-len(entries) % 4)
            starts[parity, a + 1] = len(entries)
        tables.append(entries)
    longest = max(map(len, tables))
    sources, factors, places = np.array(
        [entries + [(0, 0, 0)] * (longest - len(entries)) for entries in tables]
    ).transpose(2, 0, 1)
    return (sources.astype(int), factors, places.astype(int), Pattern(starts, (places % (2 * bond)).astype(np.uint32)))
