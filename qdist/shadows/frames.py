"""What one token says about one qubit's Pauli operators."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from qdist.schema.space import RecordSpace

Estimator = Literal["matching", "inverse"]


@dataclass(frozen=True)
class Frame:
    """⟨σ_a⟩ = Σ_shots values[site, a, token] / Σ_shots weights[a, token]; over several sites both multiply.

    The axes a are I, X, Y, Z. The last token is the missing one, which tells nothing.
    """

    values: np.ndarray
    """(L, 4, K + 1)"""
    weights: np.ndarray
    """(4, K + 1)"""
    doubt: np.ndarray | None
    """`Readout.uncertainty`, where the values undo a readout error. Otherwise they are the same at every site."""


def make_frame(space: RecordSpace, estimator: Estimator = "matching") -> Frame:
    """Average over the shots that match, for Pauli records; otherwise the POVM's canonical dual frame.

    For Pauli-6 the dual frame is the snapshot 3|s⟩⟨s| − I of Huang, Kueng and Preskill.
    """
    povm, readout = space.povm, space.readout
    components = np.array(povm.components)
    if povm.is_pauli and (estimator == "matching" or povm.basis):
        values = np.sign(components.T)
        weights = np.abs(values)
    else:
        weighted = components.T / np.maximum(components[:, 0], 1e-300)
        values = np.linalg.pinv(weighted @ components, rcond=1e-9) @ weighted
        determined = np.abs(values @ components - np.eye(4)).max(1) < 1e-4
        values[0], determined[0] = 1, True
        weights = np.repeat(determined[:, None], povm.outcomes, 1).astype(float)
    undo = np.linalg.inv(readout.confusion()) if readout else np.tile(np.eye(povm.outcomes), (space.sites, 1, 1))
    missing = np.eye(4, 1)
    values = np.concatenate([(values * weights) @ undo, np.tile(missing, (space.sites, 1, 1))], 2)
    return Frame(values, np.hstack([weights, missing]), readout.uncertainty if readout else None)
