"""How shots were measured: one POVM for all of them, or a setting for each, and then a readout.

Either way a token is the number of an effect at its site, and likelihoods and estimators need only those effects.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from qdist.schema.pauli import PAULI
from qdist.schema.povm import Povm
from qdist.schema.readout import Readout


class Measurement(ABC):
    readout: Readout | None

    @abstractmethod
    def ideal_components(self) -> np.ndarray:
        """(L, K, 4): the Pauli components of each token's effect, before the readout. A site's effects sum to I."""

    @abstractmethod
    def confusion(self, readout: Readout) -> np.ndarray:
        """(L, k, k): P(outcome read | outcome), among each run of k tokens that one setting can give."""

    def components(self) -> np.ndarray:
        """(L, K, 4), of each token as it is read, once any loss is evened."""
        ideal = self.ideal_components()
        return _within_settings(self.confusion(self.readout), ideal) if self.readout else ideal

    def effects(self, kept: float = 1) -> np.ndarray:
        """(L, K, 2, 2), for a state whose qubits keep only that share of their Bloch vectors before they are read."""
        return np.tensordot(self.components() * [1, kept, kept, kept], PAULI, 1)

    def corrected(self, values: np.ndarray) -> np.ndarray:
        """Values (L, n, K) of the true tokens, as values of those read that have the same mean. Dead qubits' are 0."""
        if not self.readout:
            return values
        confusion, alive = self.confusion(self.readout), ~self.readout.dead
        inverse = np.zeros_like(confusion)
        inverse[alive] = np.linalg.inv(confusion[alive])
        return _within_settings(inverse.mT, values.mT).mT


@dataclass(frozen=True)
class OnePovm(Measurement):
    povm: Povm
    sites: int
    readout: Readout | None = None

    def ideal_components(self) -> np.ndarray:
        return self.povm.site_components(self.sites)

    def confusion(self, readout: Readout) -> np.ndarray:
        return readout.confusion(self.povm)


@dataclass(frozen=True, eq=False)
class LocalSettings(Measurement):
    """Each shot has one of S settings, which turns each qubit by a unitary before it is read in Z.

    A token is 2·setting + bit, and the settings count as equally likely. Each site is described alone: the product
    of a shot's effects is its joint effect up to a constant, but a product of the sites' dual frames is unbiased only
    if the sites' unitaries vary independently.
    """

    unitaries: np.ndarray
    """(S, L, 2, 2)"""
    readout: Readout | None = None

    def ideal_components(self) -> np.ndarray:
        settings, sites = self.unitaries.shape[:2]
        components = np.einsum("slbi,aij,slbj->lsba", self.unitaries, PAULI, self.unitaries.conj()).real
        return components.reshape(sites, 2 * settings, 4) / (2 * settings)

    def confusion(self, readout: Readout) -> np.ndarray:
        return readout.confusion()[:, :2, :2]


def _within_settings(matrices: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Each site's matrix (L, k, k) times each run of k of its rows (L, K, n)."""
    runs = rows.reshape(len(rows), -1, matrices.shape[1], rows.shape[2])
    return (matrices[:, None] @ runs).reshape(rows.shape)
