"""What data is: Pauli operators, POVMs, geometry and symmetries. NumPy only."""
