"""Qiskit Aer's shots of a circuit, or of an Ising quench in Trotter steps of second order.

Up to 20 sites it holds a vector. Past that it holds an MPS, whose shots are scaled up from a few.
"""

import json
import sys
import time

from qiskit import QuantumCircuit, qasm2
from qiskit.quantum_info import Pauli
from qiskit_aer import AerSimulator

STEPS_PER_TIME, SAMPLED = 25, 50


def quench(sites, duration):
    circuit, steps = QuantumCircuit(sites), round(STEPS_PER_TIME * duration)
    for step in range(steps):
        circuit.rx(-(2 if step else 1) * duration / steps, range(sites))
        for site in range(sites - 1):
            circuit.rzz(-2 * duration / steps, site, site + 1)
    circuit.rx(-duration / steps, range(sites))
    return circuit


def run(job, method, shots):
    start, sites = time.process_time(), job["sites"]
    circuit = qasm2.loads(job["circuit"]) if "circuit" in job else quench(sites, job["time"])
    circuit.save_expectation_value(Pauli("Z"), [sites // 2])
    circuit.measure_all()
    simulator = AerSimulator(method=method, max_parallel_threads=1, matrix_product_state_truncation_threshold=1e-10)
    result = simulator.run(circuit, shots=shots).result()
    return time.process_time() - start, result.data()["expectation_value"]


def measured(job):
    if job["sites"] <= 20:
        return run(job, "statevector", job["shots"])
    (one, value), (more, _) = (run(job, "matrix_product_state", shots) for shots in (1, 1 + SAMPLED))
    return one + max(more - one, 0) * job["shots"] / SAMPLED, value


print(json.dumps(list(map(measured, json.load(sys.stdin)))))
