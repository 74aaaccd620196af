"""Run with PennyLane installed: shadows of a state with no symmetry, and PennyLane's own values from them."""

import json
from pathlib import Path

import numpy as np
import pennylane as qml

np.random.seed(0)  # noqa: NPY002 (PennyLane draws from it)


@qml.set_shots(1500)
@qml.qnode(qml.device("default.qubit", wires=3, seed=1))
def circuit():
    for wire, angles in enumerate([(0.3, 1.1, 0.9), (0.2, 0.6, -1.9), (1.0, 2.2, 0.4)]):
        qml.Rot(*angles, wires=wire)
    qml.CNOT([0, 1])
    qml.CRY(1.3, [1, 2])
    return qml.classical_shadow(range(3), seed=2)


bits, recipes = circuit()
shadow, folder = qml.ClassicalShadow(bits, recipes), Path(__file__).parent
asked = {
    "Y0": qml.Y(0),
    "X0 Y1": qml.X(0) @ qml.Y(1),
    "0.5 Z0 Y2 - 2 Y0 X1 Z2": 0.5 * qml.Z(0) @ qml.Y(2) - 2 * qml.Y(0) @ qml.X(1) @ qml.Z(2),
}
density = shadow.global_snapshots(wires=[0, 2]).mean(0)
values = {
    "version": qml.__version__,
    "means": {name: float(shadow.expval(observable, k=1)) for name, observable in asked.items()},
    "medians_of_5": {name: float(shadow.expval(asked[name], k=5)) for name in ("Y0", "X0 Y1")},
    "density_0_2": [density.real.tolist(), density.imag.tolist()],
}
np.savez_compressed(folder / "pennylane.npz", bits=bits, recipes=recipes)
(folder / "pennylane_values.json").write_text(json.dumps(values))
