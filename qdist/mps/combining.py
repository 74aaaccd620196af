"""New matrix product states from old ones: mixtures, images under Pauli strings, and smaller bonds."""

from collections.abc import Sequence

import numpy as np

from qdist.mps.state import Mps, apply_pauli
from qdist.schema.pauli import PauliString

_NEGLIGIBLE = 1e-8
"""A Schmidt value, so a weight of 1e-16."""


def compressed(tensors: Sequence[np.ndarray]) -> Mps:
    """From tensors in any gauge and of any norm, without the states of each bond that have no weight."""
    truncated, rest = [], np.eye(len(tensors[0]))
    for tensor in Mps.canonical(tensors).tensors:
        centre = np.tensordot(rest, tensor, 1)
        u, s, vh = np.linalg.svd(centre.reshape(-1, centre.shape[2]), full_matrices=False)
        kept = s > _NEGLIGIBLE
        truncated.append(u[:, kept].reshape(*centre.shape[:2], -1))
        rest = s[kept, None] * vh[kept]
    return Mps.canonical(truncated)


def image(state: Mps, string: PauliString) -> Mps:
    """The state after a Pauli string has acted on it, up to a phase."""
    axes = dict(string)
    return Mps([apply_pauli(tensor, axes.get(site, 0)) for site, tensor in enumerate(state.tensors)])


def stacked(first: Mps, second: Mps) -> Mps:
    """One state whose left leg lists the vectors of both, each with the same weight."""
    tensors = [_direct_sum(a, b) for a, b in zip(first.tensors, second.tensors, strict=True)]
    counts = [len(first.tensors[0]), len(second.tensors[0])]
    tensors[0] = tensors[0] * np.sqrt(np.repeat(counts, counts))[:, None, None]
    tensors[-1] = tensors[-1].sum(2, keepdims=True)
    return compressed(tensors)


def mixed_with_image(state: Mps, string: PauliString) -> Mps:
    """(ρ + P ρ P) / 2. The bonds grow only along the string: its first site holds the qubit that is traced out."""
    tensors, flipped = list(state.tensors), image(state, string).tensors
    first, last = string[0][0], string[-1][0]
    for site in range(first, last + 1):
        tensors[site] = _direct_sum(tensors[site], flipped[site])
    left, physical, _ = state.tensors[first].shape
    tensors[first] = tensors[first].reshape(2, left, physical, -1).transpose(1, 2, 0, 3).reshape(left, 2 * physical, -1)
    tensors[last] = tensors[last].reshape(*tensors[last].shape[:2], 2, -1).sum(2)
    return compressed(tensors)


def overlaps(bras: Mps, kets: Mps) -> np.ndarray:
    """⟨a|b⟩ between the vectors on two states' left legs (a, b), with the weights that they have there."""
    environment = np.eye(1)
    for bra, ket in zip(bras.tensors[::-1], kets.tensors[::-1], strict=True):
        environment = bra.conj().reshape(len(bra), -1) @ (ket @ environment.T).reshape(len(ket), -1).T
    return environment


def _direct_sum(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    left, physical, right = first.shape
    both = np.zeros((left + len(second), physical, right + second.shape[2]), np.result_type(first, second))
    both[:left, :, :right], both[left:, :, right:] = first, second
    return both
