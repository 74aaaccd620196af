"""Writes operators.json: one Hamiltonian as each library prints it. Run it where those libraries are installed."""

import json
from functools import reduce
from operator import matmul, mul
from pathlib import Path

import cirq
import openfermion
import pennylane as qml
from qiskit.quantum_info import SparsePauliOp

TERMS = [(-0.5, ""), (0.25, "Z0"), (-1.0, "Y1"), (0.125, "X0 Y2"), (2.0, "Z0 X1 Y11")]
FACTORS = [[(word[0], int(word[1:])) for word in string.split()] for _, string in TERMS]
WEIGHTS = [weight for weight, _ in TERMS]

fermion = sum((openfermion.QubitOperator(string, weight + 0j) for weight, string in TERMS), openfermion.QubitOperator())
words = [reduce(matmul, [getattr(qml, a)(i) for a, i in own] or [qml.I([0, 1])]) for own in FACTORS]
lane = qml.Hamiltonian(WEIGHTS, words)
listed = [("".join(a for a, _ in own), [i for _, i in own], w) for own, w in zip(FACTORS, WEIGHTS, strict=True)]
sparse = SparsePauliOp.from_sparse_list(listed, 12)
strings = [reduce(mul, [getattr(cirq, a)(cirq.LineQubit(i)) for a, i in own], cirq.PauliString()) for own in FACTORS]
circ = sum(weight * string for weight, string in zip(WEIGHTS, strings, strict=True))
OPERATORS = {"openfermion": fermion, "pennylane": lane, "sentence": lane.pauli_rep, "qiskit": sparse, "cirq": circ}

if __name__ == "__main__":
    printed = {f"{name} {how.__name__}": how(given) for name, given in OPERATORS.items() for how in (str, repr)}
    printed["qiskit list"] = str(sparse.to_list())
    Path(__file__).with_name("operators.json").write_text(json.dumps(printed, indent=1))
