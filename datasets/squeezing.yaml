# The mitigation paper's driven squeezing, H = −a†a + 0.5 a†²a² − (a + a†), under loss and dephasing.
family: oscillator
hamiltonian: squeezing
rates: [0.1, 0.133, 0.167, 0.2, 0.233]
states:
  train: 20
  test: 20
  named: [coherent 0.63+1.23j, cat 1.2, cat 1.2j, odd-cat 1.2, cat 2, fock 1, fock 3, squeezed 0.3]
