"""How shots were measured: a POVM or a basis for each shot, and then a readout. Likelihoods ask it for effects."""

from dataclasses import dataclass

import numpy as np

from qdist.schema.axes import axes_of_tokens
from qdist.schema.pauli import PAULI
from qdist.schema.povm import Povm
from qdist.schema.readout import Readout


@dataclass(frozen=True)
class Measurement:
    povm: Povm
    """In local bases, its tables of effects are those of a model's Pauli samples."""
    sites: int
    readout: Readout | None = None

    def ideal_components(self) -> np.ndarray:
        """(L, K, 4): the Pauli components of each token's effect, before the readout. A site's effects sum to I."""
        return self.povm.site_components(self.sites)

    def components(self) -> np.ndarray:
        """(L, K, 4), of each token as it is read, once any loss is evened."""
        ideal = self.ideal_components()
        return self.readout.confusion(self.povm) @ ideal if self.readout else ideal

    def effects(self, kept: float = 1) -> np.ndarray:
        """(L, K, 2, 2), for a state whose qubits keep only that share of their Bloch vectors before they are read."""
        return np.tensordot(self.components() * [1, kept, kept, kept], PAULI, 1)

    def corrected(self, values: np.ndarray) -> np.ndarray:
        """Values (L, n, K) of the true tokens, as values of those read that have the same mean. Dead qubits' are 0."""
        return values @ self._undone(self.readout.confusion(self.povm)) if self.readout else values

    def bit_confusion(self) -> np.ndarray:
        """P(bit read | bit) (L, 2, 2), where a token is 2·basis + bit."""
        return self.readout.bit_confusion() if self.readout else np.tile(np.eye(2), (self.sites, 1, 1))

    def eigenvalues(self) -> np.ndarray:
        """(L, 2): what each bit that is read stands for, so that its mean is that of the true ±1."""
        return np.array([1.0, -1.0]) @ self._undone(self.bit_confusion())

    def components_of(self, records: np.ndarray) -> np.ndarray:
        """(…, L, 4): of each token's effect. That of a missing one is the identity.

        In local bases it is the effect given the setting.
        """
        if self.povm.is_local:
            read = self.bit_confusion()[np.arange(self.sites), records % 2]
            along = (read[..., :1] - read[..., 1:]) * axes_of_tokens(records)
            return np.concatenate([read.sum(-1, keepdims=True), along], -1) / 2
        table = np.concatenate([self.components(), np.tile(np.eye(1, 4), (self.sites, 1, 1))], 1)
        return table[np.arange(self.sites), np.minimum(records, self.povm.outcomes)]

    def _undone(self, confusion: np.ndarray) -> np.ndarray:
        inverse, alive = np.zeros_like(confusion), ~self.readout.dead if self.readout else slice(None)
        inverse[alive] = np.linalg.inv(confusion[alive])
        return inverse
