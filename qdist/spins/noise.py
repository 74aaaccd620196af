"""What a real machine adds: depolarisation of each qubit, and errors in reading it."""

from typing import Annotated

import numpy as np
from pydantic import Field

from qdist.errors import QdistError
from qdist.schema.povm import Povm
from qdist.schema.readout import Readout
from qdist.schema.symmetries import Symmetry
from qdist.settings import Settings

Probability = Annotated[float, Field(ge=0, le=1)]


class Noise(Settings):
    depolarising: Probability = 0
    """ρ → (1 − p) ρ + p I/2 on each qubit. It changes the state, and so the labels."""
    readout: Probability | tuple[Probability, Probability] = 0
    """The chance of a wrong outcome; for Pauli records it may be the pair (0 read as 1, 1 read as 0)."""

    @property
    def is_during(self) -> bool:
        """Whether some acts while the state is prepared, as it may in a quench or a circuit."""
        return False

    def known_readout(self, povm: Povm, sites: int) -> Readout | None:
        """What a dataset keeps, so that estimates and models undo the misreading."""
        if not np.any(self.readout):
            return None
        if np.linalg.svd(self._confusion(povm), compute_uv=False).min() < 0.01:
            raise QdistError(f"noise.readout={self.readout} leaves no trace of the state in the shots; lower it.")
        return self._readout(sites)

    def surviving(self, symmetries: tuple[Symmetry, ...], povm: Povm) -> tuple[Symmetry, ...]:
        """The symmetries of the shots. A readout that prefers one outcome singles out a direction."""
        confusion = self._confusion(povm)
        even = (confusion == confusion.T).all() and not (povm.name == "custom" and self.readout)
        kept = tuple(symmetry for symmetry in symmetries if even or symmetry not in ("su2", "time-reversal"))
        return kept if self.is_during or self.depolarising or np.any(self.readout) else (*kept, "noiseless")

    def _readout(self, sites: int) -> Readout:
        pair = self.readout if isinstance(self.readout, tuple) else (self.readout, self.readout)
        return Readout(rates=(pair,) * sites)

    def _confusion(self, povm: Povm) -> np.ndarray:
        """P(token read | token), (K, K)."""
        if isinstance(self.readout, tuple) and not (povm.is_pauli or povm.is_local):
            raise QdistError(f"noise.readout as a pair needs Pauli records, not {povm} ones; give one number.")
        return self._readout(1).confusion(povm)[0]
