"""Run with qiskit-ibm-runtime installed: results as Qiskit saves them, and its own values from them."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
from qiskit import ClassicalRegister, QuantumCircuit
from qiskit.circuit import Parameter
from qiskit.primitives import StatevectorSampler
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.result import sampled_expectation_value
from qiskit_ibm_runtime import RuntimeEncoder

QUBITS, BASES, ANGLES = 10, ["ZZZZZZZZZZ", "XZZYZZZZYX"], [0.3, 1.2, 2.4]


def measured(basis, angle=1.0):
    """Ten qubits that all differ, read into registers of 1 and 9 bits."""
    circuit = QuantumCircuit(QUBITS, metadata={"basis": basis})
    for qubit, letter in enumerate(reversed(basis)):
        circuit.u(angle + 0.2 * qubit, 0.9, 0, qubit)
        if letter == "Y":
            circuit.sdg(qubit)
        if letter != "Z":
            circuit.h(qubit)
    circuit.add_register(ClassicalRegister(1, "low"), ClassicalRegister(QUBITS - 1, "high"))
    circuit.measure(range(QUBITS), range(QUBITS))
    return circuit


def results():
    sampler, circuits = StatevectorSampler(default_shots=40, seed=np.random.default_rng(0)), list(map(measured, BASES))
    return {
        "sampler": sampler.run(circuits).result(),
        "sweep": sampler.run([(measured(basis, Parameter("angle")), np.c_[ANGLES]) for basis in BASES]).result(),
        "backend": BasicSimulator().run(circuits, shots=40, seed_simulator=0, memory=True).result(),
    }


def on_each_qubit(counts):
    joined = {key.replace(" ", ""): count for key, count in counts.items()}
    return [sampled_expectation_value(joined, ("Z" + "I" * qubit).rjust(QUBITS, "I")) for qubit in range(QUBITS)]


if __name__ == "__main__":
    found = results()
    files = {name: json.dumps(found[name], cls=RuntimeEncoder) for name in ("sampler", "sweep")}
    files["backend"] = json.dumps(found["backend"].to_dict(), default=str)
    files["counts"] = json.dumps(found["backend"].get_counts())
    for name, text in files.items():
        Path(__file__).with_name(f"qiskit_{name}.json").write_text(text)
    values = {  # (states, bases, qubits)
        "sampler": [[on_each_qubit(pub.join_data().get_counts()) for pub in found["sampler"]]],
        "sweep": [[on_each_qubit(pub.join_data().get_counts(at)) for pub in found["sweep"]] for at in range(3)],
        "backend": [list(map(on_each_qubit, found["backend"].get_counts()))],
        "versions": {name: version(name) for name in ("qiskit", "qiskit-ibm-runtime")},
    }
    Path(__file__).with_name("qiskit_results_values.json").write_text(json.dumps(values))
