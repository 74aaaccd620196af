# Driven squeezing in the mitigation paper's bath with memory: two damped reaction coordinates.
family: oscillator
hamiltonian: squeezing
bath: memory
rates: [0.3, 0.4, 0.5, 0.6, 0.7]
states:
  train: 20
  test: 20
  named: [coherent 0.34+0.97j, cat 1.2, cat 1.2j, odd-cat 1.2, cat 2, fock 1, fock 3, squeezed 0.3]
