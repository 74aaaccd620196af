"""A user's own family and models, from outside the package."""

import os
import time
from pathlib import Path
from typing import ClassVar

import numpy as np
import torch

from qdist.models.records.base import RecordModel
from qdist.models.records.rnn import Rnn
from qdist.mps.state import Mps
from qdist.properties.states import Depolarised
from qdist.schema.geometry import Condition, Geometry
from qdist.schema.pauli import PauliSum
from qdist.spins.families import Family


class Tilted(Family):
    """Free spins in a field at an angle to Z."""

    ranges: ClassVar = {"angle": (0, 3)}
    sites: int = 2

    def geometry(self):
        return Geometry(sites=self.sites, conditions=(Condition.at("angle"),))

    def hamiltonian(self, conditions):
        sine, cosine = torch.tensor(conditions[0]).sin().item(), torch.tensor(conditions[0]).cos().item()
        return PauliSum.of(term for i in range(self.sites) for term in [(-sine, [(i, 1)]), (-cosine, [(i, 3)])])


class Independent(RecordModel):
    """Ignores the conditions and every correlation: a model that is wrong."""

    def __init__(self, space, settings):
        super().__init__(space, settings)
        self.logits = torch.nn.Parameter(torch.zeros(space.sites, space.tokens))

    def loss(self, batch):
        return -self.logits.log_softmax(-1)[torch.arange(self.space.sites), batch.records].sum(-1)

    def sample(self, conditions, shots, generator):
        return torch.multinomial(self.logits.softmax(-1), shots, replacement=True, generator=generator).T


class Witness(Independent):
    """Writes down every shot that it is trained on."""

    def loss(self, batch):
        if self.training:
            with Path(os.environ["WITNESS"], f"rank{os.environ['RANK']}").open("ab") as log:
                log.write(batch.records.byte().numpy().tobytes())
        return super().loss(batch)


class Blind(Independent):
    """Reads out the maximally mixed state, in an ensemble whose members all agree on it."""

    def read_out(self, conditions, properties):
        mixed = Mps.of_vectors(np.eye(2**self.space.sites)[:1])
        return properties.of_states([Depolarised(mixed, kept) for kept in (0, 1e-4)], self.space)


class Dawdling(Rnn):
    """While the file `steps` exists, it takes its time over each step, and rank 0 adds a byte to that file."""

    def loss(self, batch):
        if self.training and Path("steps").exists():
            time.sleep(0.25)
            with Path("steps").open("ab") as steps:
                steps.write(b"." * (os.environ["RANK"] == "0"))
        return super().loss(batch)
