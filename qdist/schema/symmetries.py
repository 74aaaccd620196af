"""What a dataset may declare about its states, and what follows for its tokens."""

from collections.abc import Collection
from itertools import permutations, product
from typing import Literal

import numpy as np

from qdist.schema.povm import Povm

Symmetry = Literal["su2", "time-reversal", "scale", "coupling-scale", "relabelling", "noiseless"]
"""
su2: the same rotation of every spin leaves each state as it is.
time-reversal: so does reversing every spin.
scale: the state stays when all conditions are multiplied by one positive number.
coupling-scale: it stays when only those on edges are.
relabelling: the state follows from the graph and the conditions on it, whatever the sites' numbers.
noiseless: each state is pure, or an even mixture over a degenerate level, and is measured without error.
"""

HEISENBERG: tuple[Symmetry, ...] = ("su2", "time-reversal", "scale", "relabelling")


def token_permutations(povm: Povm, symmetries: Collection[Symmetry]) -> np.ndarray:
    """Relabellings (n, K) of the outcomes under which a shot is as likely as before; the identity is one."""
    components = np.array(povm.components)
    if povm.basis is not None:  # reversing all spins and a rotation by π both flip every bit of one basis
        flips = "time-reversal" in symmetries or ("su2" in symmetries and len(set(povm.basis)) < 3)
        return np.array([np.arange(6), np.arange(6) ^ 1][: 1 + flips])
    if "su2" not in symmetries:
        maps = [np.eye(3)]
    elif povm.name == "tetrahedral":
        bloch = components[:, 1:]
        maps = [np.linalg.solve(bloch[:3], bloch[list(order[:3])]) for order in permutations(range(4))]
    else:
        maps = [np.diag(s)[list(order)] for order in permutations(range(3)) for s in product((1, -1), repeat=3)]
    maps = [rotation for rotation in maps if np.linalg.det(rotation) > 0]
    if "time-reversal" in symmetries:
        maps += [-rotation for rotation in maps]
    found = {tuple(range(povm.outcomes))}
    for rotation in maps:
        moved = np.column_stack([components[:, 0], components[:, 1:] @ rotation])
        same = np.abs(moved[:, None] - components).max(-1) < 1e-9
        if (same.sum(0) == 1).all() and (same.sum(1) == 1).all():
            found.add(tuple(same.argmax(1).tolist()))
    return np.array(sorted(found))
