"""A model that knows Schrödinger's equation: an initial state, a Hamiltonian and local noise, fitted to shots."""
