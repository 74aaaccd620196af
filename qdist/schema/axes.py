"""Tokens of shots in any local bases: each names the axis along which its qubit was read, and the bit.

As with Pauli shots a token is 2·basis + bit, and bit 0 is the eigenvalue +1. Here the basis is the axis itself, as
three whole numbers. So a shot carries its own setting, and can be shuffled, split and joined like any other.
"""

import numpy as np

TOKEN = np.int64
_STEPS = 1 << 19  # from 0 to 1, which holds an axis to 10⁻⁶
_SITES_COMPARED = 64
_FEWEST_RANDOM = 20  # settings
_LEVELS = (2 * _STEPS + 1,) * 3


def tokens_along(axes: np.ndarray, bits: np.ndarray | int = 0) -> np.ndarray:
    """From unit vectors (…, 3), and the bits (…) that were read along them."""
    levels = np.rint((np.moveaxis(axes, -1, 0) + 1) * _STEPS).astype(TOKEN)
    return 2 * np.ravel_multi_index(tuple(levels), _LEVELS) + bits


def axes_of_tokens(tokens: np.ndarray) -> np.ndarray:
    """Unit vectors (…, 3). Pauli tokens, which are bytes, have theirs too."""
    if tokens.dtype == np.uint8:
        return np.eye(3)[tokens // 2]
    axes = np.stack(np.unravel_index(np.ravel(tokens) // 2, _LEVELS), -1).reshape(*tokens.shape, 3) / _STEPS - 1
    return axes / np.linalg.norm(axes, axis=-1, keepdims=True)


def axes_of_unitaries(unitaries: np.ndarray) -> np.ndarray:
    """The axis (…, 3) that is measured by applying U (…, 2, 2) and reading Z: that of U†ZU."""
    up, down = np.moveaxis(unitaries[..., 0, :].conj(), -1, 0)
    coherence = 2 * up.conj() * down
    axes = np.stack([coherence.real, coherence.imag, np.abs(up) ** 2 - np.abs(down) ** 2], -1)
    return axes / np.linalg.norm(axes, axis=-1, keepdims=True)


def unitaries_along(axes: np.ndarray) -> np.ndarray:
    """One of the unitaries (…, 2, 2) that measure each axis (…, 3). They differ only in the phases of their rows."""
    polar, turn = np.arccos(axes[..., 2].clip(-1, 1)) / 2, np.exp(-1j * np.arctan2(axes[..., 1], axes[..., 0]))
    cos, sin = np.cos(polar), np.sin(polar)
    return np.stack([np.stack([cos, turn * sin], -1), np.stack([-turn.conj() * sin, cos], -1)], -2)


def haar_axes(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Those of Haar-random unitaries (*shape, 3): uniform on the sphere."""
    normal = rng.standard_normal((*shape, 3))
    return normal / np.linalg.norm(normal, axis=-1, keepdims=True)


def are_random(axes: np.ndarray) -> bool:
    """Whether distinct settings (S, L, 3) look drawn at random, and not chosen for the state.

    On each site and each pair, n nᵀ must average to I/3 as it does for Haar-random axes and for X, Y and Z alike.
    """
    from scipy.special import chdtrc

    axes = axes[:: 1 + len(axes) // 2**16, :_SITES_COMPARED]
    count, sites, _ = axes.shape
    if count < _FEWEST_RANDOM:
        return False
    rows, columns = np.triu_indices(3)
    centred = (axes[..., rows] * axes[..., columns] - (rows == columns) / 3) * np.where(rows == columns, 1, 2**0.5)
    centred = centred[..., centred.any((0, 1))].reshape(count, -1)
    products = (centred.T @ centred).reshape(sites, len(centred.T) // sites, sites, -1)
    singles, pairs = 3 * np.square(centred.sum(0)).sum(), 9 * np.triu(np.square(products).sum((1, 3)), 1).sum()
    of_pairs = chdtrc(2 * sites * (sites - 1), pairs / count) if sites > 1 else 1
    return bool(min(chdtrc(2 * sites, singles / count), of_pairs) > 1e-5)


def distinct_settings(records: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first shot (S,) of each distinct setting, and the number of each shot's setting (M,)."""
    bases = np.ascontiguousarray(records // 2)
    is_new = np.append(True, (bases[1:] != bases[:-1]).any(1))  # runs of one setting need not all be sorted
    keys = bases[is_new].view(f"V{bases.shape[1] * bases.itemsize}")[:, 0]
    _, firsts, of_runs = np.unique(keys, return_index=True, return_inverse=True)
    return np.flatnonzero(is_new)[firsts], of_runs[is_new.cumsum() - 1]
