"""The state of one mode, with its errors, from Wigner maps that a known channel may have blurred."""
