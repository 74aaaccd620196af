"""A family that needs no torch, which each new actor would have to import."""

import time
from pathlib import Path

from qdist.spins.families import TransverseIsing


class Slow(TransverseIsing):
    """While the file ~/slow exists it takes its time over each state, so that a fault can strike in mid-job."""

    def hamiltonian(self, conditions):
        time.sleep(0.3 * (Path.home() / "slow").exists())
        return super().hamiltonian(conditions)
