"""Averages of Pauli strings, with their errors, from counts of tokens."""
