"""What a solver returns, with the evidence that it is right."""

from dataclasses import dataclass

import numpy as np

from qdist.mps.state import Mps

DEGENERATE = 1e-10
"""Levels closer than this, in units of the largest weight, count as one."""
AGREED = 1e-3
"""States whose two-site values are all this close count as one."""


@dataclass(frozen=True)
class Solution:
    state: Mps
    energy: float
    paulis: np.ndarray
    """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4), as `Mps.pair_paulis` gives them."""
    checks: dict[str, tuple[float, float]]
    """Each measure of error, and the most that it may be."""

    def failures(self) -> list[str]:
        failed = {name: check for name, check in self.checks.items() if not check[0] <= check[1]}
        return [f"{name} {value:.2g} > {limit:.2g}" for name, (value, limit) in failed.items()]
