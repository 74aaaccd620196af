# The QuaDiM paper's random Heisenberg chains: H = Σ J_i (XX + YY + ZZ), with each J_i uniform in [0, 2].
family: heisenberg-chain
sites: 70
conditions: {train: 100, test: 20}
shots: 1000
