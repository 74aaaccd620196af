"""Properties of all pairs of sites, from exact Pauli expectation values ⟨σ_a^i σ_b^j⟩ (L, L, 4, 4)."""

import numpy as np

from qdist.schema.pauli import PAULI


def correlation(paulis: np.ndarray) -> np.ndarray:
    """C_ij = ⟨XX + YY + ZZ⟩ / 3, with C_ii = 1."""
    values = np.einsum("ijaa->ij", paulis[..., 1:, 1:]) / 3
    np.fill_diagonal(values, 1)
    return values


def purity(paulis: np.ndarray) -> np.ndarray:
    """tr ρ_ij², with that of the single site on the diagonal."""
    values = (paulis**2).sum((2, 3)) / 4
    np.fill_diagonal(values, (paulis[:, 0, :, 0] ** 2).sum(1) / 2)
    return values


def density_matrices(paulis: np.ndarray) -> np.ndarray:
    """ρ_ij (L, L, 4, 4), with site i as the leading qubit. The diagonal i = j is zero."""
    products = np.einsum("ast,buv->absutv", PAULI, PAULI).reshape(16, 16) / 4
    matrices = (paulis.reshape(-1, 16) @ products).reshape(paulis.shape)
    matrices[np.diag_indices(len(paulis))] = 0
    return matrices


def isotropic_paulis(correlation: np.ndarray) -> np.ndarray:
    """The Pauli expectation values of an SU(2)-symmetric state, which its correlations (L, L) fix."""
    paulis = np.multiply.outer(correlation - np.eye(len(correlation)), np.diag([0, 1, 1, 1]))
    paulis[..., 0, 0] = 1
    return paulis
