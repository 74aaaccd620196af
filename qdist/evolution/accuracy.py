"""Which method evolves a state, and the check that a chain's result has converged."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Literal

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.settings import Settings
from qdist.spins.states import Evolved

MAX_VECTOR_SITES, MAX_DENSITY_SITES = 20, 10
MAX_SPLITS = 10**7
_ATTEMPTS = 3
_LARGEST_CUTOFF = 1e-12  # of a pure state, where a short evolution would allow more


class Accuracy(Settings):
    method: Literal["auto", "exact", "mps"] = "auto"
    tolerance: float = Field(0.01, ge=1e-6, le=0.1)
    """The most that all truncations together may move a pure state. Two runs must agree to a tenth of it."""
    max_bond: int = Field(256, ge=1, le=4096)

    def is_exact(self, sites: int, is_noisy: bool) -> bool:
        most = MAX_DENSITY_SITES if is_noisy else MAX_VECTOR_SITES
        if self.method == "exact" and sites > most:
            noisy = " with noise in the evolution" * is_noisy
            raise QdistError(f"method=exact takes up to {most} sites{noisy}, not {sites}; use method=auto.")
        return self.method != "mps" and sites <= most

    def pure_cutoff(self, splits: int) -> float:
        """By the triangle inequality, so many splits move the state by at most splits · √cutoff."""
        return min(_LARGEST_CUTOFF, (self.tolerance / max(splits, 1)) ** 2)

    def noisy_cutoff(self, attempt: int, is_rough: bool) -> float:
        """No cutoff bounds the error of a density matrix, so a rough run shows how much it matters."""
        return (self.tolerance / 300) ** 2 / 10 ** (attempt - is_rough)

    def converged(self, run: Callable[[int, bool], Iterator[Evolved]]) -> Iterator[Evolved]:
        """The states of `run(attempt, is_rough=False)`, each from the first attempt whose rough twin agrees with it."""
        done = 0
        for attempt in range(_ATTEMPTS):
            for rough, fine in islice(zip(run(attempt, True), run(attempt, False), strict=True), done, None):
                if not (difference := np.abs(rough.paulis - fine.paulis).max()) <= self.tolerance / 10:
                    break
                done += 1
                yield fine
            else:
                return
        raise QdistError(
            f"the evolution has not converged: two runs differ by {difference:.2g} in a two-site value, past a tenth "
            f"of tolerance={self.tolerance:g}; raise that, or evolve the state less far."
        )
