"""The fidelity and the purity of noisy states of 50 qubits, from random Pauli shots, against their exact values.

    python -m benchmarks.noisy_register [SHOTS]

The exact values are quimb's contractions. Each step runs in a process of its own, for its memory.
"""

import multiprocessing
import resource
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import quimb as qu
import quimb.tensor as qtn

import qdist
from benchmarks.harness import ROOT, print_table, timed

SITES, DEPOLARISING = 50, 0.01


def layers(gates):
    """Of gates on neighbours, as a brick wall."""
    state = qtn.MPS_computational_state("0" * SITES, dtype=complex)
    for depth, gate in enumerate(gates):
        for site in range(depth % 2, SITES - 1, 2):
            state.gate_split_(gate(site), (site, site + 1), cutoff=1e-12)
    return state


def cluster():
    return layers([lambda _: qu.controlled("z") @ (qu.hadamard() & qu.hadamard()), lambda _: qu.controlled("z")])


def random_circuit():
    return layers([lambda _: qu.rand_uni(4)] * 2)


def exact(state):
    """With each qubit depolarised: ρ as an operator, and quimb's overlaps of it."""
    pure = state.partial_trace_to_mpo(range(SITES))
    noisy, kept = pure.copy(), 1 - DEPOLARISING
    for site in range(SITES):
        legs = noisy.upper_ind(site), noisy.lower_ind(site)
        tensor = noisy[site].transpose_(*(leg for leg in noisy[site].inds if leg not in legs), *legs)
        mixed = np.einsum("...ss->...", tensor.data)[..., None, None] * np.eye(2) / 2
        tensor.modify(data=kept * tensor.data + (1 - kept) * mixed)
    return (pure.H @ noisy).real, (noisy.H @ noisy).real


def measured(work, *arguments, **keywords):
    seconds, result = timed(work, *arguments, **keywords)
    return result, seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


def train(out):
    qdist.train(out / "dataset", out=out / "run")


def predict(out, state):
    found = qdist.predict(out / "run", fidelities=state, subsystems="all")
    purity = np.exp(-found["entropies"].item())
    return (
        found["fidelities"].item(),
        found["fidelities_spread"].item(),
        purity,
        purity * found["entropies_spread"].item(),
    )


def row(name, state, shots):
    out = ROOT / "out" / f"noisy-register-{name.replace(' ', '-')}-{shots}"
    qdist.generate(state, out=out / "dataset", settings={"shots": shots, "noise.depolarising": DEPOLARISING})
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), max_tasks_per_child=1) as process:
        _, *training = process.submit(measured, train, out).result()
        (fidelity, its_spread, purity, spread), *reading = process.submit(measured, predict, out, state).result()
    truth = exact(state)
    return (
        name,
        truth[0],
        f"{fidelity:.3f} ± {its_spread:.3f}",
        truth[1],
        f"{purity:.3f} ± {spread:.3f}",
        *training,
        *reading,
    )


if __name__ == "__main__":
    qu.seed_rand(0)
    shots = int(sys.argv[1]) if sys.argv[1:] else 50_000
    states = {"cluster": cluster(), "random circuit": random_circuit(), "W": qtn.MPS_w_state(SITES)}
    header = ["state", "fidelity", "found", "purity", "found", "train, s", "GB", "predict, s", "GB"]
    print_table(header, (row(name, state, shots) for name, state in states.items()))
