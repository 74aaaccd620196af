"""Run with amazon-braket-sdk installed: results of its local simulators, and the SDK's own values from them."""

import json
from importlib.metadata import version
from pathlib import Path

import numpy as np
from braket.ahs import AnalogHamiltonianSimulation, AtomArrangement, DrivingField, SiteType
from braket.analog_hamiltonian_simulator.rydberg.rydberg_simulator import RydbergAtomSimulator
from braket.circuits import Circuit, FreeParameter
from braket.circuits.observables import X, Y, Z
from braket.default_simulator import StateVectorSimulator
from braket.task_result import AdditionalMetadata, AnalogHamiltonianSimulationTaskResult
from braket.tasks import AnalogHamiltonianSimulationQuantumTaskResult, GateModelQuantumTaskResult
from braket.timings.time_series import TimeSeries


def gate_results():
    """Of a state with no symmetry: measured in a shuffled order, and in the eigenbasis of X0 Y1 Z2."""
    state = Circuit().ry(0, FreeParameter("theta")).rx(1, 1.9).ry(2, 2.6).cnot(0, 2)
    circuits = {
        "shuffled": state.copy().measure([2, 0, 1]),
        "turned": state.copy().expectation(X(0)).expectation(Y(1)).expectation(Z(2)),
    }
    return {
        name: StateVectorSimulator().run(circuit.to_ir("OPENQASM").copy(update={"inputs": {"theta": 0.8}}), shots=100)
        for name, circuit in circuits.items()
    }


def analog_result():
    """Four traps, of which one is empty and two are blockaded. The service adds the program, as is done here."""
    register = AtomArrangement().add((0, 0)).add((5e-6, 0)).add((9e-6, 4e-6), SiteType.VACANT).add((5e-6, 12e-6))
    rabi, zero = (TimeSeries.from_lists([0, 1e-7, 4e-7, 5e-7], [0, peak, peak, 0]) for peak in (6e6, 0))
    program = AnalogHamiltonianSimulation(register, DrivingField(rabi, zero, zero)).to_ir()
    result = dict(RydbergAtomSimulator().run(program, shots=50))
    return AnalogHamiltonianSimulationTaskResult(**result | {"additionalMetadata": AdditionalMetadata(action=program)})


if __name__ == "__main__":
    np.random.seed(0)  # noqa: NPY002 (the simulators draw from it)
    values, results = {"version": version("amazon-braket-sdk")}, gate_results() | {"analog": analog_result()}
    for name, result in results.items():
        Path(__file__).with_name(f"braket_{name}.json").write_text(result.json())
    shuffled, turned = (GateModelQuantumTaskResult.from_object(results[name]) for name in ("shuffled", "turned"))
    by_qubit = dict(zip(shuffled.measured_qubits, 1 - 2 * shuffled.measurements.mean(0), strict=True))
    values |= {"shuffled": [by_qubit[qubit] for qubit in range(3)], "turned": turned.values}
    densities = AnalogHamiltonianSimulationQuantumTaskResult.from_object(results["analog"]).get_avg_density()
    values["analog"] = densities[[0, 1, 3]].tolist()
    Path(__file__).with_name("braket_values.json").write_text(json.dumps(values))
