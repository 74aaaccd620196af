# A GHZ state of 12 qubits from a ladder of noisy gates, measured in random Pauli bases.
circuit: ghz-12.qasm
shots: 30000
noise: {gates: [0.001, 0.005]}
model_name: tomography
model: {effort: 0.25}
