"""Writes written_by_qiskit.json. It needs Qiskit, and not qdist."""

import json
from pathlib import Path

import numpy as np
from qiskit import QuantumCircuit, qasm2, qasm3, transpile
from qiskit.circuit import Gate, Parameter
from qiskit.circuit.library import RYGate, get_standard_gate_name_mapping
from qiskit.quantum_info import Statevector

rng = np.random.default_rng(0)


def case(name, circuit, text, inputs=()):
    bound = circuit.remove_final_measurements(inplace=False).assign_parameters(inputs)
    vector = Statevector(bound).reverse_qargs().data
    state = np.column_stack([vector.real, vector.imag]).round(12).tolist()
    return {"name": name, "text": text, "inputs": inputs, "state": state}


every = QuantumCircuit(4)
for gate in get_standard_gate_name_mapping().values():
    if isinstance(gate, Gate) and gate.num_qubits and gate.name not in ("rccx", "rcccx", "c3sx"):
        for qubit in (qubits := rng.permutation(4)[: gate.num_qubits].tolist()):
            every.u(*rng.uniform(0, 3, 3).round(2), qubit)
        every.append(gate.base_class(*rng.uniform(0, 3, len(gate.params)).round(2)), qubits)
every.rccx(2, 0, 1)
every.append(get_standard_gate_name_mapping()["c3sx"], [1, 3, 0, 2])
every.measure_all()

swept, a, b = QuantumCircuit(3), Parameter("a"), Parameter("θ")
swept.h(range(3))
swept.rzz(2 * a - b / 3, 2, 0)
swept.append(RYGate(0.7).control(2, ctrl_state=1, annotated=False), [2, 0, 1])
swept.crx(b, 1, 2)

placed = transpile(swept.assign_parameters([1, 2]), basis_gates=["sx", "rz", "ecr"], initial_layout=[0, 1, 2])
cases = [
    case("every gate in OpenQASM 2", every, qasm2.dumps(every)),
    case("every gate in OpenQASM 3", every, qasm3.dumps(every)),
    case("inputs", swept, qasm3.dumps(swept), [0.4, 1.9]),
    case("physical qubits", placed, qasm3.dumps(placed)),
]
Path(__file__).with_name("written_by_qiskit.json").write_text(json.dumps(cases))
