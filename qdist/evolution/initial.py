"""The states that a quench starts from."""

import numpy as np

from qdist.errors import QdistError
from qdist.mps.state import Mps
from qdist.spins.exact import MAX_DEGENERACY
from qdist.spins.ground_state import GroundState

_KETS = {"0": (1, 0), "1": (0, 1), "+": (1, 1), "-": (1, -1), "r": (1, 1j), "l": (1, -1j)}
_NAMED = {"neel": "01", "néel": "01", "up": "0", "down": "1", "plus": "+", "minus": "-"}


def product_state(text: str, sites: int) -> Mps:
    """From a letter for each site, or a pattern that repeats."""
    letters = "".join(text.lower().split()).replace("−", "-")
    letters = _NAMED.get(letters, letters)
    if not letters or set(letters) - set(_KETS):
        raise QdistError(
            f"cannot read initial={text!r:.60}; give a letter from 01+-rl for each site, neel, or a ground state as "
            "{ground: {field: 2}}."
        )
    if sites % len(letters) and len(letters) > 2:
        raise QdistError(
            f"initial has {len(letters)} letters for {sites} sites; give one each, or a pattern that fits."
        )
    kets = (np.array(_KETS[letters[site % len(letters)]]) for site in range(sites))
    return Mps([ket.reshape(1, 2, 1) / np.linalg.norm(ket) for ket in kets])


def as_one_chain(ground: GroundState) -> tuple[Mps, list[int]]:
    """Its parts end to end, and the sites in that order. The first leg lists the states of a degenerate level."""
    tensors: list[np.ndarray] = []
    rest = np.ones((1, 1, 1))  # the parts' bond, all that is traced out so far, and the new bond
    for _, solution in ground.parts[::-1]:
        for tensor in solution.state.tensors[::-1]:
            block = np.tensordot(tensor.reshape(len(tensor), 2, -1, tensor.shape[2]), rest, 1)
            block = block.transpose(2, 3, 0, 1, 4)
            traced = np.matmul(*_factors(block.reshape(-1, block[0, 0].size))[1:])
            if len(traced) * (len(tensor) if tensor is solution.state.tensors[0] else 1) > MAX_DEGENERACY:
                raise QdistError(
                    f"the initial ground level holds more than {MAX_DEGENERACY} states; add a field that splits it."
                )
            left, values, isometry = _factors(traced.reshape(len(traced) * len(tensor), -1))
            rest = (left @ values).reshape(len(traced), len(tensor), -1).swapaxes(0, 1)
            tensors.append(isometry.reshape(len(isometry), 2, -1))
        rest = rest.reshape(1, -1, rest.shape[2])
    tensors[-1] = np.tensordot(rest[0], tensors[-1], 1)
    return Mps.canonical(tensors[::-1]), [int(site) for sites, _ in ground.parts for site in sites]


def _factors(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """U, S and V† of its singular value decomposition, without the values that are rounding."""
    u, values, vh = np.linalg.svd(matrix, full_matrices=False)
    kept = values > 1e-12 * values[0]
    return u[:, kept], np.diag(values[kept]), vh[kept]
