# Random couplings on an open 4×5 lattice, as in Huang et al., Science 377 (2022).
family: heisenberg-lattice
rows: 4
columns: 5
conditions: {train: 80, test: 20}
shots: 1000
