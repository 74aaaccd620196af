"""One bosonic mode: its states, baths, Wigner maps and the fiducial protocol."""
