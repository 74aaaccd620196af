# The mitigation paper's Kerr oscillator, H = 1.2 a†²a², under loss and dephasing.
family: oscillator
hamiltonian: kerr
rates: [0.3, 0.4, 0.5, 0.6, 0.7]
states:
  train: 20
  test: 20
  named: [coherent 0.8-0.45j, cat 1.2, cat 1.2j, odd-cat 1.2, cat 2, fock 1, fock 3, squeezed 0.3]
