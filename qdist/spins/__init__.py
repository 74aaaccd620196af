"""Spin Hamiltonians, their certified ground states, and simulated shots of those."""
