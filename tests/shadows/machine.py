"""A simulated machine: dense states, read in Pauli bases by detectors that misread and lose qubits."""

from functools import reduce
from itertools import product

import numpy as np

from qdist.properties.asked import Properties
from qdist.schema.estimate import stack
from qdist.schema.pauli import PauliSum
from tests.systems import PAULI6, dense, outcome_probabilities, projector, random_vector, reduced

KET = random_vector(3, 11)
STATE = 0.9 * projector(KET) + 0.1 * np.eye(8) / 8
SUBSYSTEMS = ["0", "2,0"]
ASKED = Properties.read(
    3,
    observables=["Z1", "Z0 Z1 + 0.5 Z0 - 2 Y1 X2 + Z0 Z1 X2"],
    subsystems=SUBSYSTEMS,
    mutual=["0:1"],
    densities=["1"],
    fidelities=[KET],
)
SETTINGS = np.array(list(product(range(3), repeat=3)))
BITS = np.array(list(product(range(2), repeat=3)))


def expectation(state, text):
    return np.trace(state @ dense(PauliSum.parse(str(text)), 3)).real


def entropy(state, *sites):
    return -np.log(np.linalg.norm(reduced(state, sites)) ** 2)


def truth(state):
    """What is `ASKED`, and the pairs 0 1, 0 2 and 1 2."""
    pairs = [(0, 1), (0, 2), (1, 2)]
    return {
        "observables": np.array([expectation(state, observable) for observable in ASKED.observables]),
        "entropies": np.array([entropy(state, 0), entropy(state, 0, 2)]),
        "mutual_information": np.array([entropy(state, 0) + entropy(state, 1) - entropy(state, 0, 1)]),
        "density_entries": reduced(state, [1]).ravel().view(float),
        "fidelities": np.array([(KET.conj() @ state @ KET).real]),
        "correlation": np.array([expectation(state, f"X{i} X{j} + Y{i} Y{j} + Z{i} Z{j}") / 3 for i, j in pairs]),
        "renyi2": np.array([entropy(state, *pair) for pair in pairs]),
    }


def pulls(found, exact):
    """By name, each experiment's distance from the truth in error bars; without values that are 0 by definition."""
    scores, stacked = {}, stack(found)
    for name in exact.keys() & stacked.keys():
        values, errors = stacked[name].value, stacked[name].error
        if values.ndim == 3:
            values, errors = (array[:, *np.triu_indices(3, 1)] for array in (values, errors))
        varies = errors.any(0)
        scores[name] = (values - exact[name])[:, varies] / errors[:, varies]
    return scores


def chances_of(state):
    """(27, 8): of each outcome in each setting."""
    return 27 * outcome_probabilities(state, PAULI6).reshape([3, 2] * 3).transpose(0, 2, 4, 1, 3, 5).reshape(27, 8)


def measure(chances, settings, rng):
    """Tokens (M, 3), given the number of each shot's setting."""
    outcomes = (rng.random((len(settings), 1)) > chances.cumsum(1)[settings, :-1]).sum(1)
    return (2 * SETTINGS[settings] + BITS[outcomes]).astype(np.uint8)


def detect(records, flips, losses, rng):
    """Both are (L, 2): the chance of each site's true bit."""
    place = np.arange(records.shape[1]), records % 2
    read = records ^ (rng.random(records.shape) < flips[place])
    return np.where(rng.random(records.shape) < losses[place], np.uint8(255), read)


def calibration_table(flips, losses, shots=10**6):
    """The expected counts of all 0s and of all 1s, as the text of a file."""
    lines = ["prepared,outcome,count"]
    for bit in (0, 1):
        kept, wrong = 1 - losses[:, bit], flips[:, bit]
        chances = reduce(np.kron, np.column_stack([kept * (1 - wrong), kept * wrong, 1 - kept]))
        outcomes = product([str(bit), str(1 - bit), "L"], repeat=len(flips))
        rows = zip(outcomes, np.round(shots * chances).astype(int), strict=True)
        lines += [f"{str(bit) * len(flips)},{''.join(outcome)},{count}" for outcome, count in rows if count]
    return "\n".join(lines)
