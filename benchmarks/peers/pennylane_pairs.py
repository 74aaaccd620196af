"""PennyLane's ClassicalShadow on some pairs of qubits. Its time grows in proportion to their number."""

import json
import sys
import time

import numpy as np
import pennylane as qml

path, pairs = json.load(sys.stdin)
records = np.load(path).astype(int)
shadow = qml.ClassicalShadow(records % 2, records // 2)
start = time.perf_counter()
observables = [sum(pauli(i) @ pauli(j) for pauli in (qml.X, qml.Y, qml.Z)) / 3 for i, j in pairs]
correlations = [float(value) for value in shadow.expval(observables)]
middle = time.perf_counter()
for pair in pairs:
    shadow.entropy(pair, alpha=2)
print(json.dumps([middle - start, time.perf_counter() - middle, correlations]))
