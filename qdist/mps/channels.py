"""Noise on single qubits. A channel is its Pauli transfer matrix R (4, 4): ⟨σ_a⟩ → Σ_b R_ab ⟨σ_b⟩."""

from collections.abc import Iterable

import numpy as np

from qdist.mps.state import Mps
from qdist.schema.pauli import PAULI


def kraus_operators(channel: np.ndarray) -> np.ndarray:
    """(K, 2, 2) with K up to 4, from the eigenvectors of its Choi matrix."""
    choi = np.einsum("ab,asu,bvt->stuv", channel, PAULI, PAULI).reshape(4, 4) / 2
    weights, vectors = np.linalg.eigh(choi)
    return (np.sqrt(weights.clip(0)) * vectors).T[weights > 1e-12].reshape(-1, 2, 2)


def after_channels(state: Mps, channels: Iterable[np.ndarray]) -> Mps:
    """With each site's channel (L, 4, 4) applied. Which Kraus operator acted joins the leg that is traced out."""
    tensors = []
    for tensor, channel in zip(state.tensors, channels, strict=True):
        left, _, right = tensor.shape
        acted = np.einsum("kst,atpb->askpb", kraus_operators(channel), tensor.reshape(left, 2, -1, right))
        tensors.append(acted.reshape(left, -1, right))
    return Mps(tensors)


def depolarised(state: Mps, kept: float) -> Mps:
    """With only that share of each qubit's Bloch vector."""
    return after_channels(state, [np.diag([1, kept, kept, kept])] * state.sites) if kept < 1 else state
