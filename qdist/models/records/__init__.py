"""Models of records: shots of qubits, given their conditions."""
