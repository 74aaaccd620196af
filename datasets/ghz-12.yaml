# A GHZ state of 12 qubits from a ladder of noisy gates, measured in random Pauli bases.
circuit: ghz-12.qasm
shots: 50000
noise: {gates: [0.001, 0.005]}
