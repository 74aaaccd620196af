"""Models that take noisy Wigner maps to clean ones."""
