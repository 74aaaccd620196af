"""What a solver returns, with the evidence that it is right."""

from dataclasses import dataclass

import numpy as np

from qdist.mps.state import Mps


@dataclass(frozen=True)
class Solution:
    state: Mps
    energy: float
    paulis: np.ndarray
    """⟨σ_a^i σ_b^j⟩ (L, L, 4, 4), as `Mps.pair_paulis` gives them."""
    checks: dict[str, tuple[float, float]]
    """Each measure of error, and the most that it may be."""

    def failures(self) -> list[str]:
        return [
            f"{name} {value:.1e} > {limit:.0e}" for name, (value, limit) in self.checks.items() if not value <= limit
        ]
