"""A density matrix as a chain of real tensors whose product is its Pauli values, and shots from it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from qdist.schema.pauli import PAULI, PauliString


@dataclass(frozen=True, eq=False)
class DensityChain:
    tensors: Sequence[np.ndarray]
    """(left, 4, right): ⟨σ_a σ_b …⟩ is the product of the matrices [:, a], [:, b], …"""
    traces: Sequence[np.ndarray]
    """For each site, the vector that traces out all those after it."""

    @classmethod
    def normalised(cls, tensors: Sequence[np.ndarray]) -> "DensityChain":
        """From tensors of any scale."""
        scaled, traces = [], [np.ones(1)]
        for tensor in tensors[::-1]:
            trace = tensor[:, 0] @ traces[-1]
            scale = trace[np.abs(trace).argmax()]
            scaled.append(tensor / scale)
            traces.append(trace / scale)
        return cls(scaled[::-1], traces[-2::-1])

    def expectation(self, string: PauliString) -> float:
        axes, row = dict(string), np.ones(1)
        for site, tensor in enumerate(self.tensors):
            row = row @ tensor[:, axes.get(site, 0)]
        return row.item()

    def pair_paulis(self) -> np.ndarray:
        """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4). For i = j only the entries with an identity are filled."""
        values = np.zeros((len(self.tensors), len(self.tensors), 4, 4))
        before, opened = np.ones(1), np.zeros((0, 4, 1))
        for j, (tensor, trace) in enumerate(zip(self.tensors, self.traces, strict=True)):
            values[:j, j] = opened @ (tensor @ trace)
            values[j, :j] = values[:j, j].mT
            fresh = np.tensordot(before, tensor, 1)
            values[j, j, 0] = values[j, j, :, 0] = fresh @ trace
            before, opened = fresh[0], np.concatenate([opened @ tensor[:, 0], fresh[None]])
        return values

    def shots(self, effects: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """Tokens (count, L), for effects (L, K, 2, 2)."""
        components = np.einsum("lkst,ats->lka", effects, PAULI).real / 2
        return self._drawn(np.broadcast_to(components, (count, *components.shape)), rng)

    def bits_along(self, axes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(M, L), for each shot's own axes (M, L, 3)."""
        along = axes[:, :, None] * np.array([[0.5], [-0.5]])
        return self._drawn(np.concatenate([np.full((*along.shape[:3], 1), 0.5), along], -1), rng)

    def _drawn(self, components: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """From the Pauli components (M, L, K, 4) of the effects. A chance that truncation made negative counts as 0."""
        shots = np.arange(len(components))
        rows, tokens = np.ones((len(shots), 1)), []
        for tensor, trace, own in zip(self.tensors, self.traces, components.swapaxes(0, 1), strict=True):
            opened = (rows @ tensor.reshape(len(tensor), -1)).reshape(len(shots), 4, -1)
            chances = np.einsum("mka,ma->mk", own, opened @ trace).clip(0)
            cumulative = chances.cumsum(1)
            drawn = (cumulative[:, :-1] <= rng.random((len(shots), 1)) * cumulative[:, -1:]).sum(1)
            rows = np.einsum("ma,mar->mr", own[shots, drawn] / chances[shots, drawn, None], opened)
            tokens.append(drawn)
        return np.transpose(tokens).astype(np.uint8)
