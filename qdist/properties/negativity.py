"""The entanglement negativity of two subsystems: minus the sum of the negative eigenvalues of ρ^{T_A}.

It is ½ for a Bell pair and 0 for any separable state (Vidal and Werner, 2002, Eq. 1).
"""

from functools import cached_property, reduce

import numpy as np

from qdist.moments.base import Moments, Quantity
from qdist.properties.base import BipartiteProperty
from qdist.properties.density import MAX_DENSITY, pauli_matrices
from qdist.properties.states import State


class Negativity(BipartiteProperty):
    name, labels_name, symbol, is_linear = "negativities", "negativity_subsystems", "N({})", False
    most_sites = MAX_DENSITY

    @property
    def bounds(self) -> tuple[float, float]:
        return 0, (2 ** min(map(len, self.parts)) - 1) / 2

    def of_state(self, state: State) -> float:
        transposed = np.tensordot(state.pauli_values(self.sites).ravel(), self._basis, 1)
        return np.maximum(-np.linalg.eigvalsh(transposed), 0).sum()

    def of_moments(self, moments: Moments) -> list[Quantity]:
        """Shot noise alone makes eigenvalues near 0 negative, which would show entanglement in a product state.

        So only those count that lie beyond the noise's own spectrum, Wigner's semicircle of radius twice its r.m.s.
        eigenvalue. The others may hide any negativity from 0 to their sum, and that goes into the error.
        """
        strings = moments.strings
        eigenvalues, vectors = np.linalg.eigh(np.tensordot(strings.means, self._basis, 1))
        elements = vectors.conj().mT[:, None] @ self._basis @ vectors[:, None]
        variances = (strings.variance + strings.unseen) * (np.arange(len(self._basis)) > 0)
        edge = 2 * np.sqrt(variances.sum(1, keepdims=True)) / eigenvalues.shape[1]
        resolved = eigenvalues < -edge
        value, doubtful = (np.maximum(-eigenvalues, 0).sum(1, where=chosen) for chosen in (resolved, ~resolved))

        # In second-order perturbation theory, noise pushes the resolved eigenvalues away from the others.
        couplings = np.einsum("bp,bpij->bij", variances, np.abs(elements) ** 2)
        gaps = np.maximum(eigenvalues[:, None] - eigenvalues[..., None], edge[..., None] + 1e-12)
        value -= (couplings / gaps).sum((1, 2), where=resolved[..., None] & ~resolved[:, None])

        # The projector on their eigenvectors is a witness, linear in ρ. With none, the lowest one gives the error.
        witnessed = resolved | (np.arange(resolved.shape[1]) == 0)
        witness = moments.mean(-np.einsum("bpii,bi->bp", elements.real, witnessed))
        unknown = 0 * moments.purity.value  # NaN unless shots tell of every string
        return [Quantity(value + unknown, np.hypot(witness.error, doubtful / 3**0.5) + unknown, witness.slopes)]

    @cached_property
    def _basis(self) -> np.ndarray:
        """(4^k, 2^k, 2^k): ρ^{T_A} = Σ_P ⟨P⟩ basis_P. Transposing a site turns the sign of its Y."""
        signs = reduce(np.kron, [np.array([1, 1, -1 if site in self.parts[0] else 1, 1]) for site in self.sites])
        return signs[:, None, None] * pauli_matrices(len(self.sites)) / 2 ** len(self.sites)
