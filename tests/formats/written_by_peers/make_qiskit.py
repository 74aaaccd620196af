"""Run with Qiskit installed: counts of a state with no symmetry, and Qiskit's own values from them."""

import json
from itertools import product
from pathlib import Path

import qiskit
from qiskit import ClassicalRegister, QuantumCircuit, QuantumRegister
from qiskit.providers.basic_provider import BasicSimulator
from qiskit.quantum_info import Pauli, Statevector
from qiskit.result import sampled_expectation_value

state = QuantumCircuit(QuantumRegister(3))
for qubit, angles in enumerate([(1.1, 0.9, 0.3), (0.6, -1.9, 0.2), (2.2, 0.4, 1.0)]):
    state.u(*angles, qubit)
state.cx(0, 1)
state.rx(0.8, 2)
state.cx(1, 2)

entries, values = [], {"version": qiskit.__version__, "sampled": {}, "exact": {}}
for number, basis in enumerate(map("".join, product("XYZ", repeat=3))):
    circuit = state.copy()
    for qubit, letter in enumerate(reversed(basis)):
        if letter == "Y":
            circuit.sdg(qubit)
        if letter != "Z":
            circuit.h(qubit)
    circuit.add_register(ClassicalRegister(1), ClassicalRegister(2))  # its keys then hold a space
    circuit.measure(range(3), range(3))
    result = BasicSimulator().run(circuit, shots=400, seed_simulator=number).result()
    counts = result.get_counts()
    entries.append({"basis": basis, "counts": result.data()["counts"] if number % 2 else counts})  # in hexadecimal
    values["sampled"][basis] = float(
        sampled_expectation_value({k.replace(" ", ""): n for k, n in counts.items()}, "ZZZ")
    )
    values["exact"][basis] = Statevector(state).expectation_value(Pauli(basis)).real
Path(__file__).with_name("qiskit.json").write_text(json.dumps(entries))
Path(__file__).with_name("qiskit_values.json").write_text(json.dumps(values))
