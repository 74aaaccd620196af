"""How often each qubit is misread, as calibration shots have shown it."""

from typing import Self

import numpy as np
from pydantic import model_validator

from qdist.settings import Settings

_LEAST_CONTRAST = 0.2


class Readout(Settings):
    shots: tuple[tuple[int, int], ...]
    """For each site, how often it was prepared in 0, and in 1."""
    wrong: tuple[tuple[int, int], ...]
    """How often each was then read as the other."""

    @model_validator(mode="after")
    def _can_be_undone(self) -> Self:
        if len(self.shots) != len(self.wrong) or not self.shots or np.min(self.wrong) < 0:
            raise ValueError("a readout calibration needs counts of shots, and of wrong ones, for each qubit")
        for site, bit in np.argwhere(np.array(self.shots) < 1)[:1]:
            raise ValueError(f"the calibration never prepares qubit {site} in {bit}; add shots of all 0s and of all 1s")
        for site in np.flatnonzero(self.contrast < _LEAST_CONTRAST)[:1]:
            zero, one = self.flips[site]
            raise ValueError(
                f"the calibration misreads qubit {site} {zero:.0%} and {one:.0%} of the time, too often to correct; "
                "check the order of the qubits and the meaning of 1"
            )
        return self

    @property
    def flips(self) -> np.ndarray:
        """(L, 2): the chance to read 0 as 1, and 1 as 0."""
        return np.divide(self.wrong, self.shots)

    @property
    def contrast(self) -> np.ndarray:
        return 1 - self.flips.sum(1)

    @property
    def uncertainty(self) -> np.ndarray:
        """(L, 2): the standard error of `flips` over the contrast; never 0 merely because no shot was wrong."""
        smoothed = (np.array(self.wrong) + 1) / (np.array(self.shots) + 2)
        return np.sqrt(smoothed * (1 - smoothed) / self.shots) / self.contrast[:, None]

    def confusion(self) -> np.ndarray:
        """P(token read | token) of Pauli records (L, 6, 6)."""
        return np.array([pauli_confusion(up, down) for up, down in self.flips])


def pauli_confusion(up: float, down: float) -> np.ndarray:
    return np.kron(np.eye(3), [[1 - up, down], [up, 1 - down]])
