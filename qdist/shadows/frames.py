"""What one token says about one qubit's Pauli operators."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from qdist.schema.povm import Povm

Estimator = Literal["matching", "inverse"]


@dataclass(frozen=True)
class Frame:
    """⟨σ_a⟩ = Σ_shots values[a, token] / Σ_shots weights[a, token]; over several sites both multiply.

    Both are (4, K + 1), for I, X, Y, Z. The last column is a missing token, which tells nothing.
    """

    values: np.ndarray
    weights: np.ndarray


def make_frame(povm: Povm, estimator: Estimator = "matching") -> Frame:
    """Average over the shots that match, for Pauli records; otherwise the POVM's canonical dual frame.

    For Pauli-6 the dual frame is the snapshot 3|s⟩⟨s| − I of Huang, Kueng and Preskill.
    """
    components = np.array(povm.components)
    if povm.is_pauli and estimator == "matching":
        values = np.sign(components.T)
        weights = np.abs(values)
    else:
        weighted = components.T / np.maximum(components[:, 0], 1e-300)
        values = np.linalg.pinv(weighted @ components, rcond=1e-9) @ weighted
        determined = np.abs(values @ components - np.eye(4)).max(1) < 1e-4
        values[0], determined[0] = 1, True
        weights = np.repeat(determined[:, None], povm.outcomes, 1).astype(float)
    missing = np.eye(4, 1)
    return Frame(np.hstack([values * weights, missing]), np.hstack([weights, missing]))
