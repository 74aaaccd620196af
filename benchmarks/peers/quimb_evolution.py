"""quimb's own TEBD of an Ising quench, or its MPS circuit, and its own shots, scaled up from a few."""

import json
import sys
import time

import quimb
import quimb.tensor as qtn

SAMPLED = 20


def evolved(job):
    if "circuit" in job:
        return qtn.CircuitMPS.from_openqasm2_str(job["circuit"]).psi
    pair = -(quimb.pauli("Z") & quimb.pauli("Z"))
    hamiltonian = qtn.LocalHam1D(job["sites"], pair, -quimb.pauli("X"))
    tebd = qtn.TEBD(qtn.MPS_computational_state("0" * job["sites"]), hamiltonian, dt=0.2, progbar=False)
    tebd.update_to(job["time"], order=4)
    return tebd.pt


def run(job):
    start, state = time.process_time(), evolved(job)
    middle = time.process_time()
    list(state.sample(SAMPLED, seed=0))
    seconds = middle - start + (time.process_time() - middle) * job["shots"] / SAMPLED
    return seconds, state.local_expectation_canonical(quimb.pauli("Z"), job["sites"] // 2).real.item()


run({"sites": 4, "time": 1, "shots": 1})  # its compiled parts load
print(json.dumps(list(map(run, json.load(sys.stdin)))))
