"""Small machines, evolved by QuTiP's master equation."""

import numpy as np
import qutip

import qdist
from qdist.schema.pauli import PauliSum
from tests.bases import haar, randommeas
from tests.systems import PAULI6, dense, draw, operator, outcome_probabilities, projector

KETS = {"0": [1, 0], "1": [0, 1], "+": [0.5**0.5, 0.5**0.5], "r": [0.5**0.5, 0.5**0.5 * 1j]}


def product_state(letters):
    return projector(qutip.tensor(*(qutip.Qobj(KETS[letter]) for letter in letters)).full()[:, 0])


def densities(hamiltonian, initial, times, dephasing=(), decay=()):
    """From time 0, whether or not it is among the `times`."""
    sites = int(np.log2(len(initial)))
    matrix = dense(PauliSum.of((c, PauliSum.parse(term).terms[0][1]) for term, c in hamiltonian.items()), sites)
    jumps = [(rate / 2) ** 0.5 * operator({i: 3}, sites) for i, rate in enumerate(dephasing)]
    jumps += [r**0.5 * (operator({i: 1}, sites) + 1j * operator({i: 2}, sites)) / 2 for i, r in enumerate(decay)]
    grid, places = np.unique([0, *times], return_inverse=True)
    options = {"atol": 1e-10, "rtol": 1e-8, "nsteps": 10**5}
    jumps = [qutip.Qobj(jump).to("csr") for jump in jumps]
    states = qutip.mesolve(qutip.Qobj(matrix).to("csr"), qutip.Qobj(initial), grid, jumps, options=options).states
    return [states[place].full() for place in places[1:]]


def shots_of(states, shots, seed, effects=PAULI6):
    rng = np.random.default_rng(seed)
    return np.array([draw(outcome_probabilities(state, effects), shots, rng) for state in states])


def dataset(hamiltonian, initial, times, shots, seed=0, **noise):
    records = shots_of(densities(hamiltonian, product_state(initial), times, **noise), shots, seed)
    return qdist.import_data(records, conditions={"t": np.array(times, float)})


def random_chain(sites, seed, size=0.5):
    rng = np.random.default_rng(seed)
    terms = [f"{a}{i} {a}{i + 1}" for i in range(sites - 1) for a in "XYZ"] + [
        f"{a}{i}" for i in range(sites) for a in "XZ"
    ]
    return {term: size * rng.uniform(0.5, 1.5) * rng.choice([-1, 1]) for term in terms}


def deviations(found, hamiltonian):
    """Of each coefficient from the truth, in its own bars; and which are not 0."""
    truth = np.array([hamiltonian.get(term, 0) for term in found["terms"]])
    return (found["coefficients"] - truth) / found["coefficients_error"], truth != 0


def write_ions(folder):
    """Three ions, in the files of the manual's ten."""
    hamiltonian = {f"{a}{i} {a}{j}": 0.2 / (j - i) for j in range(3) for i in range(j) for a in "XY"}
    rng = np.random.default_rng(0)
    folder.mkdir()
    (folder / "times.csv").write_text("file,t\n" + "".join(f"t{time}.npz,{time}\n" for time in range(5)))
    for time, state in enumerate(densities(hamiltonian, product_state("010"), range(5))):
        np.savez(folder / f"t{time}.npz", **randommeas(np.linalg.eigh(state)[1].T[-1:], haar(100, 3, rng), 30, rng))
