# The QuaDiM paper's Table 11: the same chains, measured with the tetrahedral POVM.
family: heisenberg-chain
sites: 10
conditions: {train: 100, test: 20}
shots: 1000
povm: tetrahedral
