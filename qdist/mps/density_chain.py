"""A density matrix as a chain of real tensors whose product is its Pauli values, and shots from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce
from itertools import accumulate

import numpy as np

from qdist.schema.pauli import PAULI, PauliString, PauliSum

_RAREST = 1e-4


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

    @cached_property
    def heads(self) -> list[np.ndarray]:
        """For each site, the vector that traces out all those before it."""
        return list(accumulate(self.tensors[:-1], lambda row, tensor: row @ tensor[:, 0], initial=np.ones(1)))

    def reduced_tensors(self, sites: Sequence[int]) -> Iterator[np.ndarray]:
        """The tensors of these rising sites, with the others traced out."""
        before: np.ndarray | None = self.heads[sites[0]][None]
        for site in range(sites[0], sites[-1] + 1):
            tensor = self.tensors[site] @ self.traces[site][:, None] if site == sites[-1] else self.tensors[site]
            tensor = tensor if site in sites else tensor[:, :1]
            tensor = tensor if before is None else np.tensordot(before, tensor, 1)
            before = None if site in sites else tensor[:, 0]
            if site in sites:
                yield tensor

    def pauli_values(self, sites: Sequence[int]) -> np.ndarray:
        """⟨σ_a σ_b …⟩ (4, …, 4) on a few sites, in the order given."""
        order = sorted(sites)
        values = reduce(partial(np.tensordot, axes=1), self.reduced_tensors(order))[0, ..., 0]
        return values.transpose([order.index(site) for site in sites])

    def expectation(self, string: PauliString) -> float:
        if not string:
            return 1.0
        axes, row = dict(string), self.heads[string[0][0]]
        for site in range(string[0][0], string[-1][0] + 1):
            row = row @ self.tensors[site][:, axes.get(site, 0)]
        return float(row @ self.traces[string[-1][0]])

    def expectations(self, observable: PauliSum) -> np.ndarray:
        return np.array([self.expectation(string) for _, string in observable.terms])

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

    def log_chances(self, effects: np.ndarray) -> np.ndarray:
        """(M,), for the Pauli components (M, L, 4) of each shot's effects. Truncation makes none impossible."""
        rows, total = np.ones((len(effects), 1)), np.zeros(len(effects))
        for tensor, trace, own in zip(self.tensors, self.traces, effects.swapaxes(0, 1), strict=True):
            opened = (rows @ tensor.reshape(len(tensor), -1)).reshape(len(rows), 4, -1)
            rows = np.einsum("ma,mar->mr", own, opened)
            chances, most = rows @ trace, own[:, 0] + np.linalg.norm(own[:, 1:], axis=1)
            total += np.log(chances.clip(_RAREST * most, most))
            # After an outcome that seemed impossible, the later sites go on as if it had not been seen.
            rows = np.where((chances > _RAREST * most)[:, None], rows / chances.clip(1e-300)[:, None], opened[:, 0])
        return total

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
